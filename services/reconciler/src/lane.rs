//! One cluster's work. Each cluster has its own queue and its own limit, so a slow one delays no other.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use skerry_api::convert::cluster_etag;
use skerry_kinds::table;
use skerry_model::{
    AppId, ClusterName, ObjectKey, Serial,
    assignment::DesiredState,
    cluster::Cluster,
    observation::{ObservedObject, WatchSync},
    outcome::SyncResult,
};
use skerry_runtime::{
    board::{ClusterView, ClusterWriter},
    follow::Backoff,
};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    connection::Connection,
    execute::Execution,
    memory::ObjectState,
    neighbours::{self, Neighbour},
    queue::Queue,
    slot::AppState,
    sweep::OrphanGc,
};

const CONCURRENCY: usize = 8;
/// Routine work starts only while fewer than this are running, so that a fleet's resync opens few connections.
const ROUTINE_CONCURRENCY: usize = 2;

type Seen = ClusterView<ObjectKey, ObservedObject, WatchSync>;

pub(crate) struct ClusterWorker {
    page: ClusterWriter<AppId, SyncResult, ()>,
    /// The cluster's etag, and a client made from its credential when first needed. `None` unless it is a member.
    connection: Option<(String, Arc<Connection>)>,
    ready: bool,
    slots: HashMap<AppId, AppState>,
    queue: Queue,
    running: HashSet<AppId>,
    /// Its work stops as soon as the lane is dropped.
    open: DropGuard,
}

/// Whether the watcher's view of an object calls for a look at it.
fn differs(standing: Option<&ObjectState>, key: &ObjectKey, seen: &Seen, is_news: bool) -> bool {
    let differs = match (
        standing,
        seen.entries
            .get(key)
            .or_else(|| seen.entries.get(&key.without_namespace())),
    ) {
        (Some(ObjectState::Held(left, fields)), Some(found)) if found.marker == *left => {
            *fields != Some(found.managed_fields_hash)
        }
        // An older marker may be a watch that lags, or `kubectl rollout undo`. Only a read can tell.
        (Some(ObjectState::Held(..)), _) => true,
        // What could not be changed may well be made anew.
        (Some(ObjectState::Rejected(..)), None) | (Some(ObjectState::Doubted(Some(_))), _) => {
            is_news
        }
        _ => false,
    };
    differs && seen.header.covers(key) && !table::of(key).runs_once
}

impl ClusterWorker {
    pub fn new(page: ClusterWriter<AppId, SyncResult, ()>) -> Self {
        page.set_header(());
        Self {
            page,
            connection: None,
            ready: false,
            slots: HashMap::new(),
            queue: Queue::default(),
            running: HashSet::new(),
            open: CancellationToken::new().drop_guard(),
        }
    }

    pub fn while_open<F: Future>(
        &self,
        work: F,
    ) -> impl Future<Output = Option<F::Output>> + use<F> {
        self.open.token().clone().run_until_cancelled_owned(work)
    }

    /// More replicas would not shorten the queue of a cluster that is away.
    pub fn backlog(&self) -> usize {
        if self.ready { self.queue.len() } else { 0 }
    }

    /// Has the credential fetched again, unless that has been done since `refused` was made.
    pub fn reconnect(&mut self, refused: &Arc<Connection>) {
        let same = self
            .connection
            .iter_mut()
            .filter(|(_, member)| Arc::ptr_eq(member, refused));
        same.for_each(|(_, member)| *member = member.successor());
    }

    pub fn is_abandoned(&self) -> bool {
        self.connection.is_none() && self.slots.is_empty() && self.running.is_empty()
    }

    pub fn describe(&mut self, cluster: Option<&Cluster>) {
        let etag = cluster.map(cluster_etag);
        if self.connection.as_ref().map(|(known, _)| known) != etag.as_ref() {
            let next = self
                .connection
                .as_ref()
                .map(|(_, former)| former.successor())
                .unwrap_or_default();
            self.connection = etag.map(|etag| (etag, next));
        }
        let was_ready = std::mem::replace(
            &mut self.ready,
            cluster.is_some_and(|cluster| cluster.health.ready),
        );
        if was_ready != self.ready {
            self.retry_now();
        }
    }

    /// Queues the work that waits to be tried again.
    pub fn retry_now(&mut self) {
        let waiting = Vec::from_iter(
            self.slots
                .iter()
                .filter(|(_, slot)| slot.retry.is_some())
                .map(|(id, _)| id.clone()),
        );
        waiting.iter().for_each(|id| self.enqueue(id, false));
    }

