//! Advances one cluster's operation past every step that is done.
//!
//! Only one cluster at a time runs its pre-install or pre-upgrade hooks. That cluster is said to
//! have the *turn*.
//!
//! An *operation* is the list of steps that takes one member cluster through the hooks and sync
//! waves of an install, upgrade, rollback, test or deletion. Its `held` objects are those that do
//! not get the new revision until their step comes.

use jiff::SignedDuration;
use skerry_model::{
    observed::status::{PendingRemovals, Progress, State},
    plan::operation::{Operation, OperationAction, OperationStep},
};

use super::{ClusterOperation, OperationRunner, ReconcilerWork, fleet};

/// How long a cluster that is paused or cannot be observed keeps its turn. It is as long as Helm
/// waits for a hook.
const UNRESPONSIVE_TURN_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

/// How long after an apply an object's health is not believed, because its status may be stale.
/// Argo CD waits between sync waves for the same reason.
const HEALTH_CHECK_DELAY: SignedDuration = SignedDuration::from_secs(2);

/// The result of evaluating the first step of an operation.
pub(super) enum StepResult {
    /// The step has finished, and can be removed.
    Done,
    /// The step has not finished. The message says what it waits for.
    Waiting(String),
    /// The list of steps has been changed, so its first step must be evaluated again.
    StepsChanged,
}

impl StepResult {
    fn done_or_waiting(is_done: bool, message: impl Into<String>) -> Self {
        if is_done {
            Self::Done
        } else {
            Self::Waiting(message.into())
        }
    }
}

impl<'a> OperationRunner<'a> {
    pub(super) fn advance_cluster(&mut self, cluster: &mut ClusterOperation<'_>) {
        if self.should_retry(cluster) {
            self.retry(cluster);
        }
        self.expire_turn(cluster);
        while !cluster.is_leaving {
            let Some(step) = cluster.operation.steps.first().cloned() else {
                break;
            };
            match self.evaluate(cluster, step) {
                StepResult::Done => {
                    cluster.operation.steps.remove(0);
                }
                StepResult::StepsChanged => {}
                StepResult::Waiting(message) => {
                    // While a failed operation cleans up, its message goes on saying why it failed.
                    if !cluster.operation.failed {
                        cluster.operation.message = message;
                    }
                    if !self.should_run_failure_hooks(cluster) {
                        break;
                    }
                    let failure_hooks = std::mem::take(&mut cluster.operation.on_failure);
                    cluster.operation.steps.splice(..0, failure_hooks);
                }
            }
        }
        if cluster.operation.ends_fleet_operation && cluster.operation.steps.is_empty() {
            self.fleet.after = None;
        }
    }

