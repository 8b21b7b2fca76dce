//! The hub: it watches custom resources in a Kubernetes cluster, and is a plain client of Skerry's public API.
//!
//! It keeps no record of its own, and never acts on an absence. Only a resource that is being deleted deletes anything.

mod applications;
mod clusters;
mod compact;
mod consent;
mod control;
pub mod crds;
mod decisions;
mod kind;
mod news;
mod policies;
mod profiles;
mod report;
mod trouble;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result, bail};
use kube::{
    Api,
    api::DynamicObject,
    runtime::events::{Recorder, Reporter},
};
use parking_lot::Mutex;
use skerry_api::{caller_options::CallerOptions, client::Client};
use skerry_model::{Name, Namespace};
use skerry_runtime::{Probes, telemetry::metrics};
use tokio::task::JoinSet;

use crate::{control::Queue, kind::Kind};

pub struct Settings {
    /// Skerry records it as the manager of all that this hub stores.
    pub name: Name,
    /// Holds the Secrets that Clusters name.
    pub home: String,
    /// Here resources act with all the roles of the hub's token. Anywhere else, they act as an editor.
    pub admin_namespaces: Vec<Namespace>,
    pub inventory: Option<Inventory>,
    pub metrics_listen: Option<SocketAddr>,
}

/// Where ClusterProfiles are imported from.
pub struct Inventory {
    pub namespace: String,
    /// The access providers that may be used. Each is a plugin of the cluster-watcher, of the same name.
    pub providers: Vec<Name>,
    pub publishes_decisions: bool,
}

/// Gives a client for each of Skerry's addresses. It is called again after a failure, to pick up a new token.
pub type Connect = Box<dyn Fn() -> Result<Vec<Client>> + Send + Sync>;

struct Hub {
    settings: Settings,
    kube: kube::Client,
    skerry: Mutex<Client>,
    queues: BTreeMap<Kind, Queue>,
    sent: profiles::Sent,
    events: Recorder,
    reconciles: metrics::IntCounterVec,
}

impl Hub {
    fn api(&self, kind: Kind, namespace: Option<&str>) -> Api<DynamicObject> {
        self.api_of(kind, namespace)
    }

    fn api_of<K>(&self, kind: Kind, namespace: Option<&str>) -> Api<K>
    where
        K: kube::Resource<
                DynamicType = kube::api::ApiResource,
                Scope = kube::core::DynamicResourceScope,
            >,
    {
        let resource = &self.queues[&kind].resource;
        match namespace {
            Some(namespace) => Api::namespaced_with(self.kube.clone(), namespace, resource),
            None => Api::all_with(self.kube.clone(), resource),
        }
    }

    /// A Cluster and a ClusterProfile of one name must not undo each other's work.
    fn manager(&self, kind: Kind) -> String {
        format!(
            "{}{}",
            self.settings.name,
            if kind == Kind::ClusterProfile {
                ".profiles"
            } else {
                ""
            }
        )
    }

    /// Skerry itself then holds a namespaced resource to the Skerry namespace of the same name.
    fn client_for(
        &self,
        kind: Kind,
        object: &DynamicObject,
    ) -> Result<Client, trouble::ReconcileError> {
        let namespace = object
            .metadata
            .namespace
            .as_deref()
            .filter(|_| kind != Kind::ClusterProfile);
        let namespace = namespace
            .map(|it| skerry_api::convert::parse("metadata.namespace", it))
            .transpose()?;
        let mut client = self.skerry.lock().clone();
        client.bearer.caller_options = CallerOptions {
            manager: Some(skerry_api::convert::parse(
                "the hub's name",
                &self.manager(kind),
            )?),
            takes_over: consent::takes_over(object),
            editor_of: namespace.filter(|it| !self.settings.admin_namespaces.contains(it)),
        };
        Ok(client)
    }
}

/// Runs until `stop` completes. Nothing needs finishing: every step can be taken again.
pub async fn run(
    settings: Settings,
    kube: kube::Client,
    connect: Connect,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let (mut tasks, mut stop) = (JoinSet::new(), std::pin::pin!(stop));
    let skerry = connect()?
        .into_iter()
        .next()
        .context("Skerry has no address")?
        .into();
    let probes = Probes::start(settings.metrics_listen, &mut tasks).await?;
    let (mut queues, mut writers) = (BTreeMap::new(), Vec::new());
    for kind in Kind::OWN
        .into_iter()
        .chain(settings.inventory.as_ref().map(|_| Kind::ClusterProfile))
    {
        let resource = match kind {
            Kind::ClusterProfile => profiles::served(&kube).await?,
            own => own.resource(),
        };
        let (queue, writer) = Queue::new(resource);
        queues.insert(kind, queue);
        writers.push((kind, writer));
    }
    let hub = Arc::new(Hub {
        sent: Default::default(),
        events: Recorder::new(kube.clone(), Reporter::from("skerry.dev/hub")),
        reconciles: metrics::counters(
            "skerry_hub_reconciles_total",
            "Looks at a resource.",
            &["kind", "standing"],
        ),
        settings,
        kube,
        skerry,
        queues,
    });
    for (kind, writer) in writers {
        tasks.spawn(control::run(hub.clone(), kind, writer));
    }
    tasks.spawn(news::run(hub.clone(), connect, probes));
    tracing::info!(name = %hub.settings.name, "serving");
    tokio::select! {
        () = &mut stop => Ok(()),
        ended = tasks.join_next() => bail!("a task ended: {ended:?}"),
    }
}
