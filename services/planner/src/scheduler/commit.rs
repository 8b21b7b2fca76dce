//! Stores a batch's placements in one transaction, and notes what each application now waits for.
//!
//! A placement is the result of planning one application. It *claims* room, which is space for
//! pods, in its clusters, and each cluster's *ledger* is the stored, versioned list of the room
//! that is held there. A placement whose room another application has taken since it was estimated
//! is left out and planned again shortly, and the rest are committed without it.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use skerry_model::{
    AppId, inventory::InventoryKind, names::shard::Shard, plan::placement::Assignments,
    spec::policy::PolicySpec,
};
use skerry_placement::{Charge, awaits_progress, next_advance_time};
use skerry_runtime::Backoff;
use skerry_store::planner::reservations::Summaries;

use super::{
    Commit, CommitOutcome, Metric, NewDecision, Removal, Request, RequestError, Scheduler,
    app_state::ReserveCheck,
    batch::{Batch, MAX_BATCH_SIZE},
    decide::PlanResult,
    machine::Activity,
    queue::Priority,
};

const MAX_CONFLICT_BACKOFF: Duration = Duration::from_millis(500);

impl PlanResult {
    pub(super) fn changes_placement(&self) -> bool {
        self.stored.placement.as_ref() != Some(&*self.next)
    }

    pub(super) fn is_new_decision(&self) -> bool {
        self.changes_placement() && self.next.decision.number > self.stored.last_decision
    }

    /// What the application is to be charged against its namespace's quota, if that changes.
    fn new_charge(&self) -> Option<Charge> {
        let quota = self.stored.tenancy.quota.as_ref()?;
        let charge = if self.next.deleting {
            Charge::default()
        } else {
            self.placed.as_ref()?.charge.clone()?
        };
        (quota.own.as_ref() != Some(&charge.amounts)).then_some(charge)
    }

    /// The applications that must hear of the new placement, by `dependsOn`. Those that depend on
    /// this one follow where it is ready, and those that it depends on wait for it to leave.
    fn related_applications(&self) -> Vec<AppId> {
        let next = &self.next;
        let users = &self.stored.pending.users.applications;
        let dependencies = &next.assignments.dependencies;
        let Some(before) = &self.stored.placement else {
            return [users.as_slice(), dependencies].concat();
        };
        let mut related = Vec::new();
        if before.deleting != next.deleting
            || before.decision.target.clusters != next.decision.target.clusters
            || before.assignments.ready_for_users != next.assignments.ready_for_users
        {
            related.extend_from_slice(users);
        }
        let clusters_before = before.assignments.clusters.keys();
        if before.assignments.dependencies != *dependencies
            || clusters_before.ne(next.assignments.clusters.keys())
        {
            related.extend_from_slice(&before.assignments.dependencies);
            related.extend_from_slice(dependencies);
        }
        related
    }

    /// Whether the application is being deleted, and no cluster holds it any more.
    fn completes_deletion(&self) -> bool {
        self.next.deleting && self.next.assignments.clusters.is_empty()
    }
}

impl Scheduler {
    /// Asks for the batch's results to be stored, unless they change nothing.
    pub(super) fn commit(&mut self, batch: Box<Batch>) -> Activity {
        let commit = self.build_commit(&batch.results);
        let is_empty = commit.claims.by_cluster.is_empty()
            && commit.charges.0.is_empty()
            && commit.handled_preemptions.is_empty()
            && commit.recovered.is_empty()
            && commit.placements.is_empty()
            && commit.deleted.is_empty();
        if is_empty {
            return self.on_stored(batch, Summaries::new());
        }
        self.request(Request::Commit(Box::new(commit)));
        Activity::Planning(batch)
    }

