//! Looks for a less flawed set of clusters: one change at a time, and among few clusters every set.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{Choice, Flaws, Needs, Problem, Set};

/// Up to this many candidates, a set that meets every need is never missed.
const EXHAUSTIVE: usize = 10;
/// How many clusters of each sort one step considers, so that its cost does not grow with the fleet.
const SHORTLIST: usize = 4;

impl Problem {
    pub(super) fn repair(&self, mut choice: Choice) -> Choice {
        let rank = |choice: &Choice| (choice.flaws, choice.set.iter().sum::<usize>());
        let usable = Vec::from_iter(self.usable());
        while !self.is_settled(&choice, usable.len()) {
            let neighbours = self.neighbours(&choice).into_iter().filter(|set| self.allows(set));
            match neighbours.map(|set| self.judge(set)).min_by_key(rank).filter(|next| next.flaws < choice.flaws) {
                Some(next) => choice = next,
                None => break,
            }
        }
        if choice.flaws.needs == Needs::default() || usable.len() > EXHAUSTIVE || self.is_settled(&choice, usable.len())
        {
            return choice;
        }
        let subset =
            |mask: u32| Vec::from_iter(usable.iter().enumerate().filter(|(i, _)| mask >> i & 1 == 1).map(|(_, c)| *c));
        let every = (1..1 << usable.len()).map(subset).filter(|set| self.allows(set)).map(|set| self.judge(set));
        every.min_by_key(rank).filter(|best| best.flaws.needs < choice.flaws.needs).unwrap_or(choice)
    }

    /// Whether no other set could do better.
    fn is_settled(&self, Choice { set, flaws, .. }: &Choice, usable: usize) -> bool {
        let lacks_only_clusters = Needs { unplaced: 0, uncovered: 0, ..flaws.needs } == Needs::default();
        // What is kept from before is outlying for good, and so is what a full set of lower tiers cannot hold.
        let could_be_nearer = flaws.outlying > 0 && self.divides() && set.len() == self.most;
        set.len() == usable && lacks_only_clusters && flaws.scattered == 0
            || !could_be_nearer && Flaws { outlying: 0, ..*flaws } == Flaws::default()
    }

    /// The sets that differ by one cluster added, dropped or swapped, or by one group dropped.
    fn neighbours(&self, Choice { set, .. }: &Choice) -> BTreeSet<Set> {
        let room = |c: usize| self.demands.iter().map(|demand| demand.offers[c].room.min(demand.total)).sum::<u64>();
        let outside = Vec::from_iter(self.usable().filter(|c| set.binary_search(c).is_err()));
        let mut roomiest = outside.clone();
        roomiest.sort_by_cached_key(|&c| Reverse(room(c)));
        let mut nearest = roomiest.clone();
        nearest.sort_by_key(|&c| self.candidates[c].tier);
        let has_min =
            |c: &usize| self.candidates[*c].required || self.demands.iter().any(|demand| demand.offers[*c].min > 0);
        let elastic = |c: &usize| self.demands.iter().all(|demand| demand.offers[*c].limit > demand.offers[*c].room);
        let mut lists = [&has_min as &dyn Fn(&usize) -> bool, &elastic]
            .map(|test| Vec::from_iter(outside.iter().copied().filter(test)))
            .to_vec();
        let mut tightest = set.clone();
        tightest.sort_by_cached_key(|&c| room(c));
        let mut leaving =
            BTreeSet::from_iter(set.iter().rev().take(SHORTLIST).chain(tightest.iter().take(SHORTLIST)).copied());
        let mut sets = BTreeSet::new();
        for spread in &self.spreads {
            let covered = BTreeSet::from_iter(set.iter().flat_map(|&c| &spread.covers[c]));
            let adds = |c: &usize| spread.covers[*c].iter().any(|group| !covered.contains(group));
            lists.extend([&outside, &roomiest].map(|all| all.iter().copied().filter(adds).collect()));
            let size = |c: usize| set.iter().filter(|&&other| spread.group[other] == spread.group[c]).count();
            leaving.extend(set.iter().rev().filter(|&&c| size(c) > 1).take(SHORTLIST));
            for &tight in tightest.iter().take(SHORTLIST) {
                sets.insert(set.iter().copied().filter(|&c| spread.group[c] != spread.group[tight]).collect());
                lists.push(Vec::from_iter(roomiest.iter().copied().find(|&c| spread.group[c] == spread.group[tight])));
            }
        }
        let joining = BTreeSet::from_iter(
            lists.iter().chain([&outside, &roomiest, &nearest]).flat_map(|list| list.iter().take(SHORTLIST)),
        );
        for left in leaving.into_iter().map(Some).chain([None]) {
            for joined in joining.iter().map(|&&c| Some(c)).chain([None]) {
                let members = BTreeSet::from_iter(set.iter().copied().filter(|c| Some(*c) != left).chain(joined));
                sets.insert(members.into_iter().collect());
            }
        }
        sets
    }
}
