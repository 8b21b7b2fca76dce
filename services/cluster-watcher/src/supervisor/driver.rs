//! Does the I/O for the `Supervisor` state machine. It turns watches and timers into events, and
//! spawns, signals and aborts the clusters' tasks as the supervisor's actions say.
//!
//! The supervisor keeps one task for each member cluster in the shards, or fixed parts of the
//! fleet, that this replica has leased. It learns which kinds to watch from the desired states,
//! which say what each application's clusters must hold.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_stream::stream;
use futures::{StreamExt, stream::BoxStream};
use skerry_api::{convert::parse, internal::ListRemovedKindsRequest};
use skerry_model::{AppId, ClusterName, names::shard::Shards};
use skerry_runtime::{
    Component, MemberRuntime, Now, Peers, ServiceError, ShardLease, run_while_reencrypting,
    telemetry::metrics::{GaugeGuard, Gauges},
    watch::{FeedStream, clusters as watch_clusters, desired_states_as},
};
use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
    time::{sleep, sleep_until},
};

use super::{Action, Event, KindUsage, KindsByCluster, Supervisor};
use crate::{
    GroupKind,
    cluster::{ClusterTask, TaskContext, WantedKinds},
};

const REMOVED_KINDS_POLL_INTERVAL: Duration = Duration::from_secs(10);

/// What is made once for the process, and used by every run of the driver.
#[derive(Clone)]
pub(crate) struct DriverContext {
    peers: Peers,
    task_context: TaskContext,
    member_runtime: Arc<MemberRuntime>,
    clusters_by_state: Gauges<3>,
}

impl DriverContext {
    pub fn new(peers: Peers, task_context: TaskContext) -> std::io::Result<Self> {
        Ok(Self {
            peers,
            task_context,
            member_runtime: Arc::new(MemberRuntime::start()?),
            clusters_by_state: Gauges::by_state(
                "skerry_clusters",
                "The clusters that this replica watches.",
                ["ready", "not_ready", "watch_failing"],
            ),
        })
    }
}

/// The driver's end of one cluster's task. Dropping it aborts the task.
struct TaskHandle {
    abort_handle: AbortHandle,
    /// Wakes the task when the cluster has been edited.
    edits: watch::Sender<()>,
    wanted_kinds: watch::Sender<WantedKinds>,
    /// The task sets this once it has listed all its objects.
    is_listed: Arc<AtomicBool>,
}

impl Drop for TaskHandle {
    fn drop(&mut self) {
        self.abort_handle.abort();
    }
}

/// One supervisor, with the streams and the tasks that its actions control.
struct Driver {
    supervisor: Supervisor,
    context: DriverContext,
    lease: ShardLease,
    desired_states: FeedStream<AppId, KindUsage>,
    removed_kinds: BoxStream<'static, KindsByCluster>,
    tasks: HashMap<ClusterName, TaskHandle>,
    /// The same tasks, so that a panic in one is noticed.
    running: JoinSet<()>,
    clusters_by_state: GaugeGuard<3>,
}

/// Supervises the clusters in the lease's shards, and returns only if a cluster's task panics.
/// Meanwhile it encrypts stored credentials again if the keyring has a newer key.
pub(crate) async fn run(context: DriverContext, lease: ShardLease) -> Result<(), ServiceError> {
    let store = lease.store.clone();
    let keyring = context.task_context.keyring.clone();
    let driver = Driver {
        supervisor: Supervisor::new(lease.shards, Now::read()),
        desired_states: watch_desired_states(&context.peers, lease.shards),
        removed_kinds: poll_removed_kinds(context.peers.clone(), lease.shards),
        tasks: HashMap::new(),
        running: JoinSet::new(),
        clusters_by_state: context.clusters_by_state.guard(),
        context,
        lease,
    };
    run_while_reencrypting(driver.run(), || store.reseal_credentials(&keyring)).await
}

