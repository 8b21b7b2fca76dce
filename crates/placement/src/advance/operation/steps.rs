//! Takes one cluster's operation on, for as many steps as are done.

use jiff::SignedDuration;
use skerry_model::{
    operation::{Operation, OperationAction, OperationStep},
    status::{PendingRemovals, Progress, State},
};

use super::{Cluster, Operations, Work, fleet};

/// How long a cluster that is out of sight or paused keeps its turn. It is as long as Helm waits for a hook.
const TURN_PATIENCE: SignedDuration = SignedDuration::from_mins(5);
/// A status may be stale just after an apply, so, as in Argo CD, health is not believed for this long.
const SETTLING: SignedDuration = SignedDuration::from_secs(2);

/// What a look at the first step found.
pub(super) enum Verdict {
    Done,
    /// With what it waits for.
    Waiting(String),
    /// The steps have been changed, so the first must be looked at again.
    Replaced,
}

impl<'a> Operations<'a> {
    pub(super) fn proceed(&mut self, cluster: &mut Cluster<'_>) {
        // A failure that is found in this very step is not what a request was about.
        let had_failed = cluster
            .before
            .operation
            .as_ref()
            .is_some_and(|operation| operation.failed);
        // Nor was one at a revision that this cluster only keeps until its stage comes.
        let is_current = self.situation.target.is_none()
            || cluster.operation.revision == fleet::goal(self.revisions);
        if self.situation.requests.retry && had_failed && is_current && cluster.operation.failed {
            self.try_again(cluster);
        }
        self.review_turn(cluster);
        while !cluster.is_leaving {
            let Some(step) = cluster.operation.steps.first().cloned() else {
                break;
            };
            match self.take(cluster, step) {
                Verdict::Done => _ = cluster.operation.steps.remove(0),
                Verdict::Replaced => {}
                Verdict::Waiting(message) => {
                    // A failed operation goes on saying why, while it cleans up.
                    if !cluster.operation.failed {
                        cluster.operation.message = message;
                    }
                    if !self.starts_failure_hooks(cluster) {
                        break;
                    }
                }
            }
        }
        if cluster.operation.ends_fleet_operation && cluster.operation.steps.is_empty() {
            self.fleet.after = None;
        }
    }

