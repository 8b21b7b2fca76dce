//! Says what one status shows of the application's latest revision.

use skerry_model::{
    ClusterName, assignment::DesiredState, rollout::RolloutPhase, status::Status,
    track_record::RevisionOutcome,
};

/// `is_unreachable` tells of a cluster that is not ready. It gives no verdict, and neither does one that is paused:
/// otherwise one long outage would leave every revision unproven, and send a rollback back to before it.
pub(super) fn of_latest_revision(
    orders: &DesiredState,
    status: &Status,
    is_unreachable: impl Fn(&ClusterName) -> bool,
) -> RevisionOutcome {
    let assignments = &orders.assignments;
    let phase = assignments
        .rollout
        .as_ref()
        .map(|rollout| rollout.status.phase);
    let awaits_hooks = assignments
        .fleet_operation
        .as_ref()
        .is_some_and(|operation| operation.after.is_some());
    let mut has_trouble =
        orders.rejected || matches!(phase, Some(RolloutPhase::Failed | RolloutPhase::RolledBack));
    let mut is_healthy_everywhere = phase.is_none() && !awaits_hooks;
    let mut has_evidence = false;
    for (name, assignment) in &assignments.clusters {
        let Some(cluster) = status.clusters.get(name) else {
            continue;
        };
        let has_revision = assignment.revision == Some(orders.revision);
        let is_healthy = has_revision && cluster.progress.seen && cluster.progress.healthy;
        if assignment.leaving
            || !is_healthy && (assignment.sync_options.paused || is_unreachable(name))
        {
            continue;
        }
        // At 0 replicas even an image that does not exist is healthy.
        let is_idle = !assignment.workloads.is_empty()
            && assignment.workloads.values().all(|it| it.assigned == 0);
        has_evidence |= is_healthy && !is_idle;
        is_healthy_everywhere &= is_healthy;
        has_trouble |= has_revision && cluster.progress.worst_health.is_some();
    }
    if is_healthy_everywhere && has_evidence {
        RevisionOutcome::Healthy
    } else if has_trouble {
        RevisionOutcome::Unhealthy
    } else {
        RevisionOutcome::Unproven
    }
}
