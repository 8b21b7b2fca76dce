//! The task for one member cluster. It connects to the cluster, and then runs the health prober,
//! the watches and the renewal of the credential side by side.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use futures::StreamExt;
use skerry_member::Member;
use skerry_model::ClusterName;
use skerry_runtime::{
    Backoff, Now, ShardLease,
    telemetry::metrics::{self, IntCounter},
};
use skerry_store::{Keyring, cluster_watcher::clusters::ClusterRecord};
use tokio::{sync::watch, time::sleep};

use super::{
    estimators::Estimators,
    health::{driver::ProberDriver, late_probes::LateProbes},
    inventory::{InventoryStore, InventoryWatcher},
    list_limiter::{ListLimiter, ListPermit},
    members::Members,
    objects::{ObjectWatcher, WantedKinds},
    pod_problems::PodProblems,
    publish::{InventoryCache, ObservationCache},
    retry_watch::WatchedCluster,
    rooms::PendingRooms,
    subscriptions::Subscriptions,
};
use crate::{
    agents::Connector,
    credentials::{CredentialRenewer, Plugins},
};

const MAX_CONNECT_RETRY_DELAY: Duration = Duration::from_secs(10);

/// What the tasks of all clusters share.
#[derive(Clone)]
pub(crate) struct TaskContext {
    /// Encrypts and decrypts the stored credentials.
    pub keyring: Keyring,
    /// Where Skerry's objects in each cluster are published.
    pub observations: Arc<ObservationCache>,
    /// Where each cluster's nodes, pods, quotas and the like are kept.
    pub estimators: Estimators,
    pub members: Members,
    /// Where those of them that planners follow are published.
    pub inventories: Arc<InventoryCache>,
    /// The optional kinds of inventory, or objects that scheduling depends on, that the planners
    /// want at present.
    pub subscriptions: Subscriptions,
    /// Limits how many clusters list all their inventory at once.
    pub list_limiter: ListLimiter,
    /// The clusters' free capacity, counted but not stored yet.
    pub rooms: PendingRooms,
    late_probes: LateProbes,
    /// The programs that get tokens for members.
    plugins: Arc<Plugins>,
    connector: Connector,
    renewal_failures: IntCounter,
}

impl TaskContext {
    pub fn new(keyring: Keyring, plugins: Arc<Plugins>, connector: Connector) -> Self {
        Self {
            keyring,
            observations: Arc::default(),
            estimators: Estimators::default(),
            members: Members::default(),
            inventories: Arc::default(),
            subscriptions: Subscriptions::default(),
            list_limiter: ListLimiter::default(),
            rooms: PendingRooms::default(),
            late_probes: LateProbes::default(),
            plugins,
            connector,
            renewal_failures: metrics::counter(
                "skerry_credential_renewal_failures_total",
                "Attempts to get a member's next token that failed.",
            ),
        }
    }
}

/// The task for one cluster, as the supervisor's driver sets it up.
pub(crate) struct ClusterTask {
    pub context: TaskContext,
    /// The leases as they were when the task started. Its writes to the database fail once this
    /// replica has lost the lease on the cluster.
    pub lease: ShardLease,
    pub name: ClusterName,
    /// The kinds of Skerry's objects that the supervisor wants watched.
    pub wanted_kinds: watch::Receiver<WantedKinds>,
    /// Set once all the wanted kinds have been listed.
    pub is_listed: Arc<AtomicBool>,
}

impl ClusterTask {
    /// Runs until the cluster is removed. `edits` wakes whenever the cluster is edited, but the
    /// watches start again only if the edit calls for a new client.
    pub async fn run(self, mut edits: watch::Receiver<()>) {
        loop {
            let permit = self.context.list_limiter.acquire(&self.name).await;
            edits.mark_unchanged();
            let Some((member, record)) = self.connect().await else {
                return;
            };
            if record.cluster.awaits_agent() {
                drop(permit);
                if edits.changed().await.is_err() {
                    return;
                }
                continue;
            }
            let _shared = self
                .context
                .members
                .share(self.name.clone(), member.clone());
            let credential = record.credential.clone();
            let renewer = CredentialRenewer {
                cluster: &self.name,
                member: &member,
                lease: &self.lease,
                keyring: &self.context.keyring,
                plugins: &self.context.plugins,
                failures: &self.context.renewal_failures,
            };
            tokio::select! {
                () = self.watch(member.clone(), record, permit) => {}
                () = renewer.run_until_client_is_outdated(credential, &mut edits) => {}
            }
        }
    }

    /// Loads the cluster's record and makes a client from its credential, retrying until that
    /// works. Returns `None` if the cluster has been removed.
    async fn connect(&self) -> Option<(Member, ClusterRecord)> {
        let store = &self.lease.store;
        let mut backoff = Backoff::default();
        loop {
            let error = match store
                .cluster_record(&self.context.keyring, &self.name)
                .await
            {
                Ok(None) => return None,
                Ok(Some(record)) => match self.context.connector.member(&record) {
                    Ok(member) => return Some((member, record)),
                    Err(error) => error.to_string(),
                },
                Err(error) => error.to_string(),
            };
            tracing::warn!(cluster = %self.name, error, "cannot load the credential");
            sleep(backoff.next_delay(MAX_CONNECT_RETRY_DELAY, &self.name, Now::read())).await;
        }
    }

    /// Probes and watches the cluster through one client. It never returns, and dropping it
    /// withdraws all that it has published.
    async fn watch(&self, member: Member, record: ClusterRecord, permit: ListPermit) {
        let context = &self.context;
        let cluster = WatchedCluster::new(member, self.name.clone());
        let epoch = self.lease.leases.epoch(&self.name);
        let pod_problems = PodProblems::default();

        let objects = ObjectWatcher::new(
            cluster.clone(),
            context.observations.open(self.name.clone(), epoch),
            self.lease.store.installation().to_owned(),
            self.wanted_kinds.clone(),
            pod_problems.clone(),
            self.is_listed.clone(),
        );
        let inventory = InventoryWatcher::new(
            cluster.clone(),
            InventoryStore {
                registration: context.estimators.open(self.name.clone()),
                summary: context.inventories.open(self.name.clone(), epoch),
            },
            context.subscriptions.clone(),
            context.rooms.clone(),
            pod_problems,
            objects.subscribe_to_contact(),
            permit,
        );
        let prober = ProberDriver {
            cluster,
            identity: record.identity,
            lease: self.lease.clone(),
            keyring: context.keyring.clone(),
            late_probes: context.late_probes.clone(),
        };
        let answers = prober.into_answers(record.cluster.health).boxed();

        tokio::select! {
            () = inventory.run(&context.list_limiter) => {}
            () = objects.run(answers) => {}
        }
    }
}
