//! Works out the parts of one cluster's status that no single object shows: whether the cluster can
//! be seen, how the reconciler fared, and how far an operation with hooks or sync waves has come.
//!
//! A `Member` is one application in one member cluster. Its assignment is what the cluster must
//! hold now, and the serial is that assignment's number. The reconciler is the service that writes
//! the assignment to the cluster. An operation, such as an install or an upgrade, takes the cluster
//! through hooks and sync waves step by step. The planner reads the status's `Progress` to decide
//! when the next step may start.

use skerry_model::{
    ObjectKey,
    observed::{
        status::{ClusterStatus, Health, Progress, Replicas, State},
        sync_result::ProblemKind,
    },
    plan::{
        operation::{Operation, OperationAction},
        rollout::RolloutPhase,
    },
};

use super::{Member, problem_health};
use crate::{status::interpreter::Interpreter, table};

impl Member<'_> {
    /// The cluster's status before any of its objects is inspected. Inspecting them can only make
    /// it worse.
    pub fn initial_status(&self) -> ClusterStatus {
        let mut health = Health::READY;
        let mut last_seen = None;
        if !self.is_visible {
            last_seen = self
                .observation
                .observed
                .map(|(watch_sync, _)| watch_sync.time);
            let mut message = match last_seen {
                Some(time) => format!("last seen {time:.0}"),
                None => "not seen".to_owned(),
            };
            if let Some(reason) = self.observation.not_ready_reason {
                message = format!("{message}: {reason}");
            }
            health = Health::new(State::Unknown, message);
        }

        let assignment = self.assignment;
        let sync_result = self.observation.outcome;
        let action = assignment
            .operation
            .as_ref()
            .map(|operation| operation.action);
        let is_refused = self
            .problems()
            .iter()
            .any(|problem| problem.kind >= ProblemKind::Blocked);
        let progress = Progress {
            serial: assignment.serial,
            executed: self.is_executed,
            removals_pending: self.removals_pending,
            refused: is_refused && !assignment.sync_options.paused,
            healthy: self.is_applied() && matches!(action, None | Some(OperationAction::Test)),
            wave_healthy: self.is_applied() && action.is_some(),
            runs: sync_result
                .map(|result| result.runs.clone())
                .unwrap_or_default(),
            seen: self.is_visible,
            unknown_serial: sync_result.and_then(|result| result.unknown_serial),
            ..Progress::default()
        };
        ClusterStatus {
            health,
            revision: assignment.revision,
            replicas: Replicas::default(),
            last_seen,
            paused: self.is_paused,
            operation: action,
            progress,
        }
    }

    /// Completes the cluster's status once its objects have been inspected. `first_progressing` is
    /// the first of them that is not held back for a later wave, and is still progressing.
    pub fn complete_status(
        &self,
        cluster: &mut ClusterStatus,
        first_progressing: Option<&ObjectKey>,
    ) {
        for problem in self.problems() {
            cluster
                .health
                .worsen(&problem_health(problem), problem.object.label());
        }
        // Running an application's tests says nothing about its own health.
        if let Some(operation) = &self.assignment.operation
            && operation.action != OperationAction::Test
        {
            let state = if operation.failed {
                State::Failed
            } else {
                State::Progressing
            };
            if cluster.health.state <= state {
                cluster.health =
                    Health::new(state, self.operation_message(operation, first_progressing));
            }
            self.inspect_hooks(operation, cluster);
        }

        if cluster.health.state >= State::Degraded {
            cluster.progress.worst_health = Some(cluster.health.clone());
        }
        // This comes after `worst_health`, since it says nothing against the revision.
        if cluster.health.state < State::Progressing && self.is_move_blocked() {
            let message = "its replicas stay, since their replacements fit nowhere";
            cluster.health = Health::new(State::Degraded, message);
        }
        if cluster.health.state < State::Progressing
            && let Some(reason) = self.unfinished_reason()
        {
            cluster.health = Health::new(State::Progressing, reason);
        }
    }

    /// Whether the cluster keeps replicas of a workload beyond its target, while others are unplaced.
    fn is_move_blocked(&self) -> bool {
        let assignment = self.assignment;
        assignment.withdrawal.is_none()
            && assignment.workloads.iter().any(|(key, count)| {
                count.assigned > count.target && self.desired.unplaced.contains_key(key)
            })
    }

    /// Why the cluster does not yet hold what it will in the end, even if all its objects are
    /// healthy.
    fn unfinished_reason(&self) -> Option<&'static str> {
        let assignment = self.assignment;
        if assignment.revision.is_none() {
            return Some("removal pending");
        }
        if assignment.withdrawal.is_some() {
            return Some("its weight is lowered, and replicas go once traffic has followed");
        }
        if assignment.leaving {
            return Some("leaving, once its replacements are ready and traffic has followed");
        }
        if !self.is_executed {
            return Some("being applied");
        }
        let keeps_extra_replicas = assignment
            .workloads
            .values()
            .any(|count| count.target > 0 && count.assigned > count.target);
        if keeps_extra_replicas {
            return Some("keeping extra replicas until their replacements are ready");
        }
        let rollout = self.desired.assignments.rollout.as_ref();
        let is_rolled_back =
            rollout.is_some_and(|rollout| rollout.status.phase == RolloutPhase::RolledBack);
        if assignment.revision != Some(self.desired.revision) && !is_rolled_back {
            return Some("it is held at an earlier revision");
        }
        None
    }

    /// Says what an operation is doing, or why it has failed.
    fn operation_message(
        &self,
        operation: &Operation,
        first_progressing: Option<&ObjectKey>,
    ) -> String {
        if operation.failed {
            return operation.message.clone();
        }
        // A problem that holds up the reconciler says more than the name of the operation's step.
        let problem = self
            .problems()
            .iter()
            .find(|problem| problem.kind != ProblemKind::InUse);
        if let Some(problem) = problem {
            return format!("{}: {}", problem.object.label(), problem.message);
        }
        match first_progressing {
            Some(key) if self.is_applied() => {
                format!("{}; {} is not ready", operation.message, key.label())
            }
            _ => operation.message.clone(),
        }
    }

    /// Adds the health of the operation's present hooks to the cluster's status.
    fn inspect_hooks(&self, operation: &Operation, cluster: &mut ClusterStatus) {
        for key in operation.hooks().iter().flat_map(|step| &step.hooks) {
            let Some(entry) = self.desired.assignments.hook(self.assignment, key) else {
                continue;
            };
            let health = match self.live_copy(key) {
                Some(live) if live.marker.content == self.assignment.content_marker(entry) => {
                    self.live_health(key, Interpreter::of(entry, &self.desired.rules), &live)
                }
                _ => Health::new(State::Progressing, "being made"),
            };
            // The planner waits for a Job or a Pod by its run, which is the stored record of how it
            // ended, and not by its health.
            if health.state > State::Applied && !table::of(key).runs_once {
                cluster.progress.wave_healthy = false;
            }
            // A failed hook is not reported here. The planner fails the operation once it has
            // stored the run.
            if health.state == State::Degraded {
                cluster
                    .health
                    .worsen(&health, format!("the hook {}", key.label()));
            }
        }
    }
}