    /// The cluster's report, if it is about the work that the operation now asks for.
    pub(super) fn report(&self, cluster: &Cluster<'_>) -> Option<&'a Progress> {
        let is_same_work = cluster.before.hook_revision() == Some(cluster.operation.revision)
            && Work::of(cluster.before.operation.as_deref()) == Work::of(Some(&cluster.operation));
        if is_same_work {
            self.situation.progress(cluster.name)
        } else {
            None
        }
    }

    /// Whether the cluster would act on an assignment now.
    pub(super) fn is_responsive(&self, cluster: &Cluster<'_>) -> bool {
        !cluster.is_paused
            && self
                .situation
                .progress
                .get(cluster.name)
                .is_some_and(|progress| progress.seen)
    }

    fn take(&mut self, cluster: &mut Cluster<'_>, step: OperationStep) -> Verdict {
        let done_if = |is_done: bool, otherwise: String| {
            if is_done {
                Verdict::Done
            } else {
                Verdict::Waiting(otherwise)
            }
        };
        match step {
            OperationStep::AwaitTurn => self.await_turn(cluster),
            OperationStep::Hooks(step) => self.run_hooks(cluster, step),
            OperationStep::Cleanup(_) => {
                // After a failure some other object may be refused for good, and must not hold up the rest.
                let report = self.report(cluster);
                done_if(
                    report.is_some_and(|it| it.is_applied() || it.refused),
                    "deleting its finished hooks".into(),
                )
            }
            OperationStep::Wave(wave) => {
                self.end_pre_hooks(cluster);
                if let Some(revision) = self.revisions.revision(cluster.operation.revision) {
                    for entry in revision
                        .regular_objects()
                        .filter(|entry| entry.wave <= wave)
                    {
                        cluster.operation.held.remove(&entry.object.key);
                    }
                }
                done_if(
                    self.report(cluster).is_some_and(Progress::is_applied),
                    format!("applying sync wave {wave}"),
                )
            }
            OperationStep::Apply => {
                self.end_pre_hooks(cluster);
                cluster.operation.held.clear();
                cluster.operation.prunes = true;
                // What pods still need is not waited for, since those pods may be waiting for a post- hook.
                let is_done = |it: &Progress| {
                    it.executed || it.removals_pending == Some(PendingRemovals::InUse)
                };
                done_if(
                    self.report(cluster).is_some_and(is_done),
                    "being applied".into(),
                )
            }
            OperationStep::AwaitHealth(settled) => {
                let now = self.situation.now;
                let settled = settled.unwrap_or(now + SETTLING);
                cluster.operation.steps[0] = OperationStep::AwaitHealth(Some(settled));
                let is_healthy = self
                    .report(cluster)
                    .is_some_and(|report| report.wave_healthy);
                done_if(
                    is_healthy && settled <= now,
                    "waiting for what is applied so far to be healthy".into(),
                )
            }
            OperationStep::Withdraw => {
                cluster.operation.held.clear();
                cluster.operation.prunes = true;
                done_if(
                    self.report(cluster).is_some_and(|report| report.executed),
                    "removing its objects".into(),
                )
            }
            OperationStep::Halt => Verdict::Waiting(String::new()),
        }
    }

    fn await_turn(&self, cluster: &mut Cluster<'_>) -> Verdict {
        // A failure at one revision does not hold up the revision that may mend it.
        let is_in_the_way = |other: &Operation| {
            other.has_turn && (!other.failed || other.revision == cluster.operation.revision)
        };
        if !cluster.operation.has_turn
            && let Some(holder) = self
                .clusters
                .values()
                .find(|other| is_in_the_way(&other.operation))
        {
            return Verdict::Waiting(format!(
                "waiting for the hooks in {} to succeed",
                holder.name
            ));
        }
        if !self.is_responsive(cluster) {
            return Verdict::Waiting("waiting to run its hooks".into());
        }
        cluster.operation.has_turn = true;
        Verdict::Done
    }

    /// Takes the turn from a cluster that would otherwise hold up the fleet for good.
    fn review_turn(&self, cluster: &mut Cluster<'_>) {
        if !cluster.operation.has_turn {
            return;
        }
        if !cluster.is_leaving && self.is_responsive(cluster) {
            cluster.operation.turn_end = None;
            return;
        }
        let now = self.situation.now;
        let operation = &mut cluster.operation;
        if cluster.is_leaving || *operation.turn_end.get_or_insert(now + TURN_PATIENCE) <= now {
            operation.has_turn = false;
            operation.turn_end = None;
            let halt = operation
                .steps
                .iter()
                .position(|step| *step == OperationStep::Halt);
            operation
                .steps
                .insert(halt.map_or(0, |halt| halt + 1), OperationStep::AwaitTurn);
        }
    }

    fn end_pre_hooks(&mut self, cluster: &mut Cluster<'_>) {
        cluster.operation.has_turn = false;
        cluster.operation.turn_end = None;
        cluster.operation.owes_pre_install = false;
        if self.fleet.revision == cluster.operation.revision {
            self.fleet.before = None;
        }
    }

    /// Puts the SyncFail hooks first if the member has refused an object, or one has failed.
    fn starts_failure_hooks(&self, cluster: &mut Cluster<'_>) -> bool {
        let trouble = self
            .report(cluster)
            .and_then(|report| report.worst_health.as_ref());
        let has_failed = trouble.is_some_and(|trouble| trouble.state == State::Failed);
        let operation = &mut cluster.operation;
        if !has_failed
            || operation.failed
            || operation.on_failure.is_empty()
            || operation.action == OperationAction::Test
        {
            return false;
        }
        let hooks = std::mem::take(&mut operation.on_failure);
        operation.steps.splice(..0, hooks);
        true
    }
}