    /// Returns the cluster's report, if it is about the work that the operation asks for now.
    pub(super) fn progress_of_step(&self, cluster: &ClusterOperation<'_>) -> Option<&'a Progress> {
        let is_same_work = cluster.previous.hook_revision() == Some(cluster.operation.revision)
            && ReconcilerWork::of(cluster.previous.operation.as_deref())
                == ReconcilerWork::of(Some(&cluster.operation));
        if is_same_work {
            self.input.current_progress(cluster.name)
        } else {
            None
        }
    }

    /// Says whether the cluster would act on an assignment now.
    pub(super) fn is_responsive(&self, cluster: &ClusterOperation<'_>) -> bool {
        let progress = self.input.progress.get(cluster.name);
        !cluster.is_paused && progress.is_some_and(|progress| progress.seen)
    }

    /// Says whether the user's request to retry applies to this cluster's operation. It does not
    /// apply to a failure that is only found in this step, nor to one at a revision that the
    /// cluster merely keeps until its rollout stage comes.
    fn should_retry(&self, cluster: &ClusterOperation<'_>) -> bool {
        let previous_operation = cluster.previous.operation.as_ref();
        let had_failed = previous_operation.is_some_and(|operation| operation.failed);
        let is_at_goal = self.input.target.is_none()
            || cluster.operation.revision == fleet::goal_revision(self.revisions);
        self.input.requests.retry && had_failed && is_at_goal && cluster.operation.failed
    }

    /// Evaluates `step`, the operation's first step. It updates the operation so that the cluster
    /// is told to do the step's work, and checks whether the cluster has reported that work as
    /// done.
    fn evaluate(&mut self, cluster: &mut ClusterOperation<'_>, step: OperationStep) -> StepResult {
        match step {
            OperationStep::AwaitTurn => self.await_turn(cluster),
            OperationStep::Hooks(step) => self.run_hooks(cluster, step),
            OperationStep::Cleanup(_) => {
                // After a failure the member may refuse some other object for good. That must not
                // hold up the remaining steps.
                let progress = self.progress_of_step(cluster);
                let is_done =
                    progress.is_some_and(|progress| progress.is_applied() || progress.refused);
                StepResult::done_or_waiting(is_done, "deleting its finished hooks")
            }
            OperationStep::Wave(wave) => {
                self.finish_pre_hooks(cluster);
                if let Some(revision) = self.revisions.revision(cluster.operation.revision) {
                    for entry in revision
                        .regular_objects()
                        .filter(|entry| entry.wave <= wave)
                    {
                        cluster.operation.held.remove(&entry.object.key);
                    }
                }
                let is_done = self
                    .progress_of_step(cluster)
                    .is_some_and(Progress::is_applied);
                StepResult::done_or_waiting(is_done, format!("applying sync wave {wave}"))
            }
            OperationStep::Apply => {
                self.finish_pre_hooks(cluster);
                cluster.operation.held.clear();
                cluster.operation.prunes = true;
                // The step does not wait for the removal of objects that pods still use, because
                // those pods may be waiting for a post- hook.
                let is_done = self.progress_of_step(cluster).is_some_and(|progress| {
                    progress.executed || progress.removals_pending == Some(PendingRemovals::InUse)
                });
                StepResult::done_or_waiting(is_done, "being applied")
            }
            OperationStep::AwaitHealth(not_before) => {
                let now = self.input.now;
                let not_before = not_before.unwrap_or(now + HEALTH_CHECK_DELAY);
                cluster.operation.steps[0] = OperationStep::AwaitHealth(Some(not_before));
                let progress = self.progress_of_step(cluster);
                let is_done =
                    not_before <= now && progress.is_some_and(|progress| progress.wave_healthy);
                StepResult::done_or_waiting(
                    is_done,
                    "waiting for what is applied so far to be healthy",
                )
            }
            OperationStep::Withdraw => {
                cluster.operation.held.clear();
                cluster.operation.prunes = true;
                let progress = self.progress_of_step(cluster);
                let is_done = progress.is_some_and(|progress| progress.executed);
                StepResult::done_or_waiting(is_done, "removing its objects")
            }
            OperationStep::Halt => StepResult::Waiting(String::new()),
        }
    }

    /// Gives the cluster the turn if it is responsive and no other cluster has the turn.
    fn await_turn(&self, cluster: &mut ClusterOperation<'_>) -> StepResult {
        // A cluster that has failed keeps the turn, but does not block a different revision, which
        // may be the fix.
        let blocks = |other: &Operation| {
            other.has_turn && (!other.failed || other.revision == cluster.operation.revision)
        };
        if !cluster.operation.has_turn
            && let Some(holder) = self
                .clusters
                .values()
                .find(|other| blocks(&other.operation))
        {
            return StepResult::Waiting(format!(
                "waiting for the hooks in {} to succeed",
                holder.name
            ));
        }
        if !self.is_responsive(cluster) {
            return StepResult::Waiting("waiting to run its hooks".into());
        }
        cluster.operation.has_turn = true;
        StepResult::Done
    }

    /// Takes the turn from a cluster that is leaving or has been unresponsive for too long, since
    /// it would otherwise block the other clusters for good.
    fn expire_turn(&self, cluster: &mut ClusterOperation<'_>) {
        if !cluster.operation.has_turn {
            return;
        }
        if !cluster.is_leaving {
            if self.is_responsive(cluster) {
                cluster.operation.turn_end = None;
                return;
            }
            let now = self.input.now;
            let turn_end = *cluster
                .operation
                .turn_end
                .get_or_insert(now + UNRESPONSIVE_TURN_TIMEOUT);
            if turn_end > now {
                return;
            }
        }
        let operation = &mut cluster.operation;
        operation.has_turn = false;
        operation.turn_end = None;
        // The cluster must get the turn again before it goes on, or before a failure is retried.
        let halt = operation
            .steps
            .iter()
            .position(|step| *step == OperationStep::Halt);
        let index = halt.map_or(0, |halt| halt + 1);
        operation.steps.insert(index, OperationStep::AwaitTurn);
    }

    /// Records that the cluster is past its pre- hooks and the fleet's, and gives up its turn.
    fn finish_pre_hooks(&mut self, cluster: &mut ClusterOperation<'_>) {
        cluster.operation.has_turn = false;
        cluster.operation.turn_end = None;
        cluster.operation.owes_pre_install = false;
        if self.fleet.revision == cluster.operation.revision {
            self.fleet.before = None;
        }
    }

    /// Says whether the SyncFail hooks are due because an object has failed or been refused.
    fn should_run_failure_hooks(&self, cluster: &ClusterOperation<'_>) -> bool {
        let progress = self.progress_of_step(cluster);
        let worst_health = progress.and_then(|progress| progress.worst_health.as_ref());
        let operation = &cluster.operation;
        worst_health.is_some_and(|health| health.state == State::Failed)
            && !operation.failed
            && !operation.on_failure.is_empty()
            && operation.action != OperationAction::Test
    }
}
