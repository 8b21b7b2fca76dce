//! Looks for a less flawed set of clusters: by single changes, by strides, and among few clusters every set.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{Choice, Needs, Problem, Set, Violations};

/// Up to this many candidates, a set that meets every need is never missed.
const EXHAUSTIVE: usize = 10;
/// How many clusters of each sort one step considers, so that its cost does not grow with the fleet.
const SHORTLIST: usize = 4;

impl Problem {
    pub(super) fn repair(&self, mut choice: Choice) -> Choice {
        let rank = |choice: &Choice| (choice.flaws, choice.set.iter().sum::<usize>());
        let usable = Vec::from_iter(self.usable());
        while !self.is_settled(&choice, usable.len()) {
            let mut neighbours = self.neighbours(&choice);
            neighbours.extend(if usable.len() > EXHAUSTIVE {
                self.strides(&choice)
            } else {
                Vec::new()
            });
            let neighbours = neighbours.into_iter().filter(|set| self.allows(set));
            match neighbours
                .map(|set| self.judge(set))
                .min_by_key(rank)
                .filter(|next| next.flaws < choice.flaws)
            {
                Some(next) => choice = next,
                None => break,
            }
        }
        if choice.flaws.needs == Needs::default()
            || usable.len() > EXHAUSTIVE
            || self.is_settled(&choice, usable.len())
        {
            return choice;
        }
        let subset = |mask: u32| {
            Vec::from_iter(
                usable
                    .iter()
                    .enumerate()
                    .filter(|(i, _)| mask >> i & 1 == 1)
                    .map(|(_, c)| *c),
            )
        };
        let every = (1..1 << usable.len())
            .map(subset)
            .filter(|set| self.allows(set))
            .map(|set| self.judge(set));
        every
            .min_by_key(rank)
            .filter(|best| best.flaws.needs < choice.flaws.needs)
            .unwrap_or(choice)
    }

    /// Whether no other set could do better.
    fn is_settled(&self, Choice { set, flaws, .. }: &Choice, usable: usize) -> bool {
        let lacks_only_clusters = Needs {
            unplaced: 0,
            uncovered: 0,
            ..flaws.needs
        } == Needs::default();
        // What is kept from before is outlying for good, and so is what a full set of lower tiers cannot hold.
        let could_be_nearer = flaws.outlying > 0 && self.divides() && set.len() == self.most;
        set.len() == usable && lacks_only_clusters && flaws.scattered == 0
            || !could_be_nearer
                && Violations {
                    outlying: 0,
                    ..*flaws
                } == Violations::default()
    }

    fn room(&self, c: usize) -> u64 {
        self.demands
            .iter()
            .map(|demand| demand.offers[c].room.min(demand.total))
            .sum()
    }

    /// The usable clusters that are not in a set: in order of rank, and with the roomiest first.
    fn outside(&self, set: &Set) -> (Vec<usize>, Vec<usize>) {
        let ranked = Vec::from_iter(self.usable().filter(|c| set.binary_search(c).is_err()));
        let mut roomiest = ranked.clone();
        roomiest.sort_by_cached_key(|&c| Reverse(self.room(c)));
        (ranked, roomiest)
    }

