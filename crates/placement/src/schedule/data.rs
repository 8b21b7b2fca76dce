//! Keeps the custom resources that may hold data where they are.
//!
//! A resource that has a replica count and is in a single cluster is placed like a StatefulSet, and
//! needs nothing from this file. This file handles the other two cases: a resource that has no
//! count, and a resource that is in several clusters already.
//!
//! A *home* is a cluster that a workload cannot leave. A *group* is a set of workloads, its
//! `members`, that go to the same clusters. The *target* has the chosen clusters and replica
//! counts.

use std::collections::BTreeSet;

use skerry_estimate::webster::{self, Bucket};
use skerry_model::{
    ClusterName, ObjectKey,
    plan::decision::{ReplicaBounds, WorkloadTarget},
    spec::policy::{PolicySpec, Strategy},
};

use super::{
    cycle::{PinnedData, SchedulingCycle, WorkloadIndex},
    group::WorkloadGroup,
};

/// Whether the policy asks for a copy of an object in each of the application's clusters.
fn is_copied(policy: &PolicySpec, key: &ObjectKey) -> bool {
    policy.strategy_for(key) == Strategy::Duplicate
        || policy.entry_for(key).is_some_and(|entry| entry.divide)
}

/// Whether the policy lets an object leave its cluster, even though it may lose data.
pub(crate) fn is_movable(policy: &PolicySpec, key: &ObjectKey) -> bool {
    policy.entry_for(key).is_some_and(|entry| entry.movable)
}

impl<'a> SchedulingCycle<'a> {
    /// The custom resources that cannot move, and either have no count or are in several clusters.
    pub(super) fn find_pinned_data(&self) -> Vec<PinnedData<'a>> {
        let mut pinned = Vec::new();
        for (key, clusters) in &self.input.contents.data {
            if !clusters.is_empty() && !is_movable(self.policy, key) {
                let clusters = clusters.clone();
                pinned.push(PinnedData { key, clusters });
            }
        }
        for workload in &self.workloads {
            if workload.has_several_homes() {
                pinned.push(PinnedData {
                    key: workload.key(),
                    clusters: workload.previous.replicas.keys().cloned().collect(),
                });
            }
        }
        pinned
    }

    /// Confines a group to the clusters of the data that it must run together with.
    pub(super) fn confine_to_data(&self, group: &mut WorkloadGroup) {
        if !self.policy.together() && !group.members.is_empty() {
            return;
        }
        let data = &self.input.contents.data;
        // An object that is still to be placed goes to one cluster, so the group must too.
        group.needs_single_cluster = data.iter().any(|(key, clusters)| {
            let is_to_be_placed = clusters.is_empty() || is_movable(self.policy, key);
            is_to_be_placed && !is_copied(self.policy, key)
        });

        let mut clusters = BTreeSet::new();
        for pinned in &self.pinned_data {
            let follows_application =
                data.contains_key(pinned.key) && is_copied(self.policy, pinned.key);
            if !follows_application {
                clusters.extend(pinned.clusters.iter().cloned());
            }
        }
        if clusters.is_empty() {
            return;
        }
        // If the policy rules out all of those clusters, the workloads still stay with their data.
        group.may_stay_in_forbidden = !clusters.iter().any(|name| self.is_allowed(name));
        for &member in &group.members {
            if let Some(home) = self.workloads[member].home() {
                clusters.insert(home.clone());
            }
        }
        group.confined_to = Some(clusters);
    }

    /// Leaves a workload in all the clusters that it is in. A new count is divided among those.
    pub(super) fn keep_in_several_homes(&mut self, index: WorkloadIndex) {
        let workload = &self.workloads[index];
        let total = workload.workload.replicas;
        let mut target = WorkloadTarget {
            requested: total,
            policy_hash: workload.policy_hash.clone(),
            ..workload.previous.clone()
        };
        target.replicas.retain(|name, _| self.is_candidate(name));
        if total != workload.previous.requested {
            if self.policy.strategy_for(workload.key()) == Strategy::Duplicate {
                for count in target.replicas.values_mut() {
                    *count = total;
                }
            } else {
                scale_in_place(&mut target, total);
            }
        }
        match workload.autoscaler {
            None => target.autoscaler = None,
            Some(autoscaler) if autoscaler.bounds != sum_of_bounds(&target) => {
                self.divide_autoscaler(workload, &mut target, |_| u64::MAX);
            }
            Some(_) => {}
        }
        self.set_target(index, target);
    }

    /// Adds the clusters that hold data to the target, and chooses the clusters of each custom
    /// resource that has no count.
    pub(super) fn place_data(&mut self) {
        let best_cluster = self.best_chosen_cluster();
        for name in self.pinned_data.iter().flat_map(|pinned| &pinned.clusters) {
            if self.is_candidate(name) {
                self.target.clusters.insert(name.clone());
            }
        }
        for (key, previous_clusters) in &self.input.contents.data {
            let mut clusters = previous_clusters.clone();
            if is_movable(self.policy, key) {
                clusters.retain(|name| self.target.clusters.contains(name));
            }
            if is_copied(self.policy, key) {
                let chosen = self.target.clusters.iter();
                clusters.extend(chosen.filter(|name| self.is_allowed(name)).cloned());
            } else if clusters.is_empty()
                && let Some(best) = &best_cluster
            {
                clusters.insert(best.clone());
            }
            self.target.data_clusters.insert(key.clone(), clusters);
        }
    }

    /// The best ranked of the clusters in the target. Those that can take more come first.
    pub(super) fn best_chosen_cluster(&self) -> Option<ClusterName> {
        let chosen = self
            .target
            .clusters
            .iter()
            .filter_map(|name| self.candidate(name));
        let best = chosen.min_by_key(|candidate| {
            (
                candidate.forbidden,
                candidate.blocked_by.is_some(),
                candidate.first_rank,
            )
        })?;
        Some(best.name().clone())
    }
}

/// Brings a target's counts to a new total, in proportion. No count shrinks if the total grows, and
/// none grows if it shrinks.
fn scale_in_place(target: &mut WorkloadTarget, total: u32) {
    let grows = u64::from(total) >= target.placed();
    let mut buckets = Vec::with_capacity(target.replicas.len());
    for &count in target.replicas.values() {
        buckets.push(Bucket {
            weight: count.max(1),
            min: if grows { count.into() } else { 0 },
            max: if grows { u64::MAX } else { count.into() },
        });
    }
    let parts = webster::divide(total.into(), &buckets);
    for (count, part) in target.replicas.values_mut().zip(parts) {
        *count = part as u32;
    }
}

/// The sums of the autoscaler bounds that a target gives to its clusters.
fn sum_of_bounds(target: &WorkloadTarget) -> ReplicaBounds {
    let mut sum = ReplicaBounds { min: 0, max: 0 };
    if let Some(autoscaler) = &target.autoscaler {
        for bounds in autoscaler.bounds.values() {
            sum.min += bounds.min;
            sum.max += bounds.max;
        }
    }
    sum
}
