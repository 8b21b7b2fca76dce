//! Times the workloads that are unready in one cluster while the same revision is ready in another.
//!
//! That points to a problem with the cluster rather than with the revision. Once the policy's
//! `failover.unhealthyAfter` has passed, the next decision moves the unready replicas elsewhere.

use std::collections::BTreeMap;

use jiff::Timestamp;
use skerry_model::{ClusterName, ObjectKey, plan::assignment::Assignment};

use crate::advance::AdvanceInput;

/// Returns, for each such workload in `cluster`, the time at which it is to move. A deadline that
/// `previous` has already is kept.
pub(super) fn deadlines(
    input: &AdvanceInput<'_>,
    cluster: &ClusterName,
    previous: &Assignment,
    desired: &Assignment,
) -> BTreeMap<ObjectKey, Timestamp> {
    let mut deadlines = BTreeMap::new();
    let Some(unhealthy_after) = input.policy.failover.unhealthy_after else {
        return deadlines;
    };
    if desired.sync_options.paused {
        return deadlines;
    }
    // This is `None` if the cluster has another revision, should run no replica, or has not
    // reported.
    let is_ready = |cluster: &ClusterName, workload: &ObjectKey| {
        let assignment = input.present.clusters.get(cluster)?;
        let wanted = assignment.workloads.get(workload)?.target;
        if assignment.revision != desired.revision || wanted == 0 {
            return None;
        }
        Some(input.ready_replicas(cluster, workload)? >= wanted)
    };
    for workload in desired.workloads.keys() {
        if is_ready(cluster, workload) != Some(false) {
            continue;
        }
        let mut clusters = input.present.clusters.keys();
        if clusters.any(|other| is_ready(other, workload) == Some(true)) {
            let running = previous.unhealthy_deadlines.get(workload).copied();
            deadlines.insert(
                workload.clone(),
                running.unwrap_or(unhealthy_after.after(input.now)),
            );
        }
    }
    deadlines
}