    /// The sets that differ by 2, 4, 8 or more clusters or groups, so that a long way takes few steps.
    fn strides(&self, Choice { set, flaws, .. }: &Choice) -> Vec<Set> {
        let lengths = |most: usize| {
            let doubling = std::iter::successors(Some(2), |length| Some(length * 2));
            doubling
                .take_while(move |length| *length < most)
                .chain([most])
        };
        let changed = |leaving: &[usize], joining: &[usize]| {
            let leaving = BTreeSet::from_iter(leaving);
            let members =
                BTreeSet::from_iter(set.iter().filter(|c| !leaving.contains(c)).chain(joining));
            Vec::from_iter(members.into_iter().copied())
        };
        let (mut widening, roomiest) = self.outside(set);
        let mut tightest = set.clone();
        tightest.sort_by_cached_key(|&c| (self.room(c), Reverse(c)));
        let groups = |c: usize| {
            self.spreads
                .iter()
                .enumerate()
                .flat_map(move |(s, it)| it.covers[c].iter().map(move |g| (s, g)))
        };
        let mut covered = BTreeSet::from_iter(set.iter().flat_map(|&c| groups(c)));
        widening
            .sort_by_cached_key(|&c| groups(c).filter(|group| covered.insert(*group)).count() == 0);

        let lack = (flaws.needs.uncovered.max(flaws.ungrouped) as usize)
            .min(self.most.saturating_sub(set.len()));
        let mut sets =
            Vec::from_iter(lengths(lack.min(widening.len())).map(|n| changed(&[], &widening[..n])));
        sets.extend(
            lengths(set.len().min(roomiest.len())).map(|n| changed(&tightest[..n], &roomiest[..n])),
        );
        sets.extend(lengths(set.len().saturating_sub(1)).map(|n| changed(&tightest[..n], &[])));
        for spread in self.spreads.iter().filter(|_| flaws.needs.skewed > 0) {
            let mut members = BTreeMap::<usize, Set>::new();
            set.iter()
                .for_each(|&c| members.entry(spread.group[c]).or_default().push(c));
            let mut members = Vec::from_iter(members.into_values());
            members.sort_by_cached_key(|group| group.iter().map(|&c| self.room(c)).sum::<u64>());
            let all_but = |kept: usize| members.len().saturating_sub(kept.max(1));
            let drops =
                lengths(all_but(1)).chain(lengths(all_but(1)).chain([spread.fewest]).map(all_but));
            sets.extend(drops.map(|n| changed(&members[..n].concat(), &[])));
        }
        sets
    }

    /// The sets that differ by one cluster added, dropped or swapped, or by one group dropped.
    fn neighbours(&self, Choice { set, .. }: &Choice) -> BTreeSet<Set> {
        let (outside, roomiest) = self.outside(set);
        let mut nearest = roomiest.clone();
        nearest.sort_by_key(|&c| self.candidates[c].tier);
        let has_min = |c: &usize| {
            self.candidates[*c].required
                || self.demands.iter().any(|demand| demand.offers[*c].min > 0)
        };
        let elastic = |c: &usize| {
            self.demands
                .iter()
                .all(|demand| demand.offers[*c].limit > demand.offers[*c].room)
        };
        let mut lists = [&has_min as &dyn Fn(&usize) -> bool, &elastic]
            .map(|test| Vec::from_iter(outside.iter().copied().filter(test)))
            .to_vec();
        let mut tightest = set.clone();
        tightest.sort_by_cached_key(|&c| self.room(c));
        let mut leaving = BTreeSet::from_iter(
            set.iter()
                .rev()
                .take(SHORTLIST)
                .chain(tightest.iter().take(SHORTLIST))
                .copied(),
        );
        let mut sets = BTreeSet::new();
        for spread in &self.spreads {
            let covered = BTreeSet::from_iter(set.iter().flat_map(|&c| &spread.covers[c]));
            let adds = |c: &usize| {
                spread.covers[*c]
                    .iter()
                    .any(|group| !covered.contains(group))
            };
            lists.extend(
                [&outside, &roomiest].map(|all| all.iter().copied().filter(adds).collect()),
            );
            let size = |c: usize| {
                set.iter()
                    .filter(|&&other| spread.group[other] == spread.group[c])
                    .count()
            };
            leaving.extend(set.iter().rev().filter(|&&c| size(c) > 1).take(SHORTLIST));
            for &tight in tightest.iter().take(SHORTLIST) {
                sets.insert(
                    set.iter()
                        .copied()
                        .filter(|&c| spread.group[c] != spread.group[tight])
                        .collect(),
                );
                lists.push(Vec::from_iter(
                    roomiest
                        .iter()
                        .copied()
                        .find(|&c| spread.group[c] == spread.group[tight]),
                ));
            }
        }
        let joining = BTreeSet::from_iter(
            lists
                .iter()
                .chain([&outside, &roomiest, &nearest])
                .flat_map(|list| list.iter().take(SHORTLIST)),
        );
        for left in leaving.into_iter().map(Some).chain([None]) {
            for joined in joining.iter().map(|&&c| Some(c)).chain([None]) {
                let members = BTreeSet::from_iter(
                    set.iter()
                        .copied()
                        .filter(|c| Some(*c) != left)
                        .chain(joined),
                );
                sets.insert(members.into_iter().collect());
            }
        }
        sets
    }
}
