//! Stores a batch's placements in one transaction, and notes what each application now waits for.
//!
//! A placement is the result of planning one application. It *claims* room, which is space for
//! pods, in its clusters, and each cluster's *ledger* is the stored, versioned list of the room
//! that is held there. The transaction is conditional on the versions of the ledgers that the batch
//! was planned with. A placement whose room another planner replica has claimed meanwhile is left
//! out and planned again shortly, and the rest are committed without it.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use skerry_model::{
    ClusterName, names::shard::Shard, plan::placement::Assignments, spec::policy::PolicySpec,
};
use skerry_placement::{awaits_progress, next_advance_time};
use skerry_runtime::Backoff;

use super::{
    Commit, NewDecision, Removal, Request, RequestError, Scheduler, batch::Batch,
    decide::PlanResult, machine::Activity, queue::Priority,
};
use crate::fleet_cache::Claim;

const MAX_CONFLICT_BACKOFF: Duration = Duration::from_millis(500);

impl PlanResult {
    pub(super) fn changes_placement(&self) -> bool {
        self.stored.placement.as_ref() != Some(&*self.next)
    }

    pub(super) fn is_new_decision(&self) -> bool {
        self.changes_placement() && self.next.decision.number > self.stored.last_decision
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
        let is_empty = commit.claims.is_empty()
            && commit.recovered.is_empty()
            && commit.placements.is_empty()
            && commit.deleted.is_empty();
        if is_empty {
            return self.on_stored(batch);
        }
        self.request(Request::Commit(commit));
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
            for claim in &result.claims {
                let cluster = &claim.cluster;
                let key = (cluster.clone(), id.clone());
                commit.claims.insert(key, claim.after.clone());
                if !commit.ledger_versions.contains_key(cluster)
                    && let Some(version) = self.cache.ledger_versions.get(cluster)
                {
                    commit.ledger_versions.insert(cluster.clone(), *version);
                }
            }
            if result.stored.has_failure {
                commit.recovered.push(id.clone());
            }
            if result.changes_placement() {
                self.add_placement(&mut commit, result);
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
        if result.completes_deletion() {
            commit.deleted.push(next.application.clone());
        } else {
            commit.placements.push(next.clone());
        }
    }

    pub(super) fn on_committed(
        &mut self,
        mut batch: Box<Batch>,
        outcome: Result<BTreeSet<ClusterName>, RequestError>,
    ) -> Activity {
        match outcome {
            Ok(conflicts) if conflicts.is_empty() => self.on_stored(batch),
            Ok(conflicts) => {
                self.drop_conflicting(&mut batch, conflicts);
                self.commit(batch)
            }
            Err(error) => {
                for result in std::mem::take(&mut batch.results) {
                    let id = result.stored.id();
                    self.cache.undo_claims(id, result.claims);
                    // The commit may have been stored despite the error. The next attempt would
                    // then not see what changed in this one, so it must place the application.
                    self.apps.entry(id.clone()).or_default().is_settled = false;
                }
                self.on_batch_failed(batch, error)
            }
        }
    }

    /// Takes out of the batch the results that relied on room in the `conflicts`, and schedules
    /// their applications to be planned again.
    fn drop_conflicting(&mut self, batch: &mut Batch, conflicts: BTreeSet<ClusterName>) {
        let results = std::mem::take(&mut batch.results);
        let claims = results.iter().map(|result| result.claims.as_slice());
        let invalid = invalidated(claims, conflicts);
        for (result, is_invalid) in results.into_iter().zip(invalid) {
            if !is_invalid {
                batch.results.push(result);
                continue;
            }
            let id = result.stored.id();
            self.cache.undo_claims(id, result.claims);
            // The delay has jitter, so that two replicas do not conflict again, and their next
            // batches are smaller.
            let app = self.apps.entry(id.clone()).or_default();
            let delay = app.backoff.next_delay(MAX_CONFLICT_BACKOFF, id, self.now);
            self.queue
                .set_timer(id.clone(), self.now.timestamp + delay, result.priority);
        }
    }

    fn on_stored(&mut self, mut batch: Box<Batch>) -> Activity {
        let results = std::mem::take(&mut batch.results);
        let claims = results.iter().flat_map(|result| &result.claims);
        self.cache
            .on_claims_stored(claims.map(|claim| &claim.cluster).collect());
        for result in results {
            self.report_stored(&result);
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
            app.missed_a_cluster = placed.missed_a_cluster;
            let mut workloads = next.decision.target.workloads.values();
            app.rebalances = workloads.any(|workload| !workload.offered.is_empty());
        }
        let no_policy = PolicySpec::default();
        let policy = result.stored.policy_spec().unwrap_or(&no_policy);
        app.set_clusters(next);
        app.awaits_progress = awaits_progress(&next.assignments, policy);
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

/// Says of each placement, in the order of planning, whether it must be planned again. It must if
/// it has a claim in one of the `conflicts`, the clusters whose ledgers another replica has
/// changed. It also must if it may have taken room that an earlier, invalid placement gave up.
fn invalidated<'a>(
    claims_by_placement: impl Iterator<Item = &'a [Claim]>,
    mut conflicts: BTreeSet<ClusterName>,
) -> Vec<bool> {
    let mut invalid = Vec::new();
    for claims in claims_by_placement {
        let is_invalid = claims
            .iter()
            .any(|claim| conflicts.contains(&claim.cluster));
        if is_invalid {
            for claim in claims {
                if claim.before.is_some() {
                    conflicts.insert(claim.cluster.clone());
                }
            }
        }
        invalid.push(is_invalid);
    }
    invalid
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adds(cluster: &str) -> Claim {
        Claim {
            cluster: cluster.parse().unwrap(),
            before: None,
            after: Some(Vec::new()),
        }
    }

    fn gives_up(cluster: &str) -> Claim {
        Claim {
            cluster: cluster.parse().unwrap(),
            before: Some(Vec::new()),
            after: None,
        }
    }

    fn after_conflict_in_a(results: &[Vec<Claim>]) -> Vec<bool> {
        invalidated(
            results.iter().map(Vec::as_slice),
            ["a".parse().unwrap()].into(),
        )
    }

    #[test]
    fn a_conflict_costs_only_the_placements_that_claimed_in_that_cluster() {
        let results = [vec![adds("a"), adds("b")], vec![adds("b")], vec![]];
        assert_eq!(after_conflict_in_a(&results), [true, false, false]);
    }

    #[test]
    fn room_that_a_dropped_placement_gave_up_is_not_spent() {
        let results = [
            vec![adds("b")],
            vec![adds("a"), gives_up("b")],
            vec![adds("b")],
            vec![adds("c")],
        ];
        assert_eq!(after_conflict_in_a(&results), [false, true, true, false]);
    }
}
