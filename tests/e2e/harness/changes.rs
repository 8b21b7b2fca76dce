//! Records which objects are created and deleted in a namespace, straight from the API server.

use std::sync::{Arc, Mutex};

use futures::StreamExt;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, WatchEvent, WatchParams},
};
use tokio::task::JoinSet;

use super::{Member, RUNTIME};

/// The group and the kind of everything that is watched.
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

/// One creation or deletion. Changes sort in the order in which they happened.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    /// etcd gives out resource versions in one order for all kinds.
    resource_version: u64,
    description: String,
}

/// The changes seen so far in one namespace. Dropping this ends the watches.
pub struct Changes {
    seen: Arc<Mutex<Vec<Change>>>,
    _watches: JoinSet<()>,
}

impl Changes {
    /// Starts to record. The namespace must hold nothing yet.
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
            let version = RUNTIME
                .block_on(api.list(&Default::default()))
                .unwrap()
                .metadata
                .resource_version
                .unwrap();
            watches.spawn_on(record(api, kind, version, seen.clone()), RUNTIME.handle());
        }
        Self {
            seen,
            _watches: watches,
        }
    }

    /// Every change so far, such as "+Job/migrate" or "-Job/migrate", in the order in which they
    /// happened.
    pub fn all(&self) -> Vec<String> {
        let mut seen = self.seen.lock().unwrap().clone();
        seen.sort();
        seen.into_iter().map(|change| change.description).collect()
    }
}

/// Watches one kind from `version` on, and adds its creations and deletions to `seen`.
async fn record(
    api: Api<DynamicObject>,
    kind: &'static str,
    mut version: String,
    seen: Arc<Mutex<Vec<Change>>>,
) {
    loop {
        let mut events = api
            .watch(&WatchParams::default(), &version)
            .await
            .unwrap()
            .boxed();
        while let Some(Ok(event)) = events.next().await {
            let (sign, metadata) = match event {
                WatchEvent::Added(object) => ('+', object.metadata),
                WatchEvent::Deleted(object) => ('-', object.metadata),
                WatchEvent::Bookmark(bookmark) => {
                    version = bookmark.metadata.resource_version;
                    continue;
                }
                _ => continue,
            };
            version = metadata.resource_version.unwrap();
            let name = metadata.name.unwrap();
            // Controllers and Helm make these for their own purposes.
            let is_incidental = metadata.owner_references.is_some()
                || name.starts_with("sh.helm.release")
                || ["default", "kube-root-ca.crt"].contains(&name.as_str());
            if !is_incidental {
                seen.lock().unwrap().push(Change {
                    resource_version: version.parse().unwrap(),
                    description: format!("{sign}{kind}/{name}"),
                });
            }
        }
    }
}
