//! Evaluates one set of clusters: divides each workload over it, and counts what is wrong with the
//! result.
//!
//! A *candidate* is a cluster, a *demand* is a workload, and an *offer* says what one cluster can
//! take of one workload. *Room* is how many replicas fit now, and a higher *tier* is less
//! preferred. Under `Duplicate` each cluster gets a *copy* with the full replica count, and
//! `Packed` uses as few clusters as it can.

use skerry_model::spec::policy::Strategy;

use super::problem::{Candidate, ClusterSet, Demand, Problem};

/// A set of clusters, with each workload's counts in them.
pub(crate) struct Choice {
    /// Indexes of candidates, in ascending order.
    pub set: ClusterSet,
    /// By demand, and then by position in `set`.
    pub counts: Vec<Vec<u64>>,
    pub(super) violations: Violations,
}

impl Choice {
    /// How many replicas of a demand a candidate gets, whether or not it was chosen.
    pub fn count(&self, demand: usize, candidate: usize) -> u64 {
        match self.set.binary_search(&candidate) {
            Ok(position) => self.counts[demand][position],
            Err(_) => 0,
        }
    }
}

/// What is wrong with a choice. Choices are compared field by field, so the order of the fields is
/// the order of precedence, and less is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Violations {
    pub hard: HardViolations,
    /// Replicas that leave a cluster, beyond those that a smaller total removes.
    pub moved: u64,
    /// Clusters that should have a copy under `Duplicate`, and were left out.
    pub missing_copies: u64,
    /// Replicas beyond the room that there is now, for which nodes must be added.
    pub beyond_room: u64,
    /// The sum of the tiers of all replicas.
    pub tier_cost: u64,
    /// Groups that a spread rule would like to cover, and that are not covered.
    pub missing_preferred_groups: u64,
    /// Clusters beyond the first, under `Packed`.
    pub extra_clusters: u64,
}

/// The violations that are worth moving running replicas for, in order of precedence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HardViolations {
    /// Replicas that got no cluster.
    pub unplaced: u64,
    /// Replicas that were put where pods are known not to run.
    pub stuck: u64,
    /// Chosen clusters that lack some workload, and required clusters that were left out.
    pub not_together: u64,
    /// Clusters and spread groups that are lacking to reach their minimum number.
    pub too_few: u64,
    /// Replicas by which the skew exceeds its maximum.
    pub excess_skew: u64,
    /// Replicas that are lacking to reach the clusters' minimums.
    pub below_min: u64,
}

impl Problem {
    /// Divides every workload over a set, and counts the violations.
    pub(super) fn evaluate(&self, set: ClusterSet) -> Choice {
        let mut violations = Violations::default();
        let mut counts = Vec::with_capacity(self.demands.len());
        for demand in &self.demands {
            let divided = self.split(demand, &set);
            self.add_demand_violations(&mut violations, demand, &set, &divided);
            counts.push(divided);
        }

        violations.hard.not_together += self.count_left_out(&set, |candidate| candidate.required);
        if self.demands.is_empty() {
            violations.moved += self.count_left_out(&set, |candidate| candidate.in_use);
        }
        if set.len() < self.max_clusters && !self.divides_any() {
            let wanted = self.clusters_to_copy_to();
            let missing = wanted.filter(|candidate| set.binary_search(candidate).is_err());
            violations.missing_copies = missing.count() as u64;
        }
        violations.hard.too_few = self.min_clusters.max(1).saturating_sub(set.len()) as u64;
        for spread in &self.spreads {
            let covered = spread.covered_groups(&set).len();
            violations.hard.too_few += spread.min_groups.saturating_sub(covered) as u64;
            violations.missing_preferred_groups +=
                spread.preferred_groups.saturating_sub(covered) as u64;
        }
        let mut demands = self.demands.iter();
        if demands.any(|demand| demand.strategy == Strategy::Packed) {
            violations.extra_clusters = set.len().saturating_sub(1) as u64;
        }
        Choice {
            set,
            counts,
            violations,
        }
    }

    /// How many usable candidates pass a test and are not in the set.
    fn count_left_out(&self, set: &[usize], test: impl Fn(&Candidate) -> bool) -> u64 {
        self.usable()
            .filter(|&candidate| test(&self.candidates[candidate]))
            .filter(|candidate| set.binary_search(candidate).is_err())
            .count() as u64
    }

    /// Adds the violations of one workload's counts, which are in the order of `set`.
    pub(super) fn add_demand_violations(
        &self,
        violations: &mut Violations,
        demand: &Demand,
        set: &[usize],
        counts: &[u64],
    ) {
        let placed: u64 = counts.iter().sum();
        let has_a_copy = demand.is_duplicated() && placed > 0;
        if !has_a_copy {
            violations.hard.unplaced += demand.total.saturating_sub(placed);
        }
        for spread in &self.spreads {
            violations.hard.excess_skew += spread.excess_skew(set, counts);
        }
        // Every minimum that could be met is added here, and what is met is subtracted below.
        for candidate in self.usable() {
            let offer = &demand.offers[candidate];
            violations.hard.below_min += offer.min.min(offer.limit);
        }
        for (&candidate, &count) in set.iter().zip(counts) {
            let offer = &demand.offers[candidate];
            let beyond_room = count.saturating_sub(offer.room);
            if offer.has_stuck_pods {
                violations.hard.stuck += beyond_room;
            } else {
                violations.beyond_room += beyond_room;
            }
            if count == 0 {
                violations.hard.not_together += 1;
            }
            violations.hard.below_min -= count.min(offer.min).min(offer.limit);
            violations.tier_cost += count * self.candidates[candidate].tier as u64;
        }
        violations.moved += self.count_moves(demand, set, counts);
    }

    /// How many of a workload's running replicas these counts move.
    fn count_moves(&self, demand: &Demand, set: &[usize], counts: &[u64]) -> u64 {
        let running: u64 = demand.offers.iter().map(|offer| offer.current).sum();
        let current = set
            .iter()
            .map(|&candidate| demand.offers[candidate].current);
        if !demand.is_duplicated() {
            let staying = current
                .zip(counts)
                .map(|(current, &count)| current.min(count));
            return running.min(demand.total).saturating_sub(staying.sum());
        }
        let mut moved = running.saturating_sub(current.clone().sum());
        // A copy that follows a divided workload into a new cluster is a move too.
        if running > 0 && self.divides_any() {
            moved += current.filter(|current| *current == 0).count() as u64;
        }
        moved
    }
}
