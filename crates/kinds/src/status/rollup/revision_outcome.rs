//! Tells from one status whether the application's latest revision has proved healthy or unhealthy.
//! A rollback goes to the last revision that proved healthy.
//!
//! A revision is one numbered version of the manifests. The desired state is what the planner has
//! recorded, and holds an assignment for each cluster, which is what that cluster must hold now.

use skerry_model::{
    ClusterName,
    observed::{status::Status, track_record::RevisionOutcome},
    plan::{assignment::Assignment, placement::DesiredState, rollout::RolloutPhase},
};

/// What `status` shows of the latest revision.
///
/// A cluster that is paused, or for which `is_not_ready` is true, does not count against the
/// revision. Otherwise one long outage would leave every revision unproven, and a rollback would go
/// back to before the outage.
pub(super) fn of_latest_revision(
    desired: &DesiredState,
    status: &Status,
    is_not_ready: impl Fn(&ClusterName) -> bool,
) -> RevisionOutcome {
    let assignments = &desired.assignments;
    let phase = assignments
        .rollout
        .as_ref()
        .map(|rollout| rollout.status.phase);
    let awaits_hooks = assignments
        .fleet_operation
        .as_ref()
        .is_some_and(|operation| operation.after.is_some());
    let mut is_unhealthy =
        desired.rejected || matches!(phase, Some(RolloutPhase::Failed | RolloutPhase::RolledBack));
    let mut is_healthy_everywhere = phase.is_none() && !awaits_hooks;
    let mut runs_healthy_somewhere = false;
    for (name, assignment) in &assignments.clusters {
        let Some(cluster) = status.clusters.get(name) else {
            continue;
        };
        if assignment.leaving {
            continue;
        }
        let has_revision = assignment.revision == Some(desired.revision);
        if has_revision && cluster.progress.seen && cluster.progress.healthy {
            // At 0 replicas even an image that does not exist is healthy, so that proves nothing.
            if !is_scaled_to_zero(assignment) {
                runs_healthy_somewhere = true;
            }
        } else if assignment.sync_options.paused || is_not_ready(name) {
            continue;
        } else {
            is_healthy_everywhere = false;
        }
        if has_revision && cluster.progress.worst_health.is_some() {
            is_unhealthy = true;
        }
    }
    if is_healthy_everywhere && runs_healthy_somewhere {
        RevisionOutcome::Healthy
    } else if is_unhealthy {
        RevisionOutcome::Unhealthy
    } else {
        RevisionOutcome::Unproven
    }
}

fn is_scaled_to_zero(assignment: &Assignment) -> bool {
    let workloads = &assignment.workloads;
    !workloads.is_empty() && workloads.values().all(|count| count.assigned == 0)
}