    /// With no orders the application is forgotten, and its objects are left as they are.
    pub fn assign(
        &mut self,
        cluster: &ClusterName,
        id: &AppId,
        orders: Option<&Arc<DesiredState>>,
        is_news: bool,
    ) {
        let Some((orders, assignment)) =
            orders.and_then(|orders| Some((orders, orders.assignments.clusters.get(cluster)?)))
        else {
            self.slots.remove(id);
            return self.page.set(id.clone(), None);
        };
        let slot = self
            .slots
            .entry(id.clone())
            .or_insert_with(|| AppState::new(orders.clone()));
        let former = std::mem::replace(&mut slot.orders, orders.clone());
        let former = former.assignments.clusters.get(cluster);
        // A run's end is stored under the same serial, and its Job is then to be let go of.
        let has_new_runs = former.is_some_and(|former| former.runs != assignment.runs);
        // What is no longer ignored is drift from now on.
        if former.is_some_and(|former| former.ignore_drift != assignment.ignore_drift) {
            slot.doubted.extend(
                orders
                    .assignments
                    .objects(assignment)
                    .map(|entry| entry.object.key.clone()),
            );
            self.queue.push(id, slot.serial, is_news);
        }
        let serial = assignment
            .divided_fields
            .values()
            .map(|numbers| numbers.stamp)
            .fold(assignment.serial, Serial::max);
        if std::mem::replace(&mut slot.serial, serial) != serial {
            slot.backoff = Backoff::default();
            slot.ask_again_now();
            self.enqueue(id, is_news);
        } else if has_new_runs {
            self.enqueue(id, is_news);
        }
    }

    /// The watcher has seen an object of the application change, appear or go.
    pub fn notice(&mut self, cluster: &ClusterName, id: &AppId, key: &ObjectKey) {
        let Some(slot) = self.slots.get_mut(id) else {
            return;
        };
        let prunes = slot
            .orders
            .assignments
            .clusters
            .get(cluster)
            .is_some_and(|it| !it.prune.is_empty());
        if slot.running(cluster).any(|running| running == key) {
            self.enqueue(id, true);
        } else if prunes && slot.retry.is_some() && !table::of(key).has_no_status {
            // A rollout that has come further, or a finalizer that is done, may free what waits to be removed.
            self.enqueue(id, false);
        }
    }

    /// Looks into an object if the watcher shows it missing, or changed since it was last written.
    /// `is_news` says that the watcher has just seen it change.
    pub fn doubt(&mut self, id: &AppId, key: &ObjectKey, seen: &Seen, is_news: bool) {
        if self
            .slots
            .get(id)
            .is_some_and(|slot| differs(slot.memory.standings.get(key), key, seen, is_news))
        {
            self.look_into(id, key.clone(), is_news);
        }
    }

    fn look_into(&mut self, id: &AppId, key: ObjectKey, is_news: bool) {
        self.slots.get_mut(id).map(|slot| slot.doubted.insert(key));
        self.enqueue(id, is_news);
    }

    pub fn audit(&mut self, cluster: &ClusterName, seen: &Seen) {
        let with_runs = self
            .slots
            .iter()
            .filter(|(_, slot)| slot.running(cluster).next().is_some());
        for id in Vec::from_iter(with_runs.map(|(id, _)| id.clone())) {
            self.enqueue(&id, false);
        }
        if !seen.is_fresh() {
            return;
        }
        let held = self.slots.iter().flat_map(|(id, slot)| {
            slot.memory
                .standings
                .iter()
                .map(move |(key, it)| (id, key, it))
        });
        let changed = held.filter(|(_, key, standing)| differs(Some(standing), key, seen, false));
        for (id, key) in Vec::from_iter(changed.map(|(id, key, _)| (id.clone(), key.clone()))) {
            self.look_into(&id, key, false);
        }
    }

    /// Looks for objects that should be gone. One that is being pruned is pruned again; the rest take a sweep.
    pub fn sweep(&mut self, cluster: &ClusterName, seen: &Seen) -> Option<OrphanGc> {
        let (_, member) = self
            .connection
            .clone()
            .filter(|_| self.ready && seen.is_fresh())?;
        let mut unassigned = BTreeMap::new();
        for (key, ObservedObject { marker, .. }) in
            seen.entries.iter().map(|(key, found)| (key, &**found))
        {
            let slot = self.slots.get(&marker.application);
            if slot
                .is_some_and(|slot| slot.retry.is_some() || slot.memory.standings.contains_key(key))
            {
                continue;
            }
            let assignment = slot.and_then(|slot| slot.orders.assignments.clusters.get(cluster));
            if slot.zip(assignment).is_some_and(|(slot, it)| {
                slot.orders
                    .assignments
                    .entries(it)
                    .any(|entry| entry.object.key.is_same_object(key))
            }) {
                continue;
            }
            if assignment.is_some_and(|it| it.prune.iter().any(|object| object.key == *key)) {
                self.enqueue(&marker.application, false);
            } else {
                unassigned.insert(key.clone(), marker.clone());
            }
        }
        (!unassigned.is_empty()).then(|| OrphanGc {
            cluster: cluster.clone(),
            member,
            unassigned,
        })
    }

