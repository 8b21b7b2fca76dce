//! Stores a batch's steps in one transaction, and notes what each application now waits for.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use skerry_model::{
    ClusterName,
    assignment::{Assignments, Placement},
    explanation::Explanation,
    policy::PolicySpec,
    shard::Shard,
};
use skerry_placement::{awaits_progress, next_advance_time};
use skerry_runtime::{ServiceError, follow::Backoff};
use skerry_store::{Tx, removals::Removals, reservations::Claims};

use super::{Scheduler, decide::PlannedStep, fleet_cache::Claim, queue::Priority};

const LONGEST_CONFLICT_BACKOFF: Duration = Duration::from_millis(500);

impl PlannedStep<'_> {
    fn changes_placement(&self) -> bool {
        self.case.placement.as_ref() != Some(&self.next)
    }

    fn is_new_decision(&self) -> bool {
        self.changes_placement() && self.next.decision.number > self.case.last_decision
    }

    fn ends_the_application(&self) -> bool {
        self.next.deleting && self.next.assignments.clusters.is_empty()
    }
}

fn ended_jobs(assignments: &Assignments) -> usize {
    assignments
        .jobs
        .iter()
        .filter(|run| run.state.has_ended() && !run.superseded)
        .count()
}

/// Says of each step, in the order of planning, whether it must be planned again since another replica has claimed
/// room in the `conflicts`. So must a later step that may have taken the room that such a step gave up.
fn invalidated<'a>(
    steps: impl Iterator<Item = &'a [Claim]>,
    mut conflicts: BTreeSet<ClusterName>,
) -> Vec<bool> {
    let mut verdicts = Vec::new();
    for claims in steps {
        let is_invalid = claims
            .iter()
            .any(|claim| conflicts.contains(&claim.cluster));
        if is_invalid {
            conflicts.extend(
                claims
                    .iter()
                    .filter(|claim| claim.before.is_some())
                    .map(|claim| claim.cluster.clone()),
            );
        }
        verdicts.push(is_invalid);
    }
    verdicts
}

impl Scheduler {
    /// A step whose room another replica has claimed meanwhile is left out, and planned again shortly.
    pub(super) async fn commit(
        &mut self,
        mut steps: Vec<PlannedStep<'_>>,
    ) -> Result<(), ServiceError> {
        loop {
            match self.store_steps(&steps).await {
                Ok(conflicts) if conflicts.is_empty() => break,
                Ok(conflicts) => steps = self.without_conflicts(steps, conflicts),
                Err(fault) => {
                    for step in steps {
                        self.cache.undo_claims(&step.next.application, step.claims);
                        // It may have been stored all the same, and what `remember` would have noticed is then past.
                        self.apps
                            .entry(step.next.application)
                            .or_default()
                            .is_settled = false;
                    }
                    return Err(fault);
                }
            }
        }
        self.cache.on_claims_stored(
            steps
                .iter()
                .flat_map(|step| &step.claims)
                .map(|claim| &claim.cluster)
                .collect(),
        );
        for step in steps {
            self.report(&step);
            self.remember(step);
        }
        Ok(())
    }

