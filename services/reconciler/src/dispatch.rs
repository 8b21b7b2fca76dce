//! Turns news from the other services into work in each cluster's lane.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use skerry_api::internal::WatchObservationsRequest;
use skerry_model::{
    AppId, ClusterName, ObjectKey,
    assignment::DesiredState,
    cluster::Cluster,
    observation::{ObservedObject, WatchSync},
    shard::Shards,
};
use skerry_runtime::{
    Peers, ServiceError, ShardLease,
    board::{self, ClusterReflector},
    follow::{self, Reflector},
};
use tokio::{
    task::{JoinError, JoinSet},
    time::{Instant, interval, interval_at, sleep_until},
};

use crate::{Reconciler, execute::Execution, lane::ClusterWorker, marks::Marks};

/// Catches a change that no watcher was there to see, or that came while the object was being written.
const AUDIT: Duration = Duration::from_secs(15);

/// A user's change is news even if it comes in a listing, unless it was older than this when that was asked for.
const RECENT: SignedDuration = SignedDuration::from_secs(10);

struct Dispatcher {
    reconciler: Reconciler,
    term: ShardLease,
    clusters: Reflector<ClusterName, Cluster>,
    orders: Reflector<AppId, Arc<DesiredState>>,
    /// When the orders were last asked for in full.
    asked: Timestamp,
    views: ClusterReflector<ObjectKey, ObservedObject, WatchSync>,
    lanes: HashMap<ClusterName, ClusterWorker>,
    marks: Marks,
    /// The lanes that may have something to start.
    touched: BTreeSet<ClusterName>,
}

fn views(
    peers: &Peers,
    Shards(cluster_shards): Shards,
) -> ClusterReflector<ObjectKey, ObservedObject, WatchSync> {
    board::observations(
        peers,
        WatchObservationsRequest {
            application_shards: u64::MAX,
            cluster_shards,
            markers_only: true,
        },
    )
}

fn panicked(error: JoinError) -> ServiceError {
    ServiceError::Unavailable(error.to_string())
}

pub(crate) async fn run(reconciler: Reconciler, term: ShardLease) -> Result<(), ServiceError> {
    let peers = reconciler.peers.clone();
    let mut state = Dispatcher {
        clusters: follow::clusters(&peers),
        orders: follow::desired_states(&peers, Shards::ALL, term.shards),
        asked: Timestamp::now(),
        views: views(&peers, term.shards),
        lanes: HashMap::new(),
        marks: Marks::default(),
        touched: BTreeSet::new(),
        reconciler,
        term,
    };
    let (mut running, mut sweeps) = (JoinSet::<Option<Execution>>::new(), JoinSet::new());
    let mut freeze = state.reconciler.freeze.is_frozen.subscribe();
    let mut retries = BTreeSet::<(Instant, ClusterName, AppId)>::new();
    let (mut audit, mut report) = (
        interval_at(Instant::now() + AUDIT, AUDIT),
        interval(Duration::from_secs(1)),
    );
    loop {
        let (next_retry, informed) = (
            retries.first().map(|(due, ..)| *due),
            state.orders.cursor.is_some(),
        );
        tokio::select! {
            kept = state.term.changed() => state.reshard(kept),
            changed = state.clusters.changed() => changed.iter().for_each(|(name, _)| state.describe(name)),
            // What the freeze refused is tried again at once.
            _ = freeze.changed() => {
                for (name, lane) in &mut state.lanes {
                    lane.retry_now();
                    state.touched.insert(name.clone());
                }
            }
            changed = state.orders.changed() => {
                state.marks.note(state.orders.cursor, changed.iter().map(|(id, _)| id));
                changed.iter().for_each(|(id, former)| state.assign(id, former.as_deref(), informed));
                // A lane that has just been opened needs the orders that are no news, too.
                let listed = state.orders.items.keys().take_while(|_| !informed && state.orders.cursor.is_some());
                Vec::from_iter(listed.cloned()).iter().for_each(|id| state.assign(id, None, false));
            }
            changed = state.views.changed() => {
                if let Some((lane, view)) = state.lanes.get_mut(&changed.cluster).zip(state.views.clusters.get(&changed.cluster)) {
                    for (key, former) in changed.entries {
                        if let Some(copy) = view.entries.get(&key).or(former.as_ref()) {
                            lane.notice(&changed.cluster, &copy.marker.application, &key);
                        }
                        former.inspect(|former| lane.doubt(&former.marker.application, &key, view, true));
                    }
                    state.touched.insert(changed.cluster);
                }
            }
            _ = audit.tick() => {
                state.lanes.retain(|_, lane| !lane.is_abandoned());
                state.views.clusters.retain(|name, view| view.is_fresh() || state.clusters.cursor.is_none() || state.clusters.items.contains_key(name));
                state.marks.retain(|id| state.orders.items.contains_key(id));
                for (name, view) in &state.views.clusters {
                    let Some(lane) = state.lanes.get_mut(name) else { continue };
                    lane.audit(name, view);
                    if state.orders.live && let Some(sweep) = lane.sweep(name, view) {
                        sweeps.spawn(lane.while_open(sweep.run(state.reconciler.clone())));
                    }
                    state.touched.insert(name.clone());
                }
            }
            _ = report.tick() => state.term.report(state.lanes.values().map(ClusterWorker::backlog).sum()),
            Some(swept) = sweeps.join_next() => if let Some((name, refused)) = swept.map_err(panicked)?.flatten() {
                state.lanes.get_mut(&name).into_iter().for_each(|lane| lane.reconnect(&refused));
            },
            Some(finished) = running.join_next() => if let Some(execution) = finished.map_err(panicked)? {
                let (name, id) = (execution.cluster.clone(), execution.orders.application.clone());
                let retry = state.lanes.get_mut(&name).and_then(|lane| lane.finish(execution));
                retries.extend(retry.map(|due| (due, name.clone(), id)));
                state.touched.insert(name);
            },
            () = sleep_until(next_retry.unwrap_or_else(Instant::now)), if next_retry.is_some() => {
                if let Some((due, name, id)) = retries.pop_first() {
                    state.lanes.get_mut(&name).into_iter().for_each(|lane| lane.retry(&id, due));
                    state.touched.insert(name);
                }
            }
        }
        if freeze.borrow().is_some() {
            state.start(&mut running);
        }
    }
}