    pub fn retry(&mut self, id: &AppId, due: Instant) {
        if self
            .slots
            .get(id)
            .is_some_and(|slot| slot.retry == Some(due))
        {
            self.enqueue(id, false);
        }
    }

    fn enqueue(&mut self, id: &AppId, is_news: bool) {
        self.slots
            .get(id)
            .inspect(|slot| self.queue.push(id, slot.serial, is_news));
    }

    fn neighbours(&self, cluster: &ClusterName, id: &AppId, seen: Option<&Seen>) -> Vec<Neighbour> {
        let assignment = self
            .slots
            .get(id)
            .and_then(|slot| slot.orders.assignments.clusters.get(cluster));
        let removals = assignment
            .map(neighbours::shared_removals)
            .unwrap_or_default();
        if removals.is_empty() {
            return Vec::new();
        }
        let exists = |key: &ObjectKey| {
            seen.is_none_or(|seen| {
                !seen.header.covers(key)
                    || seen.entries.contains_key(key)
                    || seen.entries.contains_key(&key.without_namespace())
            })
        };
        let others = self
            .slots
            .iter()
            .filter(|(other, _)| *other != id)
            .map(|(_, slot)| &*slot.orders);
        neighbours::find(&removals, cluster, others, exists)
    }

    /// The next piece of work, if there is any and there is room for it. `has_all_orders` says that the lane knows of
    /// every application in the cluster.
    pub fn start(
        &mut self,
        cluster: &ClusterName,
        seen: Option<&Seen>,
        has_all_orders: bool,
    ) -> Option<Execution> {
        let (_, member) = self
            .connection
            .as_ref()
            .filter(|_| self.ready && self.running.len() < CONCURRENCY)?;
        loop {
            // Until the watcher has spoken, routine work would read every object, and hold up the news in doing so.
            let only_news = seen.is_none() || self.running.len() >= ROUTINE_CONCURRENCY;
            let id = self.queue.pop(only_news, |id| !self.running.contains(id))?;
            let neighbours = if has_all_orders {
                Some(self.neighbours(cluster, &id, seen))
            } else {
                None
            };
            let Some(slot) = self.slots.get_mut(&id) else {
                continue;
            };
            slot.retry = None;
            let (mut memory, mut unseen) = (slot.memory.clone(), BTreeSet::new());
            // After a restart the watcher's word will do for a start. The next audit looks for drift.
            let seen = seen.filter(|seen| seen.is_fresh());
            for entry in slot
                .orders
                .assignments
                .objects(slot.orders.assignments.clusters.get(cluster)?)
            {
                let key = &entry.object.key;
                let found = seen
                    .filter(|seen| seen.header.covers(key))
                    .map(|seen| seen.entries.get(key));
                if let Some(Some(found)) = found {
                    memory
                        .standings
                        .entry(key.clone())
                        .or_insert_with(|| ObjectState::Held(found.marker.clone(), None));
                } else if found.is_none() || entry.may_be_global {
                    unseen.insert(key.clone());
                }
            }
            std::mem::take(&mut slot.doubted)
                .iter()
                .for_each(|key| memory.doubt(key));
            self.running.insert(id);
            let (cluster, orders, member) = (cluster.clone(), slot.orders.clone(), member.clone());
            return Some(Execution {
                cluster,
                orders,
                member,
                memory,
                journal: slot.journal.clone(),
                asks_again: slot.is_time_to_ask_again(),
                neighbours,
                unseen,
                outcome: SyncResult::default(),
                unauthorized: false,
            });
        }
    }

    /// Publishes an outcome, and returns when to try again, if that could help.
    pub fn finish(
        &mut self,
        Execution {
            orders,
            memory,
            journal,
            asks_again,
            outcome,
            member,
            unauthorized,
            ..
        }: Execution,
    ) -> Option<Instant> {
        if unauthorized {
            self.reconnect(&member);
        }
        let id = &orders.application;
        self.running.remove(id);
        let slot = self.slots.get_mut(id)?;
        // A copy has no spare room.
        slot.memory.clone_from(&memory);
        slot.journal = journal;
        let next_try = slot.next_try(&outcome, asks_again);
        self.page.set(id.clone(), Some(outcome));
        if !self.queue.holds(id) {
            slot.retry = next_try;
        }
        slot.retry
    }
}
