//! Limits how many clusters are evaluated when the policy allows a great many, as kube-scheduler's
//! `percentageOfNodesToScore` does for nodes. The same inputs always give the same sample.
//!
//! To *evaluate* a cluster is to count its room and score its nodes. A *candidate* is a cluster that
//! the application may use or must stay in, and its *tier* is its level in the policy's order of
//! preference. If the sample turns out too small, the caller starts again with twice as many.

use std::{cmp::Reverse, collections::BTreeMap};

use skerry_model::{
    hash,
    plan::workload::WorkloadClass,
    spec::policy::{Preference, Strategy},
};

use super::cycle::{CandidateCluster, SchedulingCycle, UnevaluatedCluster};

/// So many clusters are always evaluated.
const MIN_SAMPLE_SIZE: usize = 100;
/// Each group of a spread rule, such as a region, has at most this share of the sample's size added.
const SAMPLE_SIZE_PER_GROUP_MEMBER: usize = 10;

impl SchedulingCycle<'_> {
    /// Moves the candidates that are not in the sample to `unevaluated`.
    pub(super) fn limit_candidates(&mut self, doublings: u32) {
        if self.candidates.len() <= MIN_SAMPLE_SIZE {
            return;
        }
        let Some(reach) = self.most_clusters_needed() else {
            return;
        };
        let size = MIN_SAMPLE_SIZE
            .max(reach.saturating_mul(2))
            .saturating_mul(2_usize.saturating_pow(doublings));

        let mut order: Vec<usize> = (0..self.candidates.len())
            .filter(|&index| self.candidates[index].blocked_by.is_none())
            .collect();
        if order.len() <= size {
            return;
        }
        order.sort_by_cached_key(|&index| self.sample_order(&self.candidates[index]));

        let candidates = self.candidates.iter();
        let mut is_sampled: Vec<bool> = candidates
            .map(|candidate| self.must_evaluate(candidate))
            .collect();
        for &index in &order[..size] {
            is_sampled[index] = true;
        }
        let per_group = reach.min(size / SAMPLE_SIZE_PER_GROUP_MEMBER);
        for rule in &self.policy.clusters.spread {
            let mut sampled_by_group = BTreeMap::new();
            for &index in &order {
                for group in rule.groups(self.candidates[index].cluster()) {
                    let sampled: &mut usize = sampled_by_group.entry(group).or_default();
                    is_sampled[index] |= *sampled < per_group;
                    *sampled += 1;
                }
            }
        }

        let candidates = std::mem::take(&mut self.candidates);
        for (candidate, is_sampled) in candidates.into_iter().zip(is_sampled) {
            if is_sampled {
                self.candidates.push(candidate);
            } else {
                self.unevaluated.push(UnevaluatedCluster {
                    snapshot: candidate.snapshot,
                    tier: candidate.tier,
                });
            }
        }
    }

    /// The most clusters that the decision can use. `None` if it has to compare them all.
    fn most_clusters_needed(&self) -> Option<usize> {
        if self.estimator.subject.uses_service_affinity {
            return None;
        }
        let mut reach: usize = 0;
        for workload in &self.workloads {
            // A Job goes to the first stage of a rollout, which only all clusters together show.
            let follows_stages = workload.workload.class == WorkloadClass::Batch
                && !self.policy.rollout.stages.is_empty();
            if workload.strategy != Strategy::Weighted || follows_stages {
                return None;
            }
            if workload.total() > 0 && !workload.has_ended && !workload.has_several_homes() {
                reach = reach.saturating_add(workload.max_clusters());
            }
        }
        // An application with nothing to run goes to every cluster.
        if reach == 0 {
            return None;
        }
        let count = &self.policy.clusters.count;
        let max = count.max.map_or(usize::MAX, |max| max as usize);
        Some(reach.min(max).max(count.min as usize))
    }

    /// Clusters are sampled by tier, then by weight, and then by a fixed hash of the names.
    fn sample_order(&self, candidate: &CandidateCluster<'_>) -> impl Ord + use<> {
        let mut weight: u64 = 0;
        for workload in &self.workloads {
            let preference = workload.preference(candidate.cluster());
            weight += u64::from(preference.map_or(0, Preference::weight));
        }
        let application = self.input.application;
        let hash = hash::stable([
            candidate.name().as_str(),
            application.namespace.as_str(),
            application.name.as_str(),
        ]);
        (candidate.tier, Reverse(weight), hash)
    }

    /// Whether the application is in the cluster, may return to it, or is promised replicas there.
    fn must_evaluate(&self, candidate: &CandidateCluster<'_>) -> bool {
        let name = candidate.name();
        let previous = self.input.previous;
        let failback = previous.failback.as_ref();
        let mut workloads = self.workloads.iter();
        candidate.blocked_by.is_some()
            || previous.clusters.contains(name)
            || previous.vacated.contains(name)
            || failback.is_some_and(|failback| failback.clusters.contains(name))
            || self.has_pinned_objects(name)
            || workloads.any(|workload| self.min_replicas(workload, candidate) > 0)
    }

    /// Whether the cycle, which has run, took a new cluster although one of a better tier was left
    /// out of the sample.
    pub fn has_passed_over_a_better_tier(&self) -> bool {
        let Some(best) = self.unevaluated.iter().map(|cluster| cluster.tier).min() else {
            return false;
        };
        let mut added = self
            .target
            .clusters
            .difference(&self.input.previous.clusters);
        added.any(|name| {
            self.candidate(name)
                .is_some_and(|chosen| chosen.tier > best)
        })
    }
}
