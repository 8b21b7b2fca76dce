//! Follows the other services, and stores each status that changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use skerry_api::{
    internal::{WatchObservationsRequest, WatchOutcomesRequest, WatchPlanningFailuresRequest},
    v1,
};
use skerry_kinds::rollup::{ClusterObservation, roll_up};
use skerry_model::{
    AppId, ClusterName, ObjectKey,
    assignment::DesiredState,
    cluster::Cluster,
    observation::{ObservedObject, WatchSync},
    outcome::SyncResult,
    planning_failure::PlanningFailure,
    shard::{Shard, Shards},
    status::{Health, State, Status},
};
use skerry_runtime::{
    Component, ServiceError, ShardLease,
    board::{self, ClusterReflector},
    follow::{self, Reflector},
    span,
};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use crate::{
    Aggregator,
    copies::{Query, changing_hands},
    strays::Orphans,
};

/// Changes that come this close together are stored together.
const GATHER: Duration = Duration::from_millis(50);
/// Under load the pause grows toward this, so that most of the states that a change passes through are never stored.
const LONGEST_GATHER: Duration = Duration::from_millis(500);
const VOUCH_EVERY: Duration = Duration::from_secs(4);
/// After a start, a stored status stands while news of its clusters is on its way: until none has been heard of for the
/// first time for this long, and at most for as long as a status stays fresh.
const GRACE: Duration = Duration::from_secs(6);
const BATCH: usize = 256;

struct Aggregation {
    term: ShardLease,
    started: Instant,
    grace_ends: Instant,
    orders: Reflector<AppId, Arc<DesiredState>>,
    planning_failures: Reflector<AppId, PlanningFailure>,
    clusters: Reflector<ClusterName, Cluster>,
    observations: ClusterReflector<ObjectKey, ObservedObject, WatchSync>,
    outcomes: ClusterReflector<AppId, SyncResult, ()>,
    /// The clusters that were fresh when last looked at.
    fresh: BTreeSet<ClusterName>,
    stored: BTreeMap<AppId, Status>,
    dirty: BTreeSet<AppId>,
    /// Dirty too, but after a start their stored status stands for now. They are looked at again every second.
    waiting: BTreeSet<AppId>,
    /// Clusters all of whose applications are dirty. Finding those takes a pass over every application.
    stirred: BTreeSet<ClusterName>,
    strays: Orphans,
}

/// It ends when the shards change. All that it follows is filtered by them, and starting again asks nothing of a member.
pub(crate) async fn run(aggregator: Aggregator, term: ShardLease) -> Result<(), ServiceError> {
    let (mut queries, states) = (
        aggregator.queries.receiver.lock().await,
        aggregator.states.guard(),
    );
    let (peers, application_shards) = (&aggregator.peers, term.shards.0);
    let stored = term.store.stored_statuses(term.shards).await?;
    let request = WatchObservationsRequest {
        application_shards,
        cluster_shards: u64::MAX,
        markers_only: false,
    };
    let mut state = Aggregation {
        started: Instant::now(),
        grace_ends: Instant::now() + GRACE,
        stirred: BTreeSet::new(),
        waiting: BTreeSet::new(),
        orders: follow::desired_states(peers, term.shards, Shards::ALL),
        planning_failures: Reflector::new(
            peers,
            Component::Planner,
            move |client, cursor| async move {
                client
                    .planning()
                    .watch_planning_failures(WatchPlanningFailuresRequest {
                        application_shards,
                        cursor,
                    })
                    .await
            },
        ),
        clusters: follow::clusters(peers),
        observations: board::observations(peers, request),
        outcomes: ClusterReflector::new(peers, Component::Reconciler, move |client| async move {
            client
                .outcomes()
                .watch_outcomes(WatchOutcomesRequest { application_shards })
                .await
        }),
        fresh: BTreeSet::new(),
        strays: Orphans::default(),
        dirty: stored
            .iter()
            .map(|status| status.application.clone())
            .collect(),
        stored: stored
            .into_iter()
            .map(|status| (status.application.clone(), status))
            .collect(),
        term,
    };
    let (mut tick, mut next_flush, mut next_vouch) = (
        interval(Duration::from_secs(1)),
        Instant::now(),
        Instant::now(),
    );
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        // Without its failure, an application that cannot be planned would be shown as ready for a moment.
        let knows_failures =
            state.planning_failures.cursor.is_some() || state.started.elapsed() > GRACE;
        let informed = state.orders.cursor.is_some() && knows_failures;
        let due = if state.dirty.is_empty() && state.stirred.is_empty() {
            next_vouch.max(next_flush)
        } else {
            next_flush
        };
        tokio::select! {
            changed = state.orders.changed() => state.dirty.extend(changed.into_iter().map(|(id, _)| id)),
            changed = state.planning_failures.changed() => state.dirty.extend(changed.into_iter().map(|(id, _)| id)),
            changed = state.outcomes.changed() => state.dirty.extend(changed.entries.into_iter().map(|(id, _)| id)),
            changed = state.clusters.changed() => state.stirred.extend(changed.into_iter().map(|(name, _)| name)),
            changed = state.observations.changed() => state.observed(changed),
            _ = state.term.changed() => return Ok(()),
            Some((query, reply)) = queries.recv() => drop(reply.send(state.copies(&query))),
            _ = tick.tick() => {
                state.age();
                state.dirty.append(&mut state.waiting);
                let mut counts = [0; 7];
                state.stored.values().for_each(|status| counts[status.health.state as usize] += 1);
                states.set(counts);
                state.term.report(state.dirty.len());
            }
            () = sleep_until(due), if informed => {
                let began = Instant::now();
                // Vouching for a shard with work outstanding would pass old news as new.
                let written = async {
                    if state.flush().await? && Instant::now() >= next_vouch {
                        state.vouch().await?;
                        next_vouch = Instant::now() + VOUCH_EVERY;
                    }
                    Ok(())
                };
                match written.await {
                    Err(ServiceError::Store(skerry_store::Error::Fenced)) => return Ok(()),
                    written => written?,
                }
                next_flush = Instant::now() + (4 * began.elapsed()).clamp(GATHER, LONGEST_GATHER);
            }
        }
    }
}

