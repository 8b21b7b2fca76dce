//! Searches for the set of clusters with the fewest violations. It starts from the set that the
//! weights suggest or the set in use, improves that step by step, and among few clusters falls back
//! on trying every set.
//!
//! A *violation* is a way in which a set falls short of the policy, and a *hard* violation is worth
//! moving running replicas for. A *candidate* is a cluster, a *demand* is a workload, and a higher
//! *tier* is less preferred.

use std::collections::BTreeSet;

use super::{
    evaluate::{Choice, HardViolations, Violations},
    problem::{ClusterSet, Problem},
};

/// With up to this many usable candidates, a set with no hard violation is never missed.
const MAX_CANDIDATES_FOR_EXHAUSTIVE_SEARCH: usize = 10;

impl Problem {
    /// Chooses the clusters, and each workload's count in them.
    pub fn solve(&self) -> Choice {
        let usable: Vec<usize> = self.usable().collect();
        let choice = self.improve_locally(self.starting_choice(&usable), usable.len());
        if choice.violations.hard == HardViolations::default()
            || usable.len() > MAX_CANDIDATES_FOR_EXHAUSTIVE_SEARCH
            || self.cannot_improve(&choice, usable.len())
        {
            return choice;
        }
        match self.best_of(non_empty_subsets(&usable)) {
            Some(best) if best.violations.hard < choice.violations.hard => best,
            _ => choice,
        }
    }

    /// The set that the weights suggest, unless the set in use has fewer hard violations or moves.
    fn starting_choice(&self, usable: &[usize]) -> Choice {
        let suggested = self.evaluate(self.trim_to_limits(self.suggested_set(usable)));
        let mut in_use = usable.to_vec();
        in_use.retain(|&candidate| self.candidates[candidate].in_use);
        let in_use = self.trim_to_limits(in_use);
        if in_use.is_empty() || in_use == suggested.set {
            return suggested;
        }
        let in_use = self.evaluate(in_use);
        let cost = |choice: &Choice| (choice.violations.hard, choice.violations.moved);
        if cost(&in_use) < cost(&suggested) {
            in_use
        } else {
            suggested
        }
    }

    /// The required clusters, and those that would get replicas if each workload were placed alone.
    fn suggested_set(&self, usable: &[usize]) -> ClusterSet {
        let mut set: BTreeSet<usize> = self
            .usable()
            .filter(|&candidate| self.candidates[candidate].required)
            .collect();
        for demand in &self.demands {
            if demand.is_duplicated() {
                continue;
            }
            for (&candidate, count) in usable.iter().zip(self.split_freely(demand, usable)) {
                if count > 0 {
                    set.insert(candidate);
                }
            }
        }
        if !self.divides_any() {
            set.extend(self.clusters_to_copy_to());
        }
        set.into_iter().collect()
    }

    /// Drops clusters until a set is within the limits on their number. Required clusters are kept
    /// first, then those with a minimum, and then the best ranked.
    fn trim_to_limits(&self, mut set: ClusterSet) -> ClusterSet {
        set.sort_by_key(|&candidate| {
            let is_optional = !self.candidates[candidate].required;
            (is_optional, !self.has_minimum(candidate), candidate)
        });
        let mut new_clusters = 0;
        set.retain(|&candidate| {
            if !self.candidates[candidate].is_new {
                return true;
            }
            new_clusters += 1;
            new_clusters <= self.max_new_clusters
        });
        set.truncate(self.max_clusters);
        set.sort_unstable();
        set
    }

    /// Moves to the best neighboring set for as long as that has fewer violations.
    fn improve_locally(&self, mut choice: Choice, usable_count: usize) -> Choice {
        while !self.cannot_improve(&choice, usable_count) {
            let mut neighbors = self.near_neighbors(&choice.set);
            if usable_count > MAX_CANDIDATES_FOR_EXHAUSTIVE_SEARCH {
                neighbors.extend(self.distant_neighbors(&choice));
            }
            match self.best_of(neighbors) {
                Some(next) if next.violations < choice.violations => choice = next,
                _ => break,
            }
        }
        choice
    }

    /// The allowed set with the fewest violations. A tie goes to the better ranked clusters.
    fn best_of(&self, sets: impl IntoIterator<Item = ClusterSet>) -> Option<Choice> {
        sets.into_iter()
            .filter(|set| self.allows(set))
            .map(|set| self.evaluate(set))
            .min_by_key(|choice| (choice.violations, choice.set.iter().sum::<usize>()))
    }

    /// Whether it is plain that no other set could do better.
    fn cannot_improve(&self, choice: &Choice, usable_count: usize) -> bool {
        let Choice {
            set, violations, ..
        } = choice;
        // If every usable cluster is chosen, violations that only more clusters would mend remain.
        let other_hard_violations = HardViolations {
            unplaced: 0,
            too_few: 0,
            ..violations.hard
        };
        if set.len() == usable_count
            && other_hard_violations == HardViolations::default()
            && violations.extra_clusters == 0
        {
            return true;
        }
        // Replicas are in a worse tier because they ran there already or because the better tiers
        // are full. Another set mends neither, unless the limit on clusters kept a better one out.
        let could_use_better_tier =
            violations.tier_cost > 0 && self.divides_any() && set.len() == self.max_clusters;
        let other_violations = Violations {
            tier_cost: 0,
            ..*violations
        };
        !could_use_better_tier && other_violations == Violations::default()
    }
}

/// Every set of one or more of these candidates.
fn non_empty_subsets(candidates: &[usize]) -> impl Iterator<Item = ClusterSet> {
    (1..1_u32 << candidates.len()).map(|mask| {
        let mut subset = Vec::new();
        for (bit, &candidate) in candidates.iter().enumerate() {
            if mask & (1 << bit) != 0 {
                subset.push(candidate);
            }
        }
        subset
    })
}
