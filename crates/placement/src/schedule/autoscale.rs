//! Divides the bounds of a HorizontalPodAutoscaler among the chosen clusters. Each member's own
//! autoscaler sets the count there, so a decision only follows the counts that were last seen.
//!
//! A member is a cluster of the fleet. A workload's *target* has its replica count in each cluster,
//! and the number of *unplaced* replicas, which fit nowhere. Under the `Duplicate` strategy the
//! replicas are not divided, and each cluster gets the full count.

use std::collections::BTreeMap;

use skerry_estimate::webster::{self, Bucket};
use skerry_model::{
    ClusterName,
    plan::{
        decision::{Autoscaling, ReplicaBounds, WorkloadTarget},
        workload::Workload,
    },
    spec::{
        cluster::Cluster,
        policy::{PolicySpec, Strategy},
    },
};

use super::{
    cycle::SchedulingCycle,
    workload_policy::{Autoscaler, WorkloadPolicy},
};
use crate::plan::PlaceInput;

type BoundsByCluster = BTreeMap<ClusterName, ReplicaBounds>;

/// How many replicas of an autoscaled workload to find room for: those that were last seen, or at
/// first those of the manifest. `None` if the workload is not autoscaled.
pub(crate) fn autoscaled_replicas(
    input: &PlaceInput<'_>,
    policy: &PolicySpec,
    workload: &Workload,
) -> Option<u32> {
    let autoscaler = Autoscaler::of(input.contents, workload)?;
    let mut replicas = workload.replicas;
    if let Some(previous) = input.previous.workloads.get(&workload.key)
        && previous.placed() > 0
    {
        replicas = match policy.strategy_for(&workload.key) {
            Strategy::Duplicate => previous.replicas.values().copied().max().unwrap_or(0),
            _ => placed_and_unplaced(previous),
        };
    }
    Some(autoscaler.bounds.clamp_replicas(replicas))
}

fn placed_and_unplaced(target: &WorkloadTarget) -> u32 {
    let total = target.placed() + u64::from(target.unplaced);
    u32::try_from(total).unwrap_or(u32::MAX)
}

impl SchedulingCycle<'_> {
    /// If the workload has an autoscaler, gives each cluster of its target bounds, and brings the
    /// counts within them. `limit_in` says how many replicas a cluster could take.
    pub(super) fn divide_autoscaler(
        &self,
        workload: &WorkloadPolicy<'_>,
        target: &mut WorkloadTarget,
        limit_in: impl Fn(&ClusterName) -> u64,
    ) {
        let Some(autoscaler) = workload.autoscaler else {
            return;
        };
        let is_duplicated = workload.strategy == Strategy::Duplicate;
        let bounds = self.bounds_by_cluster(workload, autoscaler.bounds, target);

        // If the clusters are the same, replicas move only if the new bounds leave them no place.
        let previous = &workload.previous;
        let previous_counts_fit = previous.replicas.keys().eq(bounds.keys())
            && bounds
                .iter()
                .all(|(name, bounds)| previous.replicas_in(name) <= bounds.max);
        let keeps_previous_counts = is_duplicated || (previous_counts_fit && target.unplaced == 0);
        let total = target.placed();
        for ((name, count), bounds) in target.replicas.iter_mut().zip(bounds.values()) {
            if keeps_previous_counts && previous.replicas_in(name) > 0 {
                *count = previous.replicas_in(name);
            }
            *count = bounds.clamp_replicas(*count);
        }
        if !is_duplicated {
            restore_total(target, total, &bounds, limit_in);
        } else if target.placed() > 0 {
            target.unplaced = 0;
        }
        let has_shared_metric = self.input.contents.shared_metrics.contains(autoscaler.key);
        target.autoscaler = Some(Autoscaling {
            object: autoscaler.key.clone(),
            bounds,
            divides_metrics: has_shared_metric && !is_duplicated,
        });
    }

    /// The bounds for each cluster of a target. Under `Duplicate` each cluster gets all of
    /// `fleet_bounds`, as far as its own maximum allows, and otherwise it gets a part.
    fn bounds_by_cluster(
        &self,
        workload: &WorkloadPolicy<'_>,
        fleet_bounds: ReplicaBounds,
        target: &WorkloadTarget,
    ) -> BoundsByCluster {
        let buckets: Vec<Bucket> = self
            .candidates
            .iter()
            .filter(|candidate| target.replicas.contains_key(candidate.name()))
            .map(|candidate| cluster_bucket(workload, candidate.cluster(), fleet_bounds, target))
            .collect();
        let bounds: Vec<ReplicaBounds> = if workload.strategy == Strategy::Duplicate {
            let maximums = buckets.iter().map(|bucket| bucket.max as u32);
            maximums
                .map(|max| ReplicaBounds {
                    min: fleet_bounds.min.min(max),
                    max,
                })
                .collect()
        } else {
            let min = target.placed().min(fleet_bounds.min.into());
            divide_bounds(min, fleet_bounds.max.into(), buckets)
        };
        target.replicas.keys().cloned().zip(bounds).collect()
    }
}

