//! States the choice of clusters as a problem in numbers. A cluster is known only by its index in
//! [`Problem::candidates`], and a workload by its index in [`Problem::demands`].
//!
//! *Room* is how many replicas fit in a cluster now. An *elastic* cluster has a node autoscaler.
//! Under the `Duplicate` strategy, each chosen cluster gets a *copy* with the full replica count.

use std::collections::BTreeSet;

use skerry_model::spec::policy::Strategy;

use crate::divide::skew;

/// Indexes of candidates, in ascending order.
pub(super) type ClusterSet = Vec<usize>;

/// The clusters to choose from, the workloads to place in them, and the rules on the chosen set.
pub(crate) struct Problem {
    /// The best ranked come first.
    pub candidates: Vec<Candidate>,
    pub demands: Vec<Demand>,
    pub min_clusters: usize,
    pub max_clusters: usize,
    /// How many clusters may be chosen that the rest of the application does not use.
    pub max_new_clusters: usize,
    pub spreads: Vec<Spread>,
}

/// One cluster that may be chosen.
pub(crate) struct Candidate {
    /// It takes only what does not fit in the lower tiers. The best tier is 0.
    pub tier: usize,
    /// It runs these workloads now, under rules that have not changed.
    pub in_use: bool,
    /// It has a workload that cannot move.
    pub required: bool,
    /// The rest of the application does not use it, so it counts toward `max_new_clusters`.
    pub is_new: bool,
    /// It has room for the fewest replicas of each workload that are worth starting, or is in use
    /// already.
    pub usable: bool,
}

/// One workload to place.
pub(crate) struct Demand {
    /// How many replicas it has.
    pub total: u64,
    pub strategy: Strategy,
    /// By candidate.
    pub offers: Vec<Offer>,
}

/// What one cluster can take of one workload.
#[derive(Clone, Copy, Default)]
pub(crate) struct Offer {
    /// The count to stay near. It is 0 when the workload is divided afresh.
    pub current: u64,
    pub weight: u32,
    /// The minimum that the policy asks for.
    pub min: u64,
    /// How many replicas fit now.
    pub room: u64,
    /// How many it may be given. This is above `room` if it is elastic or has stuck pods.
    pub limit: u64,
    /// Pods beyond `room` have stayed unschedulable or unready there.
    pub has_stuck_pods: bool,
    /// The cluster's rank for this workload alone, which breaks ties. The best is 0.
    pub rank: usize,
}

/// One rule that spreads the clusters over groups, such as regions.
pub(crate) struct Spread {
    /// By candidate, the groups that it counts toward. A cluster may span several zones.
    pub groups_of: Vec<Vec<usize>>,
    /// By candidate, the one group in which its replicas are added up to measure skew.
    pub skew_group_of: Vec<usize>,
    /// How many groups must be covered.
    pub min_groups: usize,
    /// How many groups to cover if that moves no replica.
    pub preferred_groups: usize,
    pub max_skew: Option<u64>,
}

impl Problem {
    /// The indexes of the usable candidates.
    pub(super) fn usable(&self) -> impl Iterator<Item = usize> {
        (0..self.candidates.len()).filter(|&candidate| self.candidates[candidate].usable)
    }

    /// Whether some workload is divided among the clusters, rather than copied to each.
    pub(super) fn divides_any(&self) -> bool {
        self.demands.iter().any(|demand| !demand.is_duplicated())
    }

    /// Whether the policy asks for a minimum of some workload in a candidate.
    pub(super) fn has_minimum(&self, candidate: usize) -> bool {
        let mut demands = self.demands.iter();
        demands.any(|demand| demand.offers[candidate].min > 0)
    }

    /// Whether a set is within the limits on the number of clusters.
    pub(super) fn allows(&self, set: &[usize]) -> bool {
        let is_new = |candidate: &&usize| self.candidates[**candidate].is_new;
        set.len() <= self.max_clusters && set.iter().filter(is_new).count() <= self.max_new_clusters
    }

    /// The clusters that should have a copy if every workload is under `Duplicate`: those in use,
    /// and those of the best class. The caller must check that no workload is divided.
    pub(super) fn clusters_to_copy_to(&self) -> impl Iterator<Item = usize> {
        // A cluster that has the room now is of a better class than one that must grow.
        let class_of = |candidate: usize| {
            let mut offers = self.demands.iter().map(|demand| &demand.offers[candidate]);
            let must_grow = offers.any(|offer| offer.room < offer.limit);
            (must_grow, self.candidates[candidate].tier)
        };
        let best_class = self.usable().map(class_of).min();
        self.usable().filter(move |&candidate| {
            self.candidates[candidate].in_use || Some(class_of(candidate)) == best_class
        })
    }
}

impl Demand {
    pub(super) fn is_duplicated(&self) -> bool {
        self.strategy == Strategy::Duplicate
    }
}

impl Spread {
    /// The groups that a set of candidates covers.
    pub fn covered_groups(&self, set: &[usize]) -> BTreeSet<usize> {
        set.iter()
            .flat_map(|&candidate| &self.groups_of[candidate])
            .copied()
            .collect()
    }

    /// The skew group of each candidate in a set.
    pub(super) fn skew_groups(&self, set: &[usize]) -> Vec<usize> {
        set.iter()
            .map(|&candidate| self.skew_group_of[candidate])
            .collect()
    }

    /// The skew of one workload's counts, which are in the order of `set`.
    pub fn skew(&self, set: &[usize], counts: &[u64]) -> u64 {
        skew::measure(counts, &self.skew_groups(set))
    }

    /// By how much those counts exceed `max_skew`.
    pub(super) fn excess_skew(&self, set: &[usize], counts: &[u64]) -> u64 {
        match self.max_skew {
            Some(max_skew) => self.skew(set, counts).saturating_sub(max_skew),
            None => 0,
        }
    }
}