impl Driver {
    async fn run(mut self) -> Result<(), ServiceError> {
        let mut clusters = watch_clusters(&self.context.peers);
        loop {
            let event = tokio::select! {
                kept = self.lease.changed() => {
                    Event::ShardsChanged { shards: self.lease.shards, kept }
                }
                event = clusters.next() => Event::Clusters(event),
                event = self.desired_states.next() => Event::DesiredStates(event),
                Some(kinds) = self.removed_kinds.next() => Event::RemovedKinds(kinds),
                () = sleep_until(self.supervisor.next_deadline()) => Event::Timer,
                Some(ended) = self.running.join_next() => match ended {
                    Err(error) if error.is_panic() => {
                        return Err(ServiceError::Unavailable(error.to_string()));
                    }
                    // The task was aborted, or it found that its cluster has been removed.
                    _ => continue,
                },
            };
            for action in self.supervisor.handle(event, Now::read()) {
                self.perform(action).await;
            }
        }
    }

    async fn perform(&mut self, action: Action) {
        match action {
            Action::StartTask(cluster) => self.start_task(cluster),
            Action::StopTask(cluster) => {
                self.tasks.remove(&cluster);
            }
            Action::NotifyEdit(cluster) => {
                if let Some(task) = self.tasks.get(&cluster) {
                    task.edits.send_replace(());
                }
            }
            Action::SetKinds { cluster, kinds } => {
                if let Some(task) = self.tasks.get(&cluster) {
                    task.wanted_kinds.send_replace(Some(kinds));
                }
            }
            Action::WatchShards(shards) => {
                self.desired_states = watch_desired_states(&self.context.peers, shards);
                self.removed_kinds = poll_removed_kinds(self.context.peers.clone(), shards);
            }
            Action::AllowListings => self.context.task_context.list_limiter.open(),
            Action::ReportMetrics => self.report_metrics(),
            Action::StoreRooms => self.context.task_context.rooms.store(&self.lease).await,
        }
    }

    fn start_task(&mut self, cluster: ClusterName) {
        let edits = watch::Sender::new(());
        let wanted_kinds = watch::Sender::new(None);
        let is_listed = Arc::new(AtomicBool::new(false));
        let task = ClusterTask {
            context: self.context.task_context.clone(),
            lease: self.lease.clone(),
            name: cluster.clone(),
            wanted_kinds: wanted_kinds.subscribe(),
            is_listed: is_listed.clone(),
        };
        let runtime = &self.context.member_runtime.handle;
        let handle = TaskHandle {
            abort_handle: self.running.spawn_on(task.run(edits.subscribe()), runtime),
            edits,
            wanted_kinds,
            is_listed,
        };
        self.tasks.insert(cluster, handle);
    }

    fn report_metrics(&self) {
        let counts = self.supervisor.count_clusters(|cluster| {
            let task = self.tasks.get(cluster);
            task.is_some_and(|task| task.is_listed.load(Ordering::Relaxed))
        });
        self.lease.report_backlog(counts.ready_but_unlisted);
        self.clusters_by_state
            .set([counts.ready, counts.not_ready, counts.watch_failing]);
    }
}

/// Watches the kinds that all applications have in the clusters of these shards.
fn watch_desired_states(peers: &Peers, cluster_shards: Shards) -> FeedStream<AppId, KindUsage> {
    desired_states_as(peers, Shards::ALL, cluster_shards, KindUsage::of)
}

/// Keeps asking the planner which kinds were pruned lately. A failed call yields nothing.
fn poll_removed_kinds(peers: Peers, cluster_shards: Shards) -> BoxStream<'static, KindsByCluster> {
    let answers = stream! {
        loop {
            sleep(REMOVED_KINDS_POLL_INTERVAL).await;
            if let Ok(kinds) = list_removed_kinds(&peers, cluster_shards).await {
                yield kinds;
            }
        }
    };
    answers.boxed()
}

async fn list_removed_kinds(
    peers: &Peers,
    cluster_shards: Shards,
) -> Result<KindsByCluster, ServiceError> {
    let mut planner = peers.any(Component::Planner).await?.assignments();
    let request = ListRemovedKindsRequest {
        cluster_shards: cluster_shards.0,
    };
    let response = planner.list_removed_kinds(request).await?.into_inner();
    let mut kinds = KindsByCluster::new();
    for removed in response.kinds {
        let cluster = parse("cluster", &removed.cluster)?;
        let kind = GroupKind::new(removed.group, removed.kind);
        kinds.entry(cluster).or_default().insert(kind);
    }
    Ok(kinds)
}
