//! Returns an application to the clusters that it had before a failover, if its policy sets
//! `failbackAfter` and the lost clusters have been ready again for that long.
//!
//! A *failover* moves replicas out of clusters that stay unreachable, which are called *lost*. A
//! *target* is a decision's clusters and replica counts.

use std::collections::BTreeSet;

use jiff::Timestamp;
use skerry_estimate::required_inventory_kinds;
use skerry_model::{
    ClusterName,
    plan::decision::{FailbackState, Target},
    spec::policy::PolicySpec,
};

use crate::{
    fleet::{ClusterSnapshot, Fleet},
    plan::PlaceInput,
};

/// The lost clusters that are still in the fleet.
fn lost_clusters<'a>(
    state: &'a FailbackState,
    fleet: &'a Fleet,
) -> impl Iterator<Item = &'a ClusterSnapshot> {
    let snapshots = state
        .lost
        .iter()
        .filter_map(|name| fleet.snapshots.get(name));
    snapshots.map(|snapshot| &**snapshot)
}

/// When every lost cluster will have been ready for long enough. `None` while one is not ready.
pub(super) fn failback_time(
    state: &FailbackState,
    policy: &PolicySpec,
    fleet: &Fleet,
) -> Option<Timestamp> {
    let healths = || lost_clusters(state, fleet).map(|snapshot| &snapshot.cluster.health);
    if !healths().all(|health| health.ready) {
        return None;
    }
    let last_recovery = healths().map(|health| health.since).max()?;
    Some(policy.failover.failback_after?.after(last_recovery))
}

/// If it is time to fail back, returns the target to plan from in place of the previous one. It has
/// every workload divided afresh, with the clusters from before the failover ranked first.
pub(crate) fn failback_start(
    input: &PlaceInput<'_>,
    policy: &PolicySpec,
    fleet: &Fleet,
) -> Option<Target> {
    let state = input.previous.failback.as_ref()?;
    if failback_time(state, policy, fleet)? > input.now {
        return None;
    }
    // A cluster that has not been read takes nothing, so failing back now would miss it.
    let required_kinds = required_inventory_kinds(input.contents, input.profile);
    if !lost_clusters(state, fleet).all(|snapshot| snapshot.has_synced(required_kinds)) {
        return None;
    }
    let mut target = input.previous.clone();
    // A state with no lost cluster tells the ranking that the application is going back.
    target.failback = Some(FailbackState {
        clusters: state.clusters.clone(),
        lost: BTreeSet::new(),
    });
    for workload in target.workloads.values_mut() {
        workload.reset_policy_hash();
    }
    Some(target)
}

/// What the new target must remember in order to fail back. `failed_over` are the clusters that
/// this decision leaves because they are lost. `None` if there is no lost cluster to wait for.
pub(super) fn next_state(
    previous: &Target,
    policy: &PolicySpec,
    fleet: &Fleet,
    failed_over: BTreeSet<ClusterName>,
) -> Option<FailbackState> {
    policy.failover.failback_after?;
    let mut state = match &previous.failback {
        Some(state) => state.clone(),
        None if failed_over.is_empty() => return None,
        None => FailbackState {
            clusters: previous.clusters.clone(),
            lost: BTreeSet::new(),
        },
    };
    state.lost.extend(failed_over);
    let has_cluster_to_wait_for = lost_clusters(&state, fleet).next().is_some();
    has_cluster_to_wait_for.then_some(state)
}
