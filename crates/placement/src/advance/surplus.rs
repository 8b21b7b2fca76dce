//! Works out how many replicas of a workload must stay above the target, and in which clusters.
//!
//! A cluster gives up a replica only when the replica that replaces it is ready, so the number of
//! ready replicas in the fleet does not fall during a move.
//!
//! The *target* is the replica count that each cluster should end at, and the *assigned* count is
//! what the cluster has been told to run now. *Unplaced* replicas are those that fit in no cluster.

use std::collections::BTreeMap;

use skerry_model::{
    ClusterName, ObjectKey,
    plan::{assignment::ReplicaCount, decision::WorkloadTarget, sharing::Preempted},
};

use super::AdvanceInput;

/// The replicas of one workload that stay above its target for now.
#[derive(Default)]
pub(super) struct Surplus {
    /// How many replicas each cluster keeps above its target.
    pub kept: BTreeMap<ClusterName, u32>,
    /// Replicas are moving between clusters, rather than only falling in number.
    pub is_moving: bool,
    /// Some cluster keeps replicas above its target, or did until this step.
    pub is_in_flight: bool,
    /// The replicas that take traffic now are enough, if those of the clusters that have yet to
    /// report on a new assignment are still ready.
    pub may_be_covered: bool,
}

impl Surplus {
    /// Counts the target's replicas that are not ready, and keeps old replicas to stand in for
    /// them: first those known to be ready, then those in clusters that have not reported, and last
    /// those reported as unready.
    pub fn of(workload: &ObjectKey, target: &WorkloadTarget, input: &AdvanceInput<'_>) -> Self {
        let counts = present_counts(workload, target, input);
        if only_autoscalers_changed_counts(&counts, target) {
            return Self {
                may_be_covered: true,
                ..Self::default()
            };
        }
        let assigned =
            |cluster: &ClusterName| counts.get(cluster).map_or(0, |count| count.assigned);

        let mut present_surplus: u64 = 0;
        // Replicas that stay only until traffic has left them are no sign of a move.
        let mut serving_surplus: u64 = 0;
        for (&cluster, count) in &counts {
            let assignment = &input.present.clusters[cluster];
            let serving = match &assignment.withdrawal {
                Some(_) => assignment.serving(workload),
                None => count.assigned,
            };
            present_surplus += u64::from(count.assigned.saturating_sub(count.target));
            serving_surplus += u64::from(serving.saturating_sub(count.target));
        }
        let moving_replicas = serving_surplus + missing_replicas(target, assigned);
        // After the autoscalers have scaled down, leaving a cluster may add no replica elsewhere.
        let mut present_clusters = counts.keys();
        let leaves_a_cluster = present_clusters.any(|name| !target.replicas.contains_key(*name));
        let is_autoscaled_move =
            target.autoscaler.is_some() && (moving_replicas > 0 || leaves_a_cluster);

        let is_routed = input
            .target
            .is_some_and(|target| target.is_behind_a_route(workload));
        // Only a report on the present assignment is believed. An earlier one may count replicas
        // that have since been removed and asked for again.
        let ready = |cluster: &ClusterName| {
            let reported = input.ready_replicas(cluster, workload)?;
            // In a move, a replica that no traffic can reach replaces nothing.
            if is_routed && moving_replicas > 0 && input.progress[cluster].lacks_address {
                return Some(0);
            }
            Some(reported.min(assigned(cluster)))
        };
        let ready_at_best = |cluster: &ClusterName| {
            let is_seen = input
                .progress
                .get(cluster)
                .is_some_and(|progress| progress.seen);
            ready(cluster).unwrap_or(if is_seen { assigned(cluster) } else { 0 })
        };

        // Every replica of the target that is not ready needs one to stand in for it. That holds
        // for a scale-down too, which must not remove ready replicas and leave unready ones.
        let mut needed = missing_replicas(target, |cluster| ready(cluster).unwrap_or(0));
        // A preemption in one cluster is no reason to remove a replica from another.
        needed += u64::from(target.given_up.min(target.unplaced));
        // Skerry cannot lower a count that an autoscaler owns, so a source keeps all of it or none.
        if is_autoscaled_move && needed > 0 {
            needed = u64::MAX;
        }

        let mut kept = BTreeMap::<ClusterName, u32>::new();
        // Keeps up to `limit` more of a cluster's `available` replicas, and returns how many.
        let mut keep = |cluster: &ClusterName, available: u32, limit: u64| {
            let kept_here = kept.entry(cluster.clone()).or_default();
            let above_target = available.saturating_sub(target.replicas_in(cluster) + *kept_here);
            let more = above_target.min(limit.try_into().unwrap_or(u32::MAX));
            *kept_here += more;
            u64::from(more)
        };

        // Replicas that are known to be ready are kept first. Those that have been preempted may
        // have to go at any time, so they make no other unnecessary.
        for cluster in counts.keys() {
            let preempted = target.preempted.get(*cluster);
            let with_room = preempted.map_or(u32::MAX, |record| record.kept);
            needed -= keep(cluster, ready(cluster).unwrap_or(0).min(with_room), needed);
        }
        for cluster in target.preempted.keys() {
            keep(cluster, ready(cluster).unwrap_or(0), needed);
        }
        // If those are too few, the ready ones could be in any cluster that has not reported, so
        // each such cluster keeps all that are still needed. They could also be replicas that were
        // reported unready and have become ready since, which is worth allowing for only in a move.
        let mut needed_in_a_move = needed;
        if !is_autoscaled_move {
            needed_in_a_move = needed.min(moving_replicas);
        }
        for cluster in counts.keys() {
            match ready(cluster) {
                None => keep(cluster, assigned(cluster), needed),
                Some(_) => keep(cluster, assigned(cluster), needed_in_a_move),
            };
        }

        if !target.preempted.is_empty() {
            let mut awaited: u64 = 0;
            for (cluster, wanted) in &target.replicas {
                awaited += u64::from(wanted.saturating_sub(ready(cluster).unwrap_or(0)));
            }
            remove_preempted(&mut kept, workload, target, awaited, input);
        }

        let is_in_flight = present_surplus > 0 || kept.values().any(|replicas| *replicas > 0);
        Self {
            kept,
            is_in_flight,
            may_be_covered: missing_replicas(target, ready_at_best) <= serving_surplus,
            is_moving: moving_replicas > 0 && target.requested > 0,
        }
    }
}

