//! Records what is made and deleted in a namespace, straight from the API server.

use std::sync::{Arc, Mutex};

use futures::StreamExt;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, WatchEvent, WatchParams},
};
use tokio::task::JoinSet;

use super::{Member, RUNTIME};

const KINDS: [(&str, &str); 8] = [
    ("", "ConfigMap"),
    ("", "Secret"),
    ("", "ServiceAccount"),
    ("", "Service"),
    ("", "Pod"),
    ("apps", "Deployment"),
    ("batch", "Job"),
    ("rbac.authorization.k8s.io", "Role"),
];

pub struct Changes {
    /// By resource version, which etcd gives out in one order for all kinds.
    seen: Arc<Mutex<Vec<(u64, String)>>>,
    _watches: JoinSet<()>,
}

impl Changes {
    /// The namespace must hold nothing yet.
    pub fn watch(member: &Member, namespace: &str) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let mut watches = JoinSet::new();
        for (group, kind) in KINDS {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
            let api = Api::<DynamicObject>::namespaced_with(
                member.cluster.client.clone(),
                namespace,
                &resource,
            );
            let mut version = RUNTIME
                .block_on(api.list(&Default::default()))
                .unwrap()
                .metadata
                .resource_version
                .unwrap();
            let seen = seen.clone();
            let watch = async move {
                loop {
                    let mut events = api
                        .watch(&WatchParams::default(), &version)
                        .await
                        .unwrap()
                        .boxed();
                    while let Some(Ok(event)) = events.next().await {
                        let (sign, object) = match event {
                            WatchEvent::Added(object) => ('+', object.metadata),
                            WatchEvent::Deleted(object) => ('-', object.metadata),
                            WatchEvent::Bookmark(bookmark) => {
                                version = bookmark.metadata.resource_version;
                                continue;
                            }
                            _ => continue,
                        };
                        version = object.resource_version.unwrap();
                        let name = object.name.unwrap();
                        let is_incidental = object.owner_references.is_some()
                            || name.starts_with("sh.helm.release")
                            || ["default", "kube-root-ca.crt"].contains(&name.as_str());
                        if !is_incidental {
                            seen.lock()
                                .unwrap()
                                .push((version.parse().unwrap(), format!("{sign}{kind}/{name}")));
                        }
                    }
                }
            };
            watches.spawn_on(watch, RUNTIME.handle());
        }
        Self {
            seen,
            _watches: watches,
        }
    }

    /// Such as "+Job/migrate" and "-Job/migrate", in the order in which they happened.
    pub fn all(&self) -> Vec<String> {
        let mut seen = self.seen.lock().unwrap().clone();
        seen.sort();
        seen.into_iter().map(|(_, change)| change).collect()
    }
}