impl Dispatcher {
    /// `None` for a cluster that is another replica's.
    fn lane(&mut self, name: &ClusterName) -> Option<&mut ClusterWorker> {
        if !self.term.shards.has(name) {
            return None;
        }
        self.touched.insert(name.clone());
        let open = || {
            ClusterWorker::new(
                self.reconciler
                    .outcomes
                    .open(name.clone(), self.term.leases.epoch(name)),
            )
        };
        Some(self.lanes.entry(name.clone()).or_insert_with(open))
    }

    fn describe(&mut self, name: &ClusterName) {
        self.marks.forget(name);
        let cluster = self.clusters.items.get(name).cloned();
        self.lane(name)
            .into_iter()
            .for_each(|lane| lane.describe(cluster.as_ref()));
    }

    fn assign(&mut self, id: &AppId, former: Option<&DesiredState>, is_news: bool) {
        let present = self.orders.items.get(id).cloned();
        let is_recent =
            |orders: &Arc<DesiredState>| self.asked.duration_since(orders.trace.time) < RECENT;
        let is_news = is_news || present.as_ref().is_some_and(is_recent);
        for name in present
            .as_deref()
            .into_iter()
            .chain(former)
            .flat_map(|orders| orders.assignments.clusters.keys())
        {
            self.lane(name)
                .into_iter()
                .for_each(|lane| lane.assign(name, id, present.as_ref(), is_news));
        }
    }

    /// The lanes of the shards that stay go on as they were.
    fn reshard(&mut self, kept: Shards) {
        self.lanes.retain(|name, _| kept.has(name));
        self.views.clusters.retain(|name, _| kept.has(name));
        self.views
            .switch_to(views(&self.reconciler.peers, self.term.shards));
        self.orders.switch_to(follow::desired_states(
            &self.reconciler.peers,
            Shards::ALL,
            self.term.shards,
        ));
        self.asked = Timestamp::now();
        let gained = Vec::from_iter(
            self.clusters
                .items
                .keys()
                .filter(|name| !kept.has(*name))
                .cloned(),
        );
        gained.iter().for_each(|name| self.describe(name));
    }

    fn start(&mut self, running: &mut JoinSet<Option<Execution>>) {
        for name in std::mem::take(&mut self.touched) {
            let Some(lane) = self.lanes.get_mut(&name) else {
                continue;
            };
            while let Some(execution) =
                lane.start(&name, self.views.clusters.get(&name), self.orders.live)
            {
                let permit = self.marks.permit(&name, &execution.orders);
                // Each future that held it unboxed would double its size, and thousands run at once.
                let (timer, work) = (
                    self.term.time(),
                    Box::pin(execution.run(self.reconciler.clone(), permit)),
                );
                running.spawn(lane.while_open(async move {
                    let _timer = timer;
                    work.await
                }));
            }
        }
    }
}
