//! Judges the health of the clusters that have a rollout's new revision.
//!
//! Each such cluster that is not healthy has a deadline. The revision fails if a cluster reports a
//! failure, or is still unhealthy at its deadline.
//!
//! A *rollout* gives a new *revision*, or version of the manifests, to the clusters in stages. The
//! *soak* is the time for which a stage must stay healthy before the next stage begins.

use skerry_model::{
    ClusterName,
    observed::status::{Progress, State},
    plan::operation::{Operation, OperationStep},
};

use super::RolloutController;

impl<'a> RolloutController<'a> {
    /// Updates the deadline of each updated cluster that is not healthy. Returns why the revision
    /// has failed, if it has.
    pub(super) fn check_health(&mut self) -> Option<String> {
        let now = self.input.now;
        let timeout = self.rules.timeout();
        let previous_deadlines = std::mem::take(&mut self.rollout.pending);
        let mut failure = None;
        for &cluster in &self.updated {
            if self.is_retried(cluster) {
                self.rollout
                    .pending
                    .insert(cluster.clone(), timeout.after(now));
                continue;
            }
            // Time that a cluster spends paused, or waiting for another cluster's hooks, does not
            // count against the revision. It is treated like time without a report.
            let progress = if self.is_paused(cluster) || self.awaits_turn(cluster) {
                None
            } else {
                self.progress_at_new_revision(cluster)
            };
            let previous_deadline = previous_deadlines.get(cluster).copied();
            if self.is_healthy(cluster) || (progress.is_none() && previous_deadline.is_none()) {
                continue;
            }
            // A missing report says nothing about the revision, so the deadline of a cluster that
            // does not report is renewed whenever half of the timeout has passed.
            let deadline = match previous_deadline {
                Some(deadline) if progress.is_some() => deadline,
                Some(deadline) if deadline.duration_since(now) > timeout.0 / 2 => deadline,
                _ => timeout.after(now),
            };
            self.rollout.pending.insert(cluster.clone(), deadline);

            let problem = progress.and_then(|progress| progress.worst_health.as_ref());
            let reason = match problem {
                Some(problem) => format!(": {}", problem.message),
                None => String::new(),
            };
            if problem.is_some_and(|problem| problem.state == State::Failed) {
                failure.get_or_insert(format!("it failed in {cluster}{reason}"));
            } else if deadline <= now {
                failure.get_or_insert(format!(
                    "it was not healthy in {cluster} within {timeout}{reason}"
                ));
            }
            // A degraded object restarts the soak. Pods that are only starting, as after scaling
            // up, do not.
            if problem.is_some() {
                self.rollout.soak_end = None;
            }
        }
        failure
    }

    /// Returns the cluster's report if the cluster has the new revision and can be observed.
    pub(super) fn progress_at_new_revision(&self, cluster: &ClusterName) -> Option<&'a Progress> {
        let assignment = self.input.present.clusters.get(cluster)?;
        if assignment.revision != Some(self.rollout.status.revision) {
            return None;
        }
        self.input
            .current_progress(cluster)
            .filter(|progress| progress.seen)
    }

    /// Says whether the cluster is healthy at the new revision.
    pub(super) fn is_healthy(&self, cluster: &ClusterName) -> bool {
        self.progress_at_new_revision(cluster)
            .is_some_and(|progress| progress.healthy)
    }

    pub(super) fn is_paused(&self, cluster: &ClusterName) -> bool {
        (self.input.sync_options)(cluster).paused || self.input.present.suspended
    }

    /// Says whether the cluster is waiting for another cluster's hooks to finish.
    fn awaits_turn(&self, cluster: &ClusterName) -> bool {
        self.operation_in(cluster)
            .is_some_and(|operation| operation.steps.first() == Some(&OperationStep::AwaitTurn))
    }

    /// Says whether the cluster has failed and is retried in this step, which outdates its report.
    fn is_retried(&self, cluster: &ClusterName) -> bool {
        if !self.input.requests.retry {
            return false;
        }
        self.operation_in(cluster)
            .is_some_and(|operation| operation.failed)
            || self
                .progress_at_new_revision(cluster)
                .is_some_and(|progress| progress.refused)
    }

    fn operation_in(&self, cluster: &ClusterName) -> Option<&'a Operation> {
        self.input
            .present
            .clusters
            .get(cluster)?
            .operation
            .as_deref()
    }
}