impl Aggregation {
    fn observed(&mut self, changed: board::ClusterChanges<ObjectKey, ObservedObject, WatchSync>) {
        let Some(view) = self.observations.clusters.get(&changed.cluster) else {
            return;
        };
        let copies = changed
            .entries
            .iter()
            .flat_map(|(key, former)| former.iter().chain(view.entries.get(key)));
        for id in copies.map(|copy| &copy.marker.application) {
            if self
                .orders
                .items
                .get(id)
                .is_none_or(|it| !it.assignments.clusters.contains_key(&changed.cluster))
            {
                self.strays.suspect(id);
            }
            self.dirty.insert(id.clone());
        }
        let returned = view.is_fresh() && self.fresh.insert(changed.cluster.clone());
        if changed.former_header.is_none() && Instant::now() < self.grace_ends {
            self.grace_ends =
                (Instant::now() + GRACE).min(self.started + Status::FRESH_FOR.unsigned_abs());
        }
        if returned
            || changed
                .former_header
                .is_none_or(|former| former.kinds != view.header.kinds)
        {
            self.stirred.insert(changed.cluster);
        }
    }

    /// Notices the clusters that have fallen silent, and forgets those that were removed.
    fn age(&mut self) {
        if self.clusters.live {
            self.observations
                .clusters
                .retain(|name, view| self.clusters.items.contains_key(name) || view.is_fresh());
        }
        let silent = self
            .fresh
            .extract_if(.., |name| !self.observations.is_fresh(name));
        self.stirred.extend(silent);
        self.revisit();
        if self.orders.live {
            self.dirty
                .extend(self.strays.search(&self.observations, &self.orders.items));
        }
    }

    fn revisit(&mut self) {
        let clusters = std::mem::take(&mut self.stirred);
        let orders = self
            .orders
            .items
            .iter()
            .take_while(|_| !clusters.is_empty());
        let there = orders.filter(|(id, orders)| {
            !self.waiting.contains(id)
                && orders
                    .assignments
                    .clusters
                    .keys()
                    .any(|name| clusters.contains(name))
        });
        self.dirty.extend(there.map(|(id, _)| id.clone()));
    }