    fn build_commit(&self, results: &[PlanResult]) -> Commit {
        let ids = results.iter().map(|result| result.stored.id());
        let mut commit = Commit {
            shards: ids.map(Shard::from).collect(),
            ..Commit::default()
        };
        for result in results {
            let id = result.stored.id();
            for (change, claim) in result.changes.iter().zip(&result.claims) {
                let in_cluster = commit.claims.by_cluster.entry(change.cluster.clone());
                in_cluster.or_default().push(claim.clone());
            }
            if let Some(charge) = result.new_charge() {
                commit.charges.0.push((id.clone(), charge));
            }
            if let Some(placed) = &result.placed {
                let handled = result.stored.pending.preemptions.keys();
                commit.handled_preemptions.extend(handled);
                for preemption in &placed.preemptions {
                    commit
                        .claims
                        .by_cluster
                        .entry(preemption.cluster.clone())
                        .or_default();
                    commit.claims.preemptions.push(preemption.clone());
                }
            }
            if result.stored.has_failure {
                commit.recovered.push(id.clone());
            }
            if result.changes_placement() {
                self.add_placement(&mut commit, result);
            }
        }
        if !commit.decisions.is_empty() {
            commit.cluster_names = self.cache.fleet.snapshots.keys().cloned().collect();
        }
        for cluster in commit.claims.by_cluster.keys() {
            let snapshot = self.cache.fleet.snapshots.get(cluster);
            if !snapshot.is_some_and(|snapshot| snapshot.has_synced(InventoryKind::ALWAYS.into())) {
                commit.claims.unwatched.insert(cluster.clone());
            }
        }
        commit
    }

    /// Adds a changed placement to the commit, with all that is stored beside it.
    fn add_placement(&self, commit: &mut Commit, result: &PlanResult) {
        let next = &result.next;
        let placed = result.placed.as_ref();
        if result.is_new_decision() {
            let explanation = placed.map(|placed| placed.explanation.clone());
            commit.decisions.push(NewDecision {
                placement: next.clone(),
                explanation: explanation.unwrap_or_default(),
            });
        }
        if let Some(placed) = placed
            && !placed.new_manifests.is_empty()
        {
            commit.manifests.push(placed.new_manifests.clone());
        }
        if let Some(before) = &result.stored.placement {
            for (cluster, object, serial) in before.assignments.finished_prunes(&next.assignments) {
                if self.cache.fleet.snapshots.contains_key(cluster) {
                    let removal = Removal {
                        cluster: cluster.clone(),
                        object: object.clone(),
                        application: next.application.clone(),
                    };
                    commit.removals.insert(removal, serial);
                }
            }
        }
        commit.woken.extend(result.related_applications());
        if result.completes_deletion() {
            commit.deleted.push(next.application.clone());
        } else {
            commit.placements.push(next.clone());
        }
    }

    pub(super) fn on_committed(
        &mut self,
        mut batch: Box<Batch>,
        outcome: Result<CommitOutcome, RequestError>,
    ) -> Activity {
        match outcome {
            Ok(CommitOutcome::Stored(ledgers)) => {
                if batch.results.len() >= self.batch_size {
                    let growth = (self.batch_size / 8).max(1);
                    self.batch_size = MAX_BATCH_SIZE.min(self.batch_size + growth);
                }
                self.on_stored(batch, ledgers)
            }
            Ok(CommitOutcome::Refused(refused)) => {
                // Either most of the batch wants the same room, or its claims were too many to be
                // checked in time.
                if refused.len() >= 2 && refused.len() > self.batch_size / 2 {
                    self.batch_size = (self.batch_size / 2).max(1);
                }
                self.drop_refused(&mut batch, &refused);
                self.commit(batch)
            }
            Err(error) => {
                self.discard_results(&mut batch);
                self.on_batch_failed(batch, error)
            }
        }
    }

    /// Takes back all the batch's results, since storing them has failed or will not be tried.
    pub(super) fn discard_results(&mut self, batch: &mut Batch) {
        for result in std::mem::take(&mut batch.results) {
            let id = result.stored.id();
            self.cache.undo_changes(id, result.changes);
            // A commit may have been stored despite an error. The next attempt would then not see
            // what changed in this one, so it must place the application.
            self.apps.entry(id.clone()).or_default().is_settled = false;
        }
    }

