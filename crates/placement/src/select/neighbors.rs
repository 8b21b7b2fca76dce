//! Proposes the sets of clusters that one step of the search tries next: near neighbors, which
//! differ by one cluster or group, and distant neighbors, which differ by many.
//!
//! The search looks for the set of clusters, or *candidates*, with the fewest violations of the
//! policy. *Room* is how many replicas fit in a cluster. A *group* is a set of clusters under a
//! spread rule, such as a region, and *skew* is the gap between the groups' replica totals.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    evaluate::Choice,
    problem::{ClusterSet, Problem, Spread},
};

/// How many clusters of each sort one step tries, so that its cost does not grow with the fleet.
const SHORTLIST_LENGTH: usize = 4;

/// The usable candidates that are not in a set, in two orders.
struct Unchosen {
    by_rank: Vec<usize>,
    most_room_first: Vec<usize>,
}

/// The first few of these candidates that pass a test.
fn shortlist(candidates: &[usize], test: impl Fn(usize) -> bool) -> impl Iterator<Item = usize> {
    let candidates = candidates.iter().copied();
    candidates
        .filter(move |&candidate| test(candidate))
        .take(SHORTLIST_LENGTH)
}

/// The first few of these candidates.
fn first_few(candidates: &[usize]) -> &[usize] {
    &candidates[..candidates.len().min(SHORTLIST_LENGTH)]
}

/// A set without the candidates in `removed`, and with those in `added`.
fn replace(set: &[usize], removed: &[usize], added: &[usize]) -> ClusterSet {
    let removed: BTreeSet<usize> = removed.iter().copied().collect();
    let kept = set.iter().filter(|candidate| !removed.contains(candidate));
    let mut changed: ClusterSet = kept.chain(added).copied().collect();
    changed.sort_unstable();
    changed
}

/// The numbers 2, 4, 8 and so on that are below `max`, and then `max` itself.
fn doubling_up_to(max: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(2), |size| Some(size * 2))
        .take_while(move |size| *size < max)
        .chain([max])
}

impl Problem {
    /// How many replicas of all workloads a candidate has room for.
    fn total_room(&self, candidate: usize) -> u64 {
        self.demands
            .iter()
            .map(|demand| demand.offers[candidate].room.min(demand.total))
            .sum()
    }

    /// Whether a candidate may be given more than its room of every workload.
    fn can_exceed_room(&self, candidate: usize) -> bool {
        let mut offers = self.demands.iter().map(|demand| &demand.offers[candidate]);
        offers.all(|offer| offer.limit > offer.room)
    }

    fn unchosen(&self, set: &[usize]) -> Unchosen {
        let by_rank: Vec<usize> = self
            .usable()
            .filter(|candidate| set.binary_search(candidate).is_err())
            .collect();
        let mut most_room_first = by_rank.clone();
        most_room_first.sort_by_cached_key(|&candidate| Reverse(self.total_room(candidate)));
        Unchosen {
            by_rank,
            most_room_first,
        }
    }

    /// The set itself, and those that differ from it by one cluster added, dropped or swapped, or
    /// by one spread group dropped.
    pub(super) fn near_neighbors(&self, set: &[usize]) -> BTreeSet<ClusterSet> {
        let mut least_room_first = set.to_vec();
        least_room_first.sort_by_cached_key(|&candidate| self.total_room(candidate));
        let smallest = first_few(&least_room_first);

        let mut neighbors = BTreeSet::from([set.to_vec()]);
        let additions = self.worth_adding(set, smallest);
        for &added in &additions {
            neighbors.insert(replace(set, &[], &[added]));
        }
        for removed in self.worth_removing(set, smallest) {
            neighbors.insert(replace(set, &[removed], &[]));
            for &added in &additions {
                neighbors.insert(replace(set, &[removed], &[added]));
            }
        }
        for spread in &self.spreads {
            for &small in smallest {
                let group = spread.skew_group_of[small];
                let mut without_group = set.to_vec();
                without_group.retain(|&candidate| spread.skew_group_of[candidate] != group);
                neighbors.insert(without_group);
            }
        }
        neighbors
    }

    /// The clusters outside a set that are most likely to mend a violation. `smallest` are the
    /// clusters in the set with the least room.
    fn worth_adding(&self, set: &[usize], smallest: &[usize]) -> BTreeSet<usize> {
        let Unchosen {
            by_rank,
            most_room_first,
        } = self.unchosen(set);
        let mut best_tier_first = most_room_first.clone();
        best_tier_first.sort_by_key(|&candidate| self.candidates[candidate].tier);
        let is_asked_for =
            |candidate: usize| self.candidates[candidate].required || self.has_minimum(candidate);

        let mut additions = BTreeSet::new();
        additions.extend(first_few(&by_rank));
        additions.extend(first_few(&most_room_first));
        additions.extend(first_few(&best_tier_first));
        additions.extend(shortlist(&by_rank, is_asked_for));
        additions.extend(shortlist(&by_rank, |candidate| {
            self.can_exceed_room(candidate)
        }));
        for spread in &self.spreads {
            let covered = spread.covered_groups(set);
            let covers_new_group = |candidate: usize| {
                let mut groups = spread.groups_of[candidate].iter();
                groups.any(|group| !covered.contains(group))
            };
            additions.extend(shortlist(&by_rank, covers_new_group));
            additions.extend(shortlist(&most_room_first, covers_new_group));
            // A group with little room causes skew, which a larger cluster in that group may mend.
            for &small in smallest {
                let group = spread.skew_group_of[small];
                let is_in_group = |candidate: &&usize| spread.skew_group_of[**candidate] == group;
                if let Some(&largest) = most_room_first.iter().find(is_in_group) {
                    additions.insert(largest);
                }
            }
        }
        additions
    }

