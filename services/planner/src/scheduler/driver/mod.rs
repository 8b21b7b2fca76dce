//! Runs the [`Scheduler`] against Postgres and the other services.
//!
//! The driver turns streams and timers into events, and actions into calls. It decides nothing.
//!
//! A *feed* is a stream of changes to stored records, and its *head* is the latest change. *Shards*
//! are the fixed parts of the applications that planner replicas lease. A *snapshot* is a copy of
//! the scheduler's cached fleet for an API call. A cluster's *inventory* is its nodes, pods and
//! other objects that placement reads.

mod database;
mod metrics;
mod snapshot_client;
mod stored_changes;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use database::Database;
use futures::FutureExt;
use metrics::MetricsRecorder;
pub(crate) use metrics::SchedulerMetrics;
use skerry_api::{
    convert::{ProgressByCluster, parse},
    internal::{GetFleetCursorRequest, HurryClustersRequest, WatchProgressRequest},
};
use skerry_model::{
    AppId, ClusterName,
    feed::Cursor,
    names::shard::Shards,
    spec::{application::Application, cluster::Cluster, setting::Setting},
};
use skerry_placement::fleet::Fleet;
use skerry_runtime::{
    Component, Now, Peers, ServiceError, ShardLease,
    watch::{self, FeedStream, InventoryStream, StreamHandle},
};
use skerry_store::{
    Keyring,
    feed::{Feed, KeysOf},
};
use snapshot_client::SnapshotCall;
pub(crate) use snapshot_client::SnapshotClient;
use stored_changes::StoredChanges;
use tokio::{
    sync::oneshot,
    task::{block_in_place, unconstrained},
    time::{Instant, sleep_until, timeout, timeout_at},
};

use super::{Action, Event, Request, Response, Scheduler, SnapshotId, WaitsFor};
use crate::estimators::Estimators;

/// How long a cluster-watcher has to take a request to list some clusters first.
const PRIORITIZE_TIMEOUT: Duration = Duration::from_secs(3);

/// A flood of progress reports holds up a batch for no longer than this many take.
const MAX_PROGRESS_EVENTS_AT_ONCE: usize = 64;

/// What the scheduler needs from the rest of the planner. Its store comes with its lease.
#[derive(Clone)]
pub(crate) struct SchedulerContext {
    pub keyring: Keyring,
    pub peers: Peers,
    pub estimators: Estimators,
    pub applications: Feed<KeysOf<Application>>,
    pub settings: Feed<Setting>,
    /// The channel on which API calls ask for a copy of the fleet.
    pub snapshots: SnapshotClient,
    pub metrics: SchedulerMetrics,
}

/// Schedules the applications of the lease's shards. It fails only if it cannot start.
pub(crate) async fn run(context: SchedulerContext, lease: ShardLease) -> Result<(), ServiceError> {
    let mut stored_changes = StoredChanges::follow(&context, &lease.store).await?;
    let mut snapshot_calls = context.snapshots.receiver.clone().lock_owned().await;

    let mut driver = Driver::new(context, lease);
    loop {
        let knows_clusters = driver.scheduler.knows_clusters();
        // A ready branch is chosen at random, so a flood from one stream cannot hold up planning.
        let event = tokio::select! {
            event = stored_changes.next() => event,
            kept = driver.lease.changed() => Event::ShardsChanged {
                shards: driver.lease.shards,
                kept,
            },
            event = driver.fleet.next(knows_clusters) => event,
            event = driver.progress.next() => Event::Progress(event),
            Some(call) = snapshot_calls.recv(), if knows_clusters => driver.accept(call),
            () = not_before(driver.scheduler.next_deadline()) => Event::Deadline,
        };
        // A deadline may start a batch, which takes what is most urgent among all that is known.
        if matches!(event, Event::Deadline) {
            let mut earlier = stored_changes.take_buffered();
            earlier.extend(driver.take_arrived_progress());
            for event in earlier {
                driver.run_until_idle(event).boxed().await;
            }
        }
        driver.run_until_idle(event).boxed().await;
        while let Some(id) = driver.take_abandoned_snapshot() {
            let event = Event::SnapshotAbandoned(id);
            driver.run_until_idle(event).boxed().await;
        }
        driver.lease.report_backlog(driver.scheduler.backlog());
    }
}