    /// Takes these applications' results out of the batch, and has them planned again shortly.
    fn drop_refused(&mut self, batch: &mut Batch, refused: &BTreeSet<AppId>) {
        let is_refused = |result: &mut PlanResult| refused.contains(result.stored.id());
        for result in batch.results.extract_if(.., is_refused) {
            let id = result.stored.id();
            self.record(Metric::ClaimRefused);
            self.cache.undo_changes(id, result.changes);
            // The delay has jitter, so that two replicas do not conflict again, and their next
            // batches are smaller.
            let app = self.apps.entry(id.clone()).or_default();
            let delay = app.backoff.next_delay(MAX_CONFLICT_BACKOFF, id, self.now);
            self.queue
                .set_timer(id.clone(), self.now.timestamp + delay, result.priority);
        }
    }

    fn on_stored(&mut self, mut batch: Box<Batch>, ledgers: Summaries) -> Activity {
        if !ledgers.is_empty() {
            self.cache.apply_ledgers(ledgers, self.now);
        }
        let results = std::mem::take(&mut batch.results);
        for result in results {
            self.report_stored(&result);
            for preemption in result.placed.iter().flat_map(|placed| &placed.preemptions) {
                self.record(Metric::Preempted(preemption.victim.taken.into()));
            }
            self.update_app_state(&result, batch.time);
        }
        self.on_batch_succeeded(batch)
    }

    /// Notes which events concern the application now that its placement is stored, and sets its
    /// timer. `time` is the moment as of which it was planned.
    fn update_app_state(&mut self, result: &PlanResult, time: Timestamp) {
        let next = &*result.next;
        let id = &next.application;
        let app = self.apps.entry(id.clone()).or_default();
        if let Some(placed) = &result.placed {
            app.is_settled = true;
            app.has_waited = false;
            app.decision_expires = placed.expires;
            app.lacks_room = placed.lacks_room;
            app.missed_clusters.clone_from(&placed.missed_clusters);
            app.is_over_quota = placed.is_limited;
            app.lacked_approval = result.stored.tenancy.lacks_approval;
            app.priority = result.stored.priority();
            app.depended_on
                .clone_from(&result.stored.pending.dependencies);
            let reserves = &next.decision.target.reserves;
            app.reserve = (!reserves.is_empty()).then(|| ReserveCheck {
                time,
                is_held: reserves.iter().all(|reserve| reserve.is_held),
            });
            let mut workloads = next.decision.target.workloads.values();
            app.rebalances = workloads.any(|workload| !workload.offered.is_empty());
        }
        let no_policy = PolicySpec::default();
        let policy = result.stored.policy_spec().unwrap_or(&no_policy);
        app.set_clusters(next);
        app.awaits_progress = awaits_progress(&next.assignments, policy)
            || !result.stored.pending.users.applications.is_empty();
        app.has_disruption_budget = !next.assignments.budgets.is_empty();
        app.has_advanced = true;
        app.is_suspect = false;
        app.has_failed = false;
        app.backoff = Backoff::default();

        // A Job that has ended no longer keeps the application in a cluster, nor from failing over.
        if let Some(before) = &result.stored.placement
            && ended_jobs(&before.assignments) < ended_jobs(&next.assignments)
        {
            app.is_settled = false;
            self.queue.push(id.clone(), Priority::Progress);
        }
        // The end of a rollout frees the quota that the earlier revision's larger pods took.
        if result.stored.tenancy.runs_earlier_revision
            && next.assignments.released == result.stored.revision.number
            && !next.decision.target.admitted_pods.is_empty()
        {
            app.is_settled = false;
            self.queue.push(id.clone(), Priority::Progress);
        }
        // An autoscaler's count is not followed during a move, and may not change again after it.
        if result.changes_placement() && !result.stored.application.autoscaled.is_empty() {
            self.queue.push(id.clone(), Priority::Progress);
        }
        let next_advance = next_advance_time(&next.assignments, time);
        let decision_expires = app.decision_expires.filter(|expires| *expires >= time);
        match next_advance.into_iter().chain(decision_expires).min() {
            Some(earliest) => self.queue.set_timer(id.clone(), earliest, Priority::Timer),
            None => self.queue.clear_timer(id),
        }
    }
}

fn ended_jobs(assignments: &Assignments) -> usize {
    let runs = assignments.jobs.iter();
    runs.filter(|run| run.state.has_ended() && !run.superseded)
        .count()
}