    /// The clusters that a set can best do without: the worst ranked, the `smallest`, and the worst
    /// ranked of those that are not alone in their spread group.
    fn worth_removing(&self, set: &[usize], smallest: &[usize]) -> BTreeSet<usize> {
        let worst_first = || set.iter().rev().copied();
        let mut removals: BTreeSet<usize> = worst_first().take(SHORTLIST_LENGTH).collect();
        removals.extend(smallest);
        for spread in &self.spreads {
            let shares_group = |&candidate: &usize| {
                let group = spread.skew_group_of[candidate];
                set.iter()
                    .any(|&other| other != candidate && spread.skew_group_of[other] == group)
            };
            removals.extend(worst_first().filter(shares_group).take(SHORTLIST_LENGTH));
        }
        removals
    }

    /// The sets that differ from a choice by 2, 4, 8 or more clusters or groups, so that a large
    /// change takes few steps.
    pub(super) fn distant_neighbors(&self, choice: &Choice) -> Vec<ClusterSet> {
        let Choice {
            set, violations, ..
        } = choice;
        let Unchosen {
            by_rank,
            most_room_first,
        } = self.unchosen(set);
        let mut least_room_first = set.clone();
        least_room_first
            .sort_by_cached_key(|&candidate| (self.total_room(candidate), Reverse(candidate)));
        let mut neighbors = Vec::new();

        // Add clusters, as far as clusters or groups are lacking.
        let additions = self.new_groups_first(set, by_rank);
        let lacking = violations
            .hard
            .too_few
            .max(violations.missing_preferred_groups) as usize;
        let allowed = self.max_clusters.saturating_sub(set.len());
        for count in doubling_up_to(lacking.min(allowed).min(additions.len())) {
            neighbors.push(replace(set, &[], &additions[..count]));
        }
        // Swap the clusters with the least room for those with the most.
        for count in doubling_up_to(set.len().min(most_room_first.len())) {
            neighbors.push(replace(
                set,
                &least_room_first[..count],
                &most_room_first[..count],
            ));
        }
        // Drop the clusters with the least room.
        for count in doubling_up_to(set.len().saturating_sub(1)) {
            neighbors.push(replace(set, &least_room_first[..count], &[]));
        }
        if violations.hard.excess_skew > 0 {
            for spread in &self.spreads {
                neighbors.extend(self.without_smallest_groups(set, spread));
            }
        }
        neighbors
    }

    /// Moves to the front each candidate that covers a spread group which neither the set nor an
    /// earlier candidate covers. Otherwise the order stays.
    fn new_groups_first(&self, set: &[usize], candidates: Vec<usize>) -> Vec<usize> {
        let mut covered: Vec<BTreeSet<usize>> = self
            .spreads
            .iter()
            .map(|spread| spread.covered_groups(set))
            .collect();
        let mut first = Vec::with_capacity(candidates.len());
        let mut rest = Vec::new();
        for candidate in candidates {
            let mut covers_new_group = false;
            for (spread, covered) in self.spreads.iter().zip(&mut covered) {
                for &group in &spread.groups_of[candidate] {
                    covers_new_group |= covered.insert(group);
                }
            }
            if covers_new_group {
                first.push(candidate);
            } else {
                rest.push(candidate);
            }
        }
        first.extend(rest);
        first
    }

    /// The sets that drop the groups with the least room, which are the ones that cause skew. They
    /// drop 2, 4, 8 or more groups, or keep that many, or keep just as many as the rule requires.
    fn without_smallest_groups(&self, set: &[usize], spread: &Spread) -> Vec<ClusterSet> {
        let mut by_group = BTreeMap::<usize, ClusterSet>::new();
        for &candidate in set {
            let group = spread.skew_group_of[candidate];
            by_group.entry(group).or_default().push(candidate);
        }
        let mut groups: Vec<ClusterSet> = by_group.into_values().collect();
        groups.sort_by_cached_key(|members| {
            let rooms = members.iter().map(|&candidate| self.total_room(candidate));
            rooms.sum::<u64>()
        });

        let max_dropped = groups.len().saturating_sub(1);
        let mut drop_counts: Vec<usize> = doubling_up_to(max_dropped).collect();
        for kept in doubling_up_to(max_dropped).chain([spread.min_groups]) {
            drop_counts.push(groups.len().saturating_sub(kept.max(1)));
        }
        drop_counts
            .into_iter()
            .map(|count| replace(set, &groups[..count].concat(), &[]))
            .collect()
    }
}