/// A scheduler, with the connections that its actions are carried out on.
struct Driver {
    scheduler: Scheduler,
    lease: ShardLease,
    keyring: Keyring,
    peers: Peers,
    estimators: Estimators,
    fleet: FleetStreams,
    progress: FeedStream<AppId, ProgressByCluster>,
    metrics: MetricsRecorder,
    /// Where to send each snapshot that has been requested.
    snapshot_replies: BTreeMap<SnapshotId, oneshot::Sender<Fleet>>,
    snapshots_requested: u64,
}

impl Driver {
    fn new(context: SchedulerContext, lease: ShardLease) -> Self {
        let keyring = context.keyring.clone();
        let digest_manifest = Box::new(move |json: &[u8]| keyring.digest(json));
        Self {
            scheduler: Scheduler::new(lease.shards, digest_manifest, Now::read()),
            fleet: FleetStreams::new(&context.peers),
            progress: watch_progress(&context.peers, lease.shards),
            metrics: MetricsRecorder::new(context.metrics),
            lease,
            keyring: context.keyring,
            peers: context.peers,
            estimators: context.estimators,
            snapshot_replies: BTreeMap::new(),
            snapshots_requested: 0,
        }
    }

    /// Hands the scheduler an event, and then whatever it waits for, until it is idle again.
    async fn run_until_idle(&mut self, mut event: Event) {
        loop {
            if let Some(request) = self.dispatch(event) {
                event = Event::Response(self.execute(request).await);
                continue;
            }
            if self.scheduler.waits_for() != WaitsFor::ClusterChanges {
                return;
            }
            event = tokio::select! {
                event = self.fleet.next(self.scheduler.knows_clusters()) => event,
                () = not_before(self.scheduler.next_deadline()) => Event::Deadline,
            };
        }
    }

    /// Hands the scheduler one event, and carries out the resulting actions. An `Action::Request`
    /// is not carried out, but returned.
    fn dispatch(&mut self, event: Event) -> Option<Request> {
        // A batch is decided after its last load, and after each round of estimates. That is all
        // computation, and would otherwise hold up the API calls that share this thread.
        let may_decide = matches!(
            event,
            Event::Response(
                Response::KindRules(_) | Response::EarlierManifests(_) | Response::Estimates(_)
            )
        );
        let actions = if may_decide {
            block_in_place(|| self.scheduler.handle(event, Now::read()))
        } else {
            self.scheduler.handle(event, Now::read())
        };
        for action in actions {
            match action {
                Action::Request(request) => return Some(request),
                Action::WatchProgress(shards) => {
                    self.progress = watch_progress(&self.peers, shards);
                }
                Action::SetInventoryRequests(requests) => {
                    self.fleet.inventories.set_requests(requests);
                }
                Action::PrioritizeListing(clusters) => prioritize_listing(&self.peers, &clusters),
                Action::RelistInventory => self.fleet.relist_last_inventory(),
                Action::SendSnapshot { id, fleet } => {
                    if let Some(reply) = self.snapshot_replies.remove(&id) {
                        _ = reply.send(fleet);
                    }
                }
                Action::RefuseSnapshot(id) => {
                    self.snapshot_replies.remove(&id);
                }
                Action::ReportError(error) => {
                    self.lease
                        .report_error(&ServiceError::Unavailable(error.message));
                }
                Action::Record(metric) => self.metrics.record(metric, &self.lease),
            }
        }
        None
    }

    async fn execute(&mut self, request: Request) -> Response {
        match request {
            Request::DrainFleetEvents { at_most } => {
                self.drain_fleet_events(at_most);
                Response::Drained
            }
            Request::ReadFleetCursor { deadline } => {
                match timeout_at(deadline, read_fleet_cursor(&self.peers)).await {
                    Ok(Ok(head)) => Response::FleetCursor(Some(head)),
                    Ok(Err(_)) | Err(_) => Response::FleetCursor(None),
                }
            }
            request => {
                let database = Database {
                    store: &self.lease.store,
                    leases: &self.lease.leases,
                    keyring: &self.keyring,
                    estimators: &self.estimators,
                };
                database.execute(request).boxed().await
            }
        }
    }

