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
use jiff::Timestamp;
use skerry_api::{convert::parse, internal::ListRemovedKindsRequest};
use skerry_model::{
    ClusterName, Generation, assignment::DesiredState, cluster::Cluster, shard::Shards,
};
use skerry_runtime::{
    Component, Peers, ServiceError, ShardLease,
    follow::{self, Reflector},
};
use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
    time::{Instant, interval, sleep},
};

use crate::{Watcher, observe, persist::GroupKind, turns};

/// After a restart of everything, no change can land until the orders have been listed. A large fleet's listings
/// would slow that, so they wait for it, until the first report after this.
const ORDERS_FIRST: Duration = Duration::from_secs(3);

type Kinds = HashMap<ClusterName, BTreeSet<GroupKind>>;

struct Task {
    /// Tells the cluster from an earlier one of the same name.
    added: Timestamp,
    edits: watch::Sender<Generation>,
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

/// The kinds that one application has in its clusters. Neighbours that have the same kinds share an entry.
type Uses = Vec<(BTreeSet<GroupKind>, Vec<ClusterName>)>;

fn uses(DesiredState { assignments, .. }: &DesiredState) -> Uses {
    let mut uses = Uses::with_capacity(1);
    for (cluster, assignment) in &assignments.clusters {
        let objects = assignments
            .entries(assignment)
            .map(|entry| &entry.object)
            .chain(&assignment.prune);
        let kinds = BTreeSet::from_iter(objects.map(|it| (it.key.group(), it.key.kind())));
        let kinds = kinds
            .into_iter()
            .map(|(group, kind)| GroupKind {
                group: group.into(),
                kind: kind.into(),
            })
            .collect();
        match uses.last_mut().filter(|(last, _)| *last == kinds) {
            Some((_, clusters)) => clusters.push(cluster.clone()),
            None => uses.push((kinds, vec![cluster.clone()])),
        }
    }
    uses
}

/// For each cluster, how many applications have each kind there.
#[derive(Default)]
struct Needs(HashMap<ClusterName, BTreeMap<GroupKind, i64>>);

impl Needs {
    fn count(&mut self, cluster: &ClusterName, kinds: &BTreeSet<GroupKind>, change: i64) {
        let counts = self.0.entry(cluster.clone()).or_default();
        kinds
            .iter()
            .for_each(|kind| *counts.entry(kind.clone()).or_default() += change);
        counts.retain(|_, count| *count != 0);
    }

