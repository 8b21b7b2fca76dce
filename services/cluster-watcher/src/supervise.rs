//! Keeps one task for each of this replica's clusters, and tells it which kinds to watch.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{Stream, StreamExt, stream};
use skerry_api::{
    convert::{cluster_etag, parse},
    internal::ListRemovedKindsRequest,
};
use skerry_model::{ClusterName, assignment::Orders, cluster::Cluster, shard::Shards};
use skerry_runtime::{
    Fault, Peers, Role, Term,
    follow::{self, Mirror},
};
use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
    time::{interval, sleep},
};

use crate::{Watcher, observe, persist::GroupKind};

type Kinds = HashMap<ClusterName, BTreeSet<GroupKind>>;

struct Task {
    /// A cluster of another generation may have another credential.
    etag: String,
    handle: AbortHandle,
    /// `None` until the planner has said.
    kinds: watch::Sender<Option<BTreeSet<GroupKind>>>,
    /// Its objects have been listed in full once.
    listed: Arc<AtomicBool>,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

/// For each cluster, how many applications have each kind there.
#[derive(Default)]
struct Needs(HashMap<ClusterName, BTreeMap<GroupKind, i64>>);

impl Needs {
    fn count(&mut self, orders: &Orders, change: i64) {
        for (cluster, assignment) in &orders.assignments.clusters {
            let keys = orders
                .assignments
                .objects(assignment)
                .map(|entry| &entry.object)
                .chain(&assignment.prune)
                .map(|it| &it.key);
            let counts = self.0.entry(cluster.clone()).or_default();
            for (group, kind) in BTreeSet::from_iter(keys.map(|key| (key.group(), key.kind()))) {
                *counts.entry(GroupKind { group: group.into(), kind: kind.into() }).or_default() += change;
            }
            counts.retain(|_, count| *count != 0);
        }
    }

    /// The common workloads are always watched, to notice applications that a restored database has forgotten.
    fn of(&self, cluster: &ClusterName) -> BTreeSet<GroupKind> {
        let always = ["Deployment", "StatefulSet"].map(|kind| GroupKind { group: "apps".into(), kind: kind.into() });
        self.0.get(cluster).into_iter().flat_map(BTreeMap::keys).cloned().chain(always).collect()
    }
}

/// The kinds that were pruned lately. They stay watched, so that an object that a stale replica makes again is swept.
fn removed_kinds(peers: Peers, Shards(cluster_shards): Shards) -> impl Stream<Item = Kinds> {
    let answers = stream::repeat(peers).then(move |peers| async move {
        sleep(Duration::from_secs(10)).await;
        let mut planner = peers.any(Role::Planner).await?.assignments();
        let mut kinds = Kinds::new();
        for found in planner.list_removed_kinds(ListRemovedKindsRequest { cluster_shards }).await?.into_inner().kinds {
            kinds
                .entry(parse("cluster", &found.cluster)?)
                .or_default()
                .insert(GroupKind { group: found.group, kind: found.kind });
        }
        Ok::<_, Fault>(kinds)
    });
    answers.filter_map(async |answer| answer.ok())
}

struct Supervisor {
    watcher: Watcher,
    term: Term,
    clusters: Mirror<ClusterName, Cluster>,
    running: JoinSet<()>,
    tasks: HashMap<ClusterName, Task>,
    /// The clusters whose kinds may have changed.
    touched: BTreeSet<ClusterName>,
}

pub(crate) async fn run(watcher: Watcher, term: Term) -> Result<(), Fault> {
    let (peers, states) = (watcher.peers.clone(), watcher.states.meter());
    let mut orders = follow::orders(&peers, Shards::ALL, term.shards);
    let mut removals = removed_kinds(peers.clone(), term.shards).boxed();
    let (mut needs, mut removed, mut report) = (Needs::default(), Kinds::new(), interval(Duration::from_secs(2)));
    let (running, tasks, touched) = Default::default();
    let mut state = Supervisor { clusters: follow::clusters(&peers), watcher, term, running, tasks, touched };
    loop {
        let informed = orders.cursor.is_some();
        tokio::select! {
            kept = state.term.changed() => {
                state.tasks.retain(|name, _| kept.has(name));
                orders.switch_to(follow::orders(&peers, Shards::ALL, state.term.shards));
                removals = removed_kinds(peers.clone(), state.term.shards).boxed();
                Vec::from_iter(state.clusters.items.keys().cloned()).into_iter().for_each(|name| state.tend(name));
            }
            changed = state.clusters.changed() => changed.into_iter().for_each(|(name, _)| state.tend(name)),
            changed = orders.changed() => for (id, former) in changed {
                for (orders, change) in [(orders.items.get(&id), 1), (former.as_ref(), -1)] {
                    orders.inspect(|orders| needs.count(orders, change));
                    state.touched.extend(orders.into_iter().flat_map(|orders| orders.assignments.clusters.keys().cloned()));
                }
            },
            Some(kinds) = removals.next() => {
                state.touched.extend(removed.keys().chain(kinds.keys()).cloned());
                removed = kinds;
            }
            _ = report.tick() => {
                states.set(state.report());
                state.watcher.rooms.store(&state.term).await;
            }
            Some(ended) = state.running.join_next() => if let Some(error) = ended.err().filter(|error| error.is_panic()) {
                return Err(Fault::Unavailable(error.to_string()));
            },
        }
        if orders.cursor.is_some() {
            state.touched.extend(state.tasks.keys().take_while(|_| !informed).cloned());
            for name in std::mem::take(&mut state.touched) {
                let wanted = Some(
                    needs.of(&name).into_iter().chain(removed.get(&name).into_iter().flatten().cloned()).collect(),
                );
                state
                    .tasks
                    .get(&name)
                    .map(|task| task.kinds.send_if_modified(|kinds| std::mem::replace(kinds, wanted) != *kinds));
            }
        }
    }
}

impl Supervisor {
    /// Starts, restarts or stops a cluster's task, if it is not as it should be.
    fn tend(&mut self, name: ClusterName) {
        let etag = self.clusters.items.get(&name).filter(|_| self.term.shards.has(&name)).map(cluster_etag);
        if self.tasks.get(&name).map(|task| &task.etag) == etag.as_ref() {
            return;
        }
        self.tasks.remove(&name);
        if let Some(etag) = etag {
            let (kinds, listed) = (watch::Sender::new(None), Arc::<AtomicBool>::default());
            let task =
                observe::run(self.watcher.clone(), self.term.clone(), name.clone(), kinds.subscribe(), listed.clone());
            self.tasks.insert(name.clone(), Task { etag, handle: self.running.spawn(task), kinds, listed });
            self.touched.insert(name);
        }
    }

    /// How many clusters are ready, are not, and have a watch that fails. The backlog is the sound ones not yet listed.
    fn report(&self) -> [usize; 3] {
        let (mut counts, mut backlog) = ([0; 3], 0);
        for (task, Cluster { health, .. }) in
            self.tasks.iter().filter_map(|(name, task)| Some((task, self.clusters.items.get(name)?)))
        {
            let state = if health.ready { 2 * usize::from(!health.failed_watches.is_empty()) } else { 1 };
            counts[state] += 1;
            backlog += usize::from(state == 0 && !task.listed.load(Ordering::Relaxed));
        }
        self.term.report(backlog);
        counts
    }
}