    fn evidence(&self, id: &AppId, cluster: &ClusterName) -> ClusterObservation<'_> {
        let health = self
            .clusters
            .items
            .get(cluster)
            .map(|cluster| &cluster.health);
        ClusterObservation {
            observed: self
                .observations
                .clusters
                .get(cluster)
                .map(|view| (&view.header, &view.entries)),
            is_fresh: self.observations.is_fresh(cluster),
            outcome: self
                .outcomes
                .clusters
                .get(cluster)
                .and_then(|view| view.entries.get(id))
                .map(Arc::as_ref),
            not_ready_reason: health
                .filter(|health| !health.ready)
                .map(|health| health.message.as_str()),
        }
    }

    fn copies(&self, query: &Query) -> Result<v1::ListCopiesResponse, ServiceError> {
        let id = &query.application;
        if !self.term.shards.has(id) || self.orders.cursor.is_none() || self.awaits_news(id) {
            return Err(changing_hands());
        }
        let orders = self
            .orders
            .items
            .get(id)
            .ok_or_else(|| ServiceError::NotFound(format!("the status of {id}")))?;
        Ok(query.answer(
            orders,
            |cluster| self.evidence(id, cluster),
            self.stored.get(id),
        ))
    }

    /// For a status that shows a recent change for the first time, or in another state.
    fn span(&self, status: &Status) -> Option<tracing::Span> {
        let (id, essence) = (&status.application, |it: &Status| {
            (it.generation, it.health.state)
        });
        let parent = self
            .orders
            .items
            .get(id)?
            .trace
            .parent_at(status.update_time)?;
        (self.stored.get(id).map(essence) != Some(essence(status)))
            .then(|| span!(Some(parent), "status", application = %id, state = ?status.health.state))
    }

    fn awaits_news(&self, id: &AppId) -> bool {
        let unheard = |name| {
            !self.observations.clusters.contains_key(name)
                || !self.outcomes.clusters.contains_key(name)
        };
        Instant::now() < self.grace_ends
            && self.stored.contains_key(id)
            && self
                .orders
                .items
                .get(id)
                .is_some_and(|orders| orders.assignments.clusters.keys().any(unheard))
    }

    /// Stores what has changed, and says whether that was everything.
    async fn flush(&mut self) -> Result<bool, ServiceError> {
        self.age();
        let (waiting, due): (Vec<_>, Vec<_>) = std::mem::take(&mut self.dirty)
            .into_iter()
            .partition(|id| self.awaits_news(id));
        self.waiting.extend(waiting);
        for (i, ids) in due.chunks(BATCH).enumerate() {
            self.term.report(due.len() - i * BATCH);
            let _timer = self.term.time();
            let (mut changed, mut gone) = (Vec::new(), Vec::new());
            for id in ids {
                let stored = self.stored.get(id);
                let now = Timestamp::now();
                if !self.orders.items.contains_key(id) || self.strays.found.contains_key(id) {
                    self.strays.suspect(id);
                }
                let status = match (self.orders.items.get(id), self.strays.found.get(id)) {
                    (Some(orders), strays) => {
                        let mut status =
                            roll_up(orders, |cluster| self.evidence(id, cluster), stored, now);
                        let why = "it holds objects of an assignment that the database does not know; apply with --adopt";
                        let unassigned = strays
                            .into_iter()
                            .flatten()
                            .find(|it| !orders.assignments.clusters.contains_key(it));
                        unassigned.inspect(|cluster| {
                            status
                                .health
                                .worsen(&Health::new(State::Degraded, why), cluster)
                        });
                        Some(status)
                    }
                    (None, Some(clusters)) => Some(Status::for_unknown_application(
                        id.clone(),
                        clusters.iter().cloned(),
                        now,
                    )),
                    (None, None) => None,
                };
                let mut status = match (self.planning_failures.items.get(id), status) {
                    (Some(failure), status) => failure.show_in(status),
                    (None, Some(status)) => status,
                    (None, None) => {
                        gone.extend(stored.map(|_| id.clone()));
                        continue;
                    }
                };
                // With no orders there was no roll-up to carry this on.
                if let Some(stored) = stored.filter(|stored| stored.uid == status.uid)
                    && !self.orders.items.contains_key(id)
                {
                    status.track_record.clone_from(&stored.track_record);
                }
                status.update_time = stored.map_or(now, |stored| stored.update_time);
                if stored != Some(&status) {
                    changed.push(Status {
                        update_time: now,
                        ..status
                    });
                }
            }
            self.store(changed, gone).await?;
        }
        self.term.report(self.waiting.len());
        Ok(self.waiting.is_empty())
    }

    async fn store(&mut self, changed: Vec<Status>, gone: Vec<AppId>) -> Result<(), ServiceError> {
        if changed.is_empty() && gone.is_empty() {
            return Ok(());
        }
        let _spans = Vec::from_iter(changed.iter().filter_map(|status| self.span(status)));
        let mut tx = self.term.store.begin().await?;
        tx.fence(
            &self.term.leases,
            changed
                .iter()
                .map(|status| &status.application)
                .chain(&gone)
                .map(Shard::from)
                .collect(),
        )
        .await?;
        tx.put_statuses(&changed).await?;
        if !gone.is_empty() {
            tx.delete_statuses(&gone).await?;
        }
        tx.commit().await?;
        gone.iter().for_each(|id| _ = self.stored.remove(id));
        // A copy has no spare room.
        self.stored.extend(
            changed
                .iter()
                .map(|status| (status.application.clone(), status.clone())),
        );
        Ok(())
    }

    async fn vouch(&mut self) -> Result<(), ServiceError> {
        let oldest = self
            .fresh
            .iter()
            .filter_map(|name| self.observations.clusters.get(name))
            .map(board::ClusterView::age)
            .max();
        let mut tx = self.term.store.begin().await?;
        tx.fence(&self.term.leases, self.term.shards).await?;
        tx.renew_freshness(self.term.shards, oldest.unwrap_or_default())
            .await?;
        Ok(tx.commit().await?)
    }
}