    fn without_conflicts<'a>(
        &mut self,
        steps: Vec<PlannedStep<'a>>,
        conflicts: BTreeSet<ClusterName>,
    ) -> Vec<PlannedStep<'a>> {
        let verdicts = invalidated(steps.iter().map(|step| step.claims.as_slice()), conflicts);
        let mut kept = Vec::new();
        for (step, is_invalid) in steps.into_iter().zip(verdicts) {
            if !is_invalid {
                kept.push(step);
                continue;
            }
            let id = step.next.application;
            self.cache.undo_claims(&id, step.claims);
            // The pause has jitter, so two replicas do not meet again, and their next batches are smaller.
            let pause = self
                .apps
                .entry(id.clone())
                .or_default()
                .backoff
                .pause_for(LONGEST_CONFLICT_BACKOFF);
            self.queue
                .set_timer(id, Timestamp::now() + pause, step.priority);
        }
        kept
    }

    /// Returns the clusters in which another replica has claimed room meanwhile. If there are any, nothing is stored.
    async fn store_steps(
        &mut self,
        steps: &[PlannedStep<'_>],
    ) -> Result<BTreeSet<ClusterName>, ServiceError> {
        let mut claims = Claims::new();
        let mut recovered = Vec::new();
        let mut changed = Vec::new();
        for step in steps {
            let id = &step.next.application;
            for claim in &step.claims {
                claims.insert((claim.cluster.clone(), id.clone()), claim.after.clone());
            }
            if step.case.has_failure {
                recovered.push(id);
            }
            if step.changes_placement() {
                changed.push(step);
            }
        }
        if changed.is_empty() && claims.is_empty() && recovered.is_empty() {
            return Ok(BTreeSet::new());
        }

        let mut tx = self.planner.store.begin().await?;
        tx.fence(
            &self.term.leases,
            steps
                .iter()
                .map(|step| Shard::from(&step.next.application))
                .collect(),
        )
        .await?;
        if !claims.is_empty() {
            let conflicts = tx.claim(&claims, &self.cache.versions).await?;
            if !conflicts.is_empty() {
                return Ok(conflicts);
            }
        }
        if !recovered.is_empty() {
            tx.delete_planning_failures(&recovered).await?;
        }
        self.store_placements(&mut tx, &changed).await?;
        tx.commit().await?;
        Ok(BTreeSet::new())
    }

    async fn store_placements(
        &mut self,
        tx: &mut Tx,
        steps: &[&PlannedStep<'_>],
    ) -> Result<(), ServiceError> {
        let no_explanation = Explanation::default();
        let mut decisions: Vec<(&Placement, &Explanation)> = Vec::new();
        let mut removals = Removals::new();
        let mut placements = Vec::new();
        let mut ended = Vec::new();
        for step in steps {
            let next = &step.next;
            if step.is_new_decision() {
                decisions.push((
                    next,
                    step.decided
                        .as_ref()
                        .map_or(&no_explanation, |decided| &decided.explanation),
                ));
            }
            if let Some(decided) = step
                .decided
                .as_ref()
                .filter(|decided| !decided.variants.is_empty())
            {
                tx.put_manifests(&self.planner.vault, &decided.variants)
                    .await?;
            }
            if let Some(before) = &step.case.placement {
                for (cluster, key, serial) in before.assignments.finished_prunes(&next.assignments)
                {
                    if self.cache.fleet.snapshots.contains_key(cluster) {
                        removals.insert((cluster, key, &next.application), serial);
                    }
                }
            }
            if step.ends_the_application() {
                ended.push(&next.application);
            } else {
                placements.push(next);
            }
        }
        if !decisions.is_empty() {
            tx.add_decisions(&decisions).await?;
        }
        if !placements.is_empty() {
            tx.put_placements(&placements).await?;
        }
        if !removals.is_empty() {
            tx.add_removals(&removals).await?;
        }
        if !ended.is_empty() {
            tx.forget_applications(&ended).await?;
        }
        Ok(())
    }

    /// Logs and counts what a stored step did.
    fn report(&self, step: &PlannedStep<'_>) {
        let Placement {
            application,
            decision,
            ..
        } = &step.next;
        if step.changes_placement() {
            self.record_ended_hooks(step.case.placement.as_ref(), &step.next);
        }
        if step.is_new_decision() {
            self.planner
                .decisions
                .with_label_values(&[format!("{:?}", decision.cause.kind)])
                .inc();
            let _entered = step.span.enter();
            tracing::info!(%application, decision = %decision.number, cause = decision.cause.message, "decided");
        }
        if step.case.has_failure {
            tracing::info!(%application, "the application can be planned again");
        }
    }

    fn remember(&mut self, step: PlannedStep<'_>) {
        let PlannedStep {
            case,
            next,
            decided,
            time,
            ..
        } = step;
        let id = &next.application;
        let app = self.apps.entry(id.clone()).or_default();
        if let Some(decided) = decided {
            app.is_settled = true;
            app.has_waited = false;
            app.decision_expires = decided.expires;
            app.lacks_room = decided.lacks_room;
            app.missed_a_cluster = decided.missed_a_cluster;
            app.rebalances = next
                .decision
                .target
                .workloads
                .values()
                .any(|share| !share.offered.is_empty());
        }
        let no_policy = PolicySpec::default();
        let policy = case
            .policy
            .as_ref()
            .map_or(&no_policy, |policy| &policy.spec);
        app.set_clusters(&next);
        app.awaits_progress = awaits_progress(&next.assignments, policy);
        app.has_disruption_budget = !next.assignments.budgets.is_empty();
        app.was_stepped = true;
        app.is_suspect = false;
        app.has_failed = false;
        app.backoff = Backoff::default();

        // A Job that has ended no longer keeps the application in a cluster, nor from failing over.
        if case
            .placement
            .as_ref()
            .is_some_and(|before| ended_jobs(&before.assignments) < ended_jobs(&next.assignments))
        {
            app.is_settled = false;
            self.queue.push(id.clone(), Priority::Progress);
        }
        let decision_expires = app.decision_expires.filter(|expires| *expires >= time);
        match next_advance_time(&next.assignments, time)
            .into_iter()
            .chain(decision_expires)
            .min()
        {
            Some(wake) => self.queue.set_timer(id.clone(), wake, Priority::Timer),
            None => self.queue.clear_timer(id),
        }
    }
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

    fn after_conflict_in_a(steps: &[Vec<Claim>]) -> Vec<bool> {
        invalidated(
            steps.iter().map(Vec::as_slice),
            ["a".parse().unwrap()].into(),
        )
    }

    #[test]
    fn a_conflict_costs_only_the_steps_that_claimed_in_that_cluster() {
        let steps = [vec![adds("a"), adds("b")], vec![adds("b")], vec![]];
        assert_eq!(after_conflict_in_a(&steps), [true, false, false]);
    }

    #[test]
    fn room_that_a_dropped_step_gave_up_is_not_spent() {
        let steps = [
            vec![adds("b")],
            vec![adds("a"), gives_up("b")],
            vec![adds("b")],
            vec![adds("c")],
        ];
        assert_eq!(after_conflict_in_a(&steps), [false, true, true, false]);
    }
}