/// Takes preempted replicas out of `kept`. They run in room that is another application's, so they
/// stand in only for the `awaited` replicas, which have a place and are not ready yet. Unless a
/// disruption budget covers them, they do so only for a while.
fn remove_preempted(
    kept: &mut BTreeMap<ClusterName, u32>,
    workload: &ObjectKey,
    target: &WorkloadTarget,
    mut awaited: u64,
    input: &AdvanceInput<'_>,
) {
    let mut budgets = input.target.iter().flat_map(|all| all.budgets.values());
    let has_budget = budgets.any(|budget| budget.workloads.contains(workload));
    for (cluster, record) in &target.preempted {
        let Some(kept_here) = kept.get_mut(cluster) else {
            continue;
        };
        let with_room = record.kept.saturating_sub(target.replicas_in(cluster));
        let preempted = kept_here.saturating_sub(with_room);
        let mut staying: u32 = 0;
        if has_budget || input.now < Preempted::GRACE.after(record.time) {
            staying = awaited.min(preempted.into()) as u32;
        }
        awaited -= u64::from(staying);
        *kept_here -= preempted - staying;
    }
}

/// Returns the workload's count in each member that has it. Where an autoscaler has raised the
/// count in a cluster that replicas are leaving, the higher count is taken as assigned.
fn present_counts<'a>(
    workload: &ObjectKey,
    target: &WorkloadTarget,
    input: &AdvanceInput<'a>,
) -> BTreeMap<&'a ClusterName, ReplicaCount> {
    let mut counts = BTreeMap::new();
    for (cluster, assignment) in &input.present.clusters {
        if !(input.is_member)(cluster) {
            continue;
        }
        let Some(mut count) = assignment.workloads.get(workload).copied() else {
            continue;
        };
        if target.autoscaler.is_some()
            && count.assigned > count.target
            && let Some(progress) = input.progress.get(cluster)
            && let Some(&observed) = progress.counts.get(workload)
        {
            count.assigned = count.assigned.max(observed);
        }
        counts.insert(cluster, count);
    }
    counts
}

/// Says whether the workload stays in the same clusters, each within its autoscaler's bounds. One
/// autoscaler that scales up while another scales down is not a move, and needs no surplus.
fn only_autoscalers_changed_counts(
    counts: &BTreeMap<&ClusterName, ReplicaCount>,
    target: &WorkloadTarget,
) -> bool {
    let autoscaler = target.autoscaler.as_ref();
    counts.len() == target.replicas.len()
        && counts.iter().all(|(cluster, count)| {
            let bounds = autoscaler.and_then(|autoscaler| autoscaler.bounds.get(*cluster));
            count.assigned == count.target
                && bounds.is_some_and(|bounds| count.assigned <= bounds.max)
        })
}

/// Counts the replicas that the target asks for beyond what each cluster has, and the unplaced
/// ones. Those that were given up to another application need no replacement.
fn missing_replicas(target: &WorkloadTarget, replicas_in: impl Fn(&ClusterName) -> u32) -> u64 {
    let mut missing = u64::from(target.unplaced.saturating_sub(target.given_up));
    for (cluster, wanted) in &target.replicas {
        missing += u64::from(wanted.saturating_sub(replicas_in(cluster)));
    }
    missing
}
