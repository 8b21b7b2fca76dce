//! Runs the [`Dispatcher`] against the real world. It turns streams, timers and finished tasks into
//! events, and carries out the actions that the dispatcher returns. It makes no decisions.
//!
//! A sync makes one member cluster hold what the planner has assigned to it of one application. A
//! desired state is all of an application's assignments, and an observation is an object as a
//! cluster-watcher sees it. This replica of the reconciler syncs only the clusters in the shards,
//! or fixed parts of the fleet, that it has leased.

use std::{collections::HashMap, sync::Arc, time::Duration};

use skerry_api::internal::WatchObservationsRequest;
use skerry_model::{
    AppId, ClusterName, ObjectKey,
    names::shard::Shards,
    observed::{
        observation::{ObservedObject, WatchSync},
        sync_result::SyncResult,
    },
    plan::placement::DesiredState,
};
use skerry_runtime::{
    MemberRuntime, Now, Peers, ServiceError, ShardLease,
    watch::{self, ClusterWriter, DeltaStream, FeedStream, StreamHandle, WatchCache},
};
use tokio::{
    task::JoinSet,
    time::{interval, sleep_until},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    connection::Connection,
    dispatcher::{Action, Dispatcher, Event, OrphanGc, SyncRequest},
    sync::{self, SharedMarkState, SyncContext},
};

/// How often the driver reports its backlog, which also shows that the loop is not stuck.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// The latest sync result of each application in each cluster, which other services watch.
pub(crate) type ResultCache = WatchCache<AppId, SyncResult, ()>;

type ObservationStream = DeltaStream<ObjectKey, ObservedObject, WatchSync>;

/// The streams, clients and tasks of one replica, for as long as it holds its lease.
pub(crate) struct Driver {
    context: Arc<SyncContext>,
    results: Arc<ResultCache>,
    lease: ShardLease,
    desired_states: FeedStream<AppId, Arc<DesiredState>>,
    observations: ObservationStream,
    /// The stream that delivered the latest observations.
    last_observation_stream: Option<StreamHandle>,
    open_clusters: HashMap<ClusterName, OpenCluster>,
    /// The running syncs and orphan collections. Each ends with an event for the dispatcher, unless
    /// it was cancelled or has nothing to tell.
    tasks: JoinSet<Option<Event>>,
    /// The tasks run here. Thousands can be ready at once, and a freeze or the renewal of a lease
    /// must not queue behind them.
    member_runtime: Arc<MemberRuntime>,
}

/// The resources of one cluster that the dispatcher has opened.
struct OpenCluster {
    /// Dropping this withdraws all the cluster's results.
    results: ClusterWriter<AppId, SyncResult, ()>,
    connection: Arc<Connection>,
    /// What the syncs know of the cluster's mark, a Lease that records how far the database had
    /// come when Skerry last wrote to the cluster.
    mark_state: SharedMarkState,
    /// Dropping this cancels the cluster's tasks.
    cancel_on_drop: DropGuard,
}

impl Driver {
    pub fn new(
        context: Arc<SyncContext>,
        results: Arc<ResultCache>,
        member_runtime: Arc<MemberRuntime>,
        lease: ShardLease,
    ) -> Self {
        Self {
            desired_states: watch_desired_states(&context.peers, lease.shards),
            observations: watch_observations(&context.peers, lease.shards),
            last_observation_stream: None,
            open_clusters: HashMap::new(),
            tasks: JoinSet::new(),
            member_runtime,
            context,
            results,
            lease,
        }
    }