    /// The common workloads are always watched, to notice applications that a restored database has forgotten.
    fn of(&self, cluster: &ClusterName) -> BTreeSet<GroupKind> {
        let always = ["Deployment", "StatefulSet"].map(|kind| GroupKind {
            group: "apps".into(),
            kind: kind.into(),
        });
        self.0
            .get(cluster)
            .into_iter()
            .flat_map(BTreeMap::keys)
            .cloned()
            .chain(always)
            .collect()
    }
}

/// The kinds that were pruned lately. They stay watched, so that an object that a stale replica makes again is swept.
fn removed_kinds(peers: Peers, Shards(cluster_shards): Shards) -> impl Stream<Item = Kinds> {
    let answers = stream::repeat(peers).then(move |peers| async move {
        sleep(Duration::from_secs(10)).await;
        let mut planner = peers.any(Component::Planner).await?.assignments();
        let mut kinds = Kinds::new();
        for found in planner
            .list_removed_kinds(ListRemovedKindsRequest { cluster_shards })
            .await?
            .into_inner()
            .kinds
        {
            kinds
                .entry(parse("cluster", &found.cluster)?)
                .or_default()
                .insert(GroupKind {
                    group: found.group,
                    kind: found.kind,
                });
        }
        Ok::<_, ServiceError>(kinds)
    });
    answers.filter_map(async |answer| answer.ok())
}

struct Supervisor {
    watcher: Watcher,
    term: ShardLease,
    clusters: Reflector<ClusterName, Cluster>,
    running: JoinSet<()>,
    tasks: HashMap<ClusterName, Task>,
    /// The clusters whose kinds may have changed.
    touched: BTreeSet<ClusterName>,
}

pub(crate) async fn run(watcher: Watcher, term: ShardLease) -> Result<(), ServiceError> {
    let (peers, states) = (watcher.peers.clone(), watcher.states.guard());
    let (mut orders, started) = (
        follow::desired_states_as(&peers, Shards::ALL, term.shards, uses),
        Instant::now(),
    );
    let mut removals = removed_kinds(peers.clone(), term.shards).boxed();
    let (mut needs, mut removed, mut report) = (
        Needs::default(),
        Kinds::new(),
        interval(Duration::from_secs(2)),
    );
    let (running, tasks, touched) = Default::default();
    let mut state = Supervisor {
        clusters: follow::clusters(&peers),
        watcher,
        term,
        running,
        tasks,
        touched,
    };
    loop {
        let informed = orders.cursor.is_some();
        tokio::select! {
            kept = state.term.changed() => {
                state.tasks.retain(|name, _| kept.has(name));
                orders.switch_to(follow::desired_states_as(&peers, Shards::ALL, state.term.shards, uses));
                removals = removed_kinds(peers.clone(), state.term.shards).boxed();
                Vec::from_iter(state.clusters.items.keys().cloned()).into_iter().for_each(|name| state.tend(name));
            }
            changed = state.clusters.changed() => changed.into_iter().for_each(|(name, _)| state.tend(name)),
            changed = orders.changed() => for (id, former) in changed {
                for (uses, change) in [(orders.items.get(&id), 1), (former.as_ref(), -1)] {
                    for (kinds, clusters) in uses.into_iter().flatten() {
                        clusters.iter().for_each(|cluster| needs.count(cluster, kinds, change));
                        state.touched.extend(clusters.iter().cloned());
                    }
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
                return Err(ServiceError::Unavailable(error.to_string()));
            },
        }
        let is_small = state.clusters.cursor.is_some() && state.tasks.len() <= turns::AT_ONCE;
        if is_small || orders.cursor.is_some() || started.elapsed() > ORDERS_FIRST {
            state.watcher.turns.open();
        }
        if orders.cursor.is_some() {
            state
                .touched
                .extend(state.tasks.keys().take_while(|_| !informed).cloned());
            for name in std::mem::take(&mut state.touched) {
                let wanted = Some(
                    needs
                        .of(&name)
                        .into_iter()
                        .chain(removed.get(&name).into_iter().flatten().cloned())
                        .collect(),
                );
                state.tasks.get(&name).map(|task| {
                    task.kinds
                        .send_if_modified(|kinds| std::mem::replace(kinds, wanted) != *kinds)
                });
            }
        }
    }
}

impl Supervisor {
    /// Starts, restarts or stops a cluster's task, if it is not as it should be.
    fn tend(&mut self, name: ClusterName) {
        let Some(cluster) = self
            .clusters
            .items
            .get(&name)
            .filter(|_| self.term.shards.has(&name))
        else {
            self.tasks.remove(&name);
            return;
        };
        if let Some(task) = self
            .tasks
            .get(&name)
            .filter(|task| task.added == cluster.create_time)
        {
            if *task.edits.borrow() != cluster.generation {
                task.edits.send_replace(cluster.generation);
            }
            return;
        }
        self.tasks.remove(&name);
        let kinds = watch::Sender::new(None);
        let edits = watch::Sender::new(cluster.generation);
        let listed = Arc::<AtomicBool>::default();
        let task = observe::run(
            self.watcher.clone(),
            self.term.clone(),
            name.clone(),
            kinds.subscribe(),
            edits.subscribe(),
            listed.clone(),
        );
        let handle = self.running.spawn_on(task, &self.watcher.threads.handle);
        self.tasks.insert(
            name.clone(),
            Task {
                added: cluster.create_time,
                edits,
                handle,
                kinds,
                listed,
            },
        );
        self.touched.insert(name);
    }

    /// How many clusters are ready, are not, and have a watch that fails. The backlog is the sound ones not yet listed.
    fn report(&self) -> [usize; 3] {
        let (mut counts, mut backlog) = ([0; 3], 0);
        for (task, Cluster { health, .. }) in self
            .tasks
            .iter()
            .filter_map(|(name, task)| Some((task, self.clusters.items.get(name)?)))
        {
            let state = if health.ready {
                2 * usize::from(!health.failed_watches.is_empty())
            } else {
                1
            };
            counts[state] += 1;
            backlog += usize::from(state == 0 && !task.listed.load(Ordering::Relaxed));
        }
        self.term.report(backlog);
        counts
    }
}