/// A cluster's weight, and the range that its preference and its replica cap leave for its bounds.
/// Both ends are at least 1, because an autoscaler cannot scale up from 0.
fn cluster_bucket(
    workload: &WorkloadPolicy<'_>,
    cluster: &Cluster,
    fleet_bounds: ReplicaBounds,
    target: &WorkloadTarget,
) -> Bucket {
    let mut weight = 1;
    let mut min = 1;
    let mut max = fleet_bounds.max;
    if !workload.runs_whole
        && let Some(preference) = workload.preference(cluster)
    {
        weight = preference.weight();
        min = preference.min;
        max = max.min(preference.max.unwrap_or(u32::MAX));
    }
    if let Some(cap) = target.replica_caps.get(&cluster.name) {
        max = max.min(cap.replicas);
    }
    let max = max.max(1);
    Bucket {
        weight,
        min: min.clamp(1, max).into(),
        max: max.into(),
    }
}

/// Divides both bounds by weight alone, so that they stay as they are while the counts change.
fn divide_bounds(min: u64, max: u64, mut buckets: Vec<Bucket>) -> Vec<ReplicaBounds> {
    let has_no_weights = buckets.iter().all(|bucket| bucket.weight == 0);
    let minimums_do_not_fit = buckets.iter().map(|bucket| bucket.min).sum::<u64>() > min;
    for bucket in &mut buckets {
        if has_no_weights {
            bucket.weight = 1;
        }
        if minimums_do_not_fit {
            bucket.min = 1;
        }
    }
    let minimums = webster::divide(min, &buckets);
    for (bucket, &min) in buckets.iter_mut().zip(&minimums) {
        bucket.min = min;
    }
    let maximums = webster::divide(max, &buckets);
    minimums
        .into_iter()
        .zip(maximums)
        .map(|(min, max)| ReplicaBounds {
            min: min as u32,
            max: max as u32,
        })
        .collect()
}

/// Gives the replicas that one cluster's maximum cut off to the other clusters, until the counts
/// add up to `total` again. Those that fit nowhere become unplaced.
fn restore_total(
    target: &mut WorkloadTarget,
    total: u64,
    bounds: &BoundsByCluster,
    limit_in: impl Fn(&ClusterName) -> u64,
) {
    let mut buckets = Vec::with_capacity(bounds.len());
    for ((name, &count), bounds) in target.replicas.iter().zip(bounds.values()) {
        buckets.push(Bucket {
            weight: bounds.max,
            min: count.into(),
            max: limit_in(name).min(bounds.max.into()),
        });
    }
    let counts = webster::divide(total, &buckets);
    for (count, new_count) in target.replicas.values_mut().zip(counts) {
        *count = new_count as u32;
    }
    target.unplaced += total.saturating_sub(target.placed()) as u32;
    target.requested = placed_and_unplaced(target);
}