    /// Hands the scheduler the fleet's events that have already arrived. It stops after `at_most`,
    /// but not before it has taken the inventory deltas that were waiting when it began.
    fn drain_fleet_events(&mut self, at_most: Duration) {
        let deadline = Instant::now() + at_most;
        let mut waiting_deltas = self.fleet.inventories.buffered();
        while waiting_deltas > 0 || Instant::now() < deadline {
            let next = self.fleet.next(self.scheduler.knows_clusters());
            let Some(event) = unconstrained(next).now_or_never() else {
                return;
            };
            if matches!(event, Event::Inventory(_)) {
                waiting_deltas = waiting_deltas.saturating_sub(1);
            }
            // The scheduler makes no other request while it waits for the end of the drain.
            self.dispatch(event);
        }
    }

    /// The reports of progress that can be read without waiting.
    fn take_arrived_progress(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while events.len() < MAX_PROGRESS_EVENTS_AT_ONCE
            && let Some(event) = self.progress.next().now_or_never()
        {
            events.push(Event::Progress(event));
        }
        events
    }

    /// Keeps the call's reply channel, and returns the event that stands for the call.
    fn accept(&mut self, call: SnapshotCall) -> Event {
        self.snapshots_requested += 1;
        let id = SnapshotId(self.snapshots_requested);
        self.snapshot_replies.insert(id, call.reply);
        Event::SnapshotRequested {
            id,
            needs: call.needs,
        }
    }

    /// Forgets one snapshot whose caller has stopped waiting, if there is one.
    fn take_abandoned_snapshot(&mut self) -> Option<SnapshotId> {
        let mut replies = self.snapshot_replies.iter();
        let (&id, _) = replies.find(|(_, reply)| reply.is_closed())?;
        self.snapshot_replies.remove(&id);
        Some(id)
    }
}

/// The cluster-watchers' streams of clusters and of their inventories.
struct FleetStreams {
    clusters: FeedStream<ClusterName, Cluster>,
    inventories: InventoryStream,
    /// The connection that brought the last inventory delta.
    last_inventory_stream: Option<StreamHandle>,
}

impl FleetStreams {
    fn new(peers: &Peers) -> Self {
        Self {
            clusters: watch::clusters(peers),
            inventories: InventoryStream::new(peers),
            last_inventory_stream: None,
        }
    }

    /// Waits for one message. Inventories are not read until the clusters are known. Cancelling
    /// this loses nothing.
    async fn next(&mut self, knows_clusters: bool) -> Event {
        tokio::select! {
            event = self.clusters.next() => Event::Clusters(event),
            received = self.inventories.next(), if knows_clusters => {
                let (delta, stream) = received;
                self.last_inventory_stream = Some(stream);
                Event::Inventory(delta)
            }
        }
    }

    fn relist_last_inventory(&self) {
        if let Some(stream) = &self.last_inventory_stream {
            stream.list_again();
        }
    }
}

/// Watches what the clusters report of the applications in these shards.
fn watch_progress(peers: &Peers, shards: Shards) -> FeedStream<AppId, ProgressByCluster> {
    FeedStream::new(
        peers,
        Component::StatusAggregator,
        move |client, cursor| async move {
            let request = WatchProgressRequest {
                application_shards: shards.0,
                cursor,
            };
            client.progress().watch_progress(request).await
        },
    )
}

/// Asks any cluster-watcher for the head of the feed of clusters.
async fn read_fleet_cursor(peers: &Peers) -> Result<Cursor, ServiceError> {
    let mut watcher = peers.any(Component::ClusterWatcher).await?.fleet();
    let head = watcher.get_fleet_cursor(GetFleetCursorRequest {}).await?;
    Ok(parse("cursor", &head.into_inner().cursor)?)
}

/// Asks every cluster-watcher to list these clusters first, and waits for none of them.
fn prioritize_listing(peers: &Peers, clusters: &BTreeSet<ClusterName>) {
    for watcher in peers.each(Component::ClusterWatcher) {
        let request = HurryClustersRequest {
            clusters: clusters.iter().map(ToString::to_string).collect(),
        };
        tokio::spawn(async move {
            _ = timeout(PRIORITIZE_TIMEOUT, watcher.fleet().hurry_clusters(request)).await;
        });
    }
}

/// Sleeps until `time`. Unlike a bare timer, which is rounded up to the next millisecond, this is
/// ready at once if the time has passed.
async fn not_before(time: Instant) {
    if time > Instant::now() {
        sleep_until(time).await;
    }
}