    /// Runs until it is dropped, or until one of its tasks panics.
    pub async fn run(
        mut self,
        mut is_frozen: tokio::sync::watch::Receiver<Option<bool>>,
    ) -> Result<(), ServiceError> {
        let mut dispatcher = Dispatcher::new(self.lease.shards, Now::read());
        let mut clusters = watch::clusters(&self.context.peers);
        let mut report_ticks = interval(REPORT_INTERVAL);
        if is_frozen.borrow().is_some() {
            is_frozen.mark_changed();
        }
        loop {
            let event = tokio::select! {
                kept = self.lease.changed() => {
                    Event::ShardsChanged { shards: self.lease.shards, kept }
                }
                event = clusters.next() => Event::Clusters(event),
                event = self.desired_states.next() => Event::DesiredStates(event),
                delivery = self.observations.next() => {
                    let (delta, stream) = delivery;
                    self.last_observation_stream = Some(stream);
                    Event::Observations(delta)
                }
                _ = is_frozen.changed() => Event::FreezeChanged,
                Some(joined) = self.tasks.join_next() => match joined {
                    Ok(Some(event)) => event,
                    Ok(None) => continue,
                    Err(panic) => return Err(ServiceError::Unavailable(panic.to_string())),
                },
                () = sleep_until(dispatcher.next_deadline()) => Event::DeadlinePassed,
                _ = report_ticks.tick() => {
                    self.lease.report_backlog(dispatcher.backlog());
                    continue;
                }
            };
            for action in dispatcher.handle(event, Now::read()) {
                self.perform(action);
            }
        }
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::RestartWatches { shards } => {
                self.observations = watch_observations(&self.context.peers, shards);
                self.desired_states = watch_desired_states(&self.context.peers, shards);
            }
            Action::ListObservationsAgain => {
                if let Some(stream) = &self.last_observation_stream {
                    stream.list_again();
                }
            }
            Action::OpenCluster(cluster) => self.open_cluster(cluster),
            Action::CloseCluster(cluster) => {
                self.open_clusters.remove(&cluster);
            }
            Action::Reconnect(cluster) => {
                if let Some(open) = self.open_clusters.get_mut(&cluster) {
                    open.connection = open.connection.renewed();
                }
            }
            Action::Disconnect(cluster) => {
                if let Some(open) = self.open_clusters.get_mut(&cluster) {
                    open.connection = Arc::default();
                }
            }
            Action::ForgetMark(cluster) => {
                if let Some(open) = self.open_clusters.get_mut(&cluster) {
                    open.mark_state = SharedMarkState::default();
                }
            }
            Action::StartSync(request) => self.start_sync(request),
            Action::CollectOrphans(orphan_gc) => self.collect_orphans(orphan_gc),
            Action::PublishResult {
                cluster,
                application,
                result,
            } => {
                if let Some(open) = self.open_clusters.get(&cluster) {
                    open.results.set(application, Some(*result));
                }
            }
            Action::WithdrawResult {
                cluster,
                application,
            } => {
                if let Some(open) = self.open_clusters.get(&cluster) {
                    open.results.set(application, None);
                }
            }
        }
    }

    fn open_cluster(&mut self, cluster: ClusterName) {
        let epoch = self.lease.leases.epoch(&cluster);
        let results = self.results.open(cluster.clone(), epoch);
        // Watchers see a cluster's results only once it has a header.
        results.set_header(());
        let open = OpenCluster {
            results,
            connection: Arc::default(),
            mark_state: SharedMarkState::default(),
            cancel_on_drop: CancellationToken::new().drop_guard(),
        };
        self.open_clusters.insert(cluster, open);
    }

    fn start_sync(&mut self, request: Box<SyncRequest>) {
        let Some(open) = self.open_clusters.get(&request.cluster) else {
            return;
        };
        let timer = self.lease.start_work_timer();
        // Each enclosing future that held this one unboxed would double its size, and thousands of
        // syncs run at once.
        let sync = Box::pin(sync::sync_application(
            self.context.clone(),
            open.connection.clone(),
            open.mark_state.clone(),
            request,
        ));
        let cancellation = open.cancel_on_drop.token().clone();
        let task = cancellation.run_until_cancelled_owned(async move {
            let _timer = timer;
            Event::SyncFinished(Box::new(sync.await))
        });
        self.tasks.spawn_on(task, &self.member_runtime.handle);
    }

    fn collect_orphans(&mut self, orphan_gc: OrphanGc) {
        let Some(open) = self.open_clusters.get(&orphan_gc.cluster) else {
            return;
        };
        let collection =
            sync::collect_orphans(self.context.clone(), open.connection.clone(), orphan_gc);
        let cancellation = open.cancel_on_drop.token().clone();
        let collection = cancellation.run_until_cancelled_owned(Box::pin(collection));
        let task = async move { collection.await.flatten() };
        self.tasks.spawn_on(task, &self.member_runtime.handle);
    }
}

/// Watches the desired state of every application, in the clusters of these shards.
fn watch_desired_states(
    peers: &Peers,
    cluster_shards: Shards,
) -> FeedStream<AppId, Arc<DesiredState>> {
    watch::desired_states(peers, Shards::ALL, cluster_shards)
}

/// Watches the markers, or ownership annotations, on every application's objects, in the clusters
/// of these shards.
fn watch_observations(peers: &Peers, cluster_shards: Shards) -> ObservationStream {
    let request = WatchObservationsRequest {
        application_shards: Shards::ALL.0,
        cluster_shards: cluster_shards.0,
        markers_only: true,
    };
    watch::observations(peers, request)
}
