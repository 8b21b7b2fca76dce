//! Divides one workload over a given set of clusters, within their minimums, their room and the
//! limits on skew.
//!
//! A *demand* is a workload and a *candidate* is a cluster. *Room* is how many replicas fit in a
//! cluster now. *Skew* is the gap between the replica totals of groups of clusters, such as
//! regions. A *bucket* is a cluster as the arithmetic in `divide` sees it, and lower *tiers* fill
//! first.

use std::cmp::Reverse;

use skerry_model::spec::policy::Strategy;

use super::{
    evaluate::Violations,
    problem::{Demand, Problem},
};
use crate::divide::{
    incremental::{self, Bucket},
    skew,
};

/// Evening out one spread rule can upset another. This many passes settle all but contrived cases.
const MAX_SKEW_PASSES: usize = 4;

/// How a division treats the minimums that the policy gives to clusters.
#[derive(Clone, Copy, PartialEq)]
enum Minimums {
    /// Every cluster gets at least its minimum.
    Met,
    /// The minimums add up to more than there is, so no cluster gets more than its minimum.
    Shared,
    Ignored,
}

/// Which changes to the current counts a division may make.
#[derive(Clone, Copy, PartialEq)]
enum Changes {
    /// The counts only grow, or only shrink, so no replica moves between clusters.
    OneDirection,
    Any,
}

/// The clusters of a set as buckets, in the workload's own order of rank, which decides ties.
struct RankedBuckets {
    buckets: Vec<Bucket>,
    /// By bucket, its candidate.
    candidates: Vec<usize>,
    /// By bucket, its position in the set.
    positions: Vec<usize>,
}

impl RankedBuckets {
    /// The buckets with the bounds that the minimums imply. `None` if the total cannot meet those.
    fn with_minimums(&self, demand: &Demand, minimums: Minimums) -> Option<Vec<Bucket>> {
        let mut buckets = self.buckets.clone();
        for (bucket, &candidate) in buckets.iter_mut().zip(&self.candidates) {
            let min = demand.offers[candidate].min.min(bucket.max).max(bucket.min);
            match minimums {
                Minimums::Met => bucket.min = min,
                Minimums::Shared => {
                    bucket.room = bucket.room.min(min);
                    bucket.max = min;
                }
                Minimums::Ignored => {}
            }
        }
        let required: u64 = buckets.iter().map(|bucket| bucket.min).sum();
        (required <= demand.total).then_some(buckets)
    }

    /// Puts counts that are in the order of the buckets into the order of the set.
    fn in_set_order(&self, ranked_counts: Vec<u64>) -> Vec<u64> {
        let mut counts = vec![0; self.positions.len()];
        for (&position, count) in self.positions.iter().zip(ranked_counts) {
            counts[position] = count;
        }
        counts
    }
}

impl Problem {
    /// Divides a workload over a set so that every cluster gets a replica, with as few violations
    /// as can be found. The counts are in the order of `set`.
    pub(super) fn split(&self, demand: &Demand, set: &[usize]) -> Vec<u64> {
        if demand.is_duplicated() {
            return set
                .iter()
                .map(|&candidate| demand.offers[candidate].limit.min(demand.total))
                .collect();
        }
        let ranked = self.ranked_buckets(demand, set, 1);
        let mut best: Option<(Violations, Vec<u64>)> = None;
        for minimums in [Minimums::Met, Minimums::Shared, Minimums::Ignored] {
            for changes in [Changes::OneDirection, Changes::Any] {
                let Some(mut buckets) = ranked.with_minimums(demand, minimums) else {
                    continue;
                };
                if changes == Changes::OneDirection {
                    restrict_to_one_direction(demand.total, &mut buckets);
                }
                let counts = self.divide_within_skew(demand.total, &buckets, &ranked.candidates);
                let counts = ranked.in_set_order(counts);
                let mut violations = Violations::default();
                self.add_demand_violations(&mut violations, demand, set, &counts);
                if minimums == Minimums::Met && violations.hard.excess_skew == 0 {
                    return counts;
                }
                if best.as_ref().is_none_or(|(fewest, _)| violations < *fewest) {
                    best = Some((violations, counts));
                }
            }
        }
        match best {
            Some((_, counts)) => counts,
            None => vec![0; set.len()],
        }
    }

    /// Like [`Self::split`], but a cluster may get no replica, and the spread rules are ignored.
    pub(super) fn split_freely(&self, demand: &Demand, set: &[usize]) -> Vec<u64> {
        let ranked = self.ranked_buckets(demand, set, 0);
        let buckets = ranked
            .with_minimums(demand, Minimums::Met)
            .or_else(|| ranked.with_minimums(demand, Minimums::Shared))
            .unwrap_or_default();
        ranked.in_set_order(incremental::divide(demand.total, &buckets))
    }

    fn ranked_buckets(&self, demand: &Demand, set: &[usize], min_each: u64) -> RankedBuckets {
        let mut positions: Vec<usize> = (0..set.len()).collect();
        positions.sort_by_key(|&position| demand.offers[set[position]].rank);
        let candidates: Vec<usize> = positions.iter().map(|&position| set[position]).collect();
        let mut buckets = Vec::with_capacity(set.len());
        for &candidate in &candidates {
            let offer = &demand.offers[candidate];
            buckets.push(Bucket {
                current: offer.current,
                weight: offer.weight,
                tier: self.candidates[candidate].tier,
                min: min_each.min(offer.limit),
                room: offer.room,
                max: offer.limit,
                has_stuck_pods: offer.has_stuck_pods,
            });
        }
        if demand.strategy == Strategy::Packed {
            assign_packing_tiers(demand.total, &mut buckets);
        }
        RankedBuckets {
            buckets,
            candidates,
            positions,
        }
    }

    /// Divides a total, and then evens out each spread rule whose skew is too large. `candidates`
    /// has the candidate of each bucket.
    fn divide_within_skew(&self, total: u64, buckets: &[Bucket], candidates: &[usize]) -> Vec<u64> {
        let mut counts = incremental::divide(total, buckets);
        for _ in 0..MAX_SKEW_PASSES {
            for spread in &self.spreads {
                if let Some(max_skew) = spread.max_skew
                    && spread.excess_skew(candidates, &counts) > 0
                {
                    let groups = spread.skew_groups(candidates);
                    counts = skew::even_out(&counts, buckets, &groups, max_skew);
                }
            }
        }
        counts
    }
}

/// Makes each bucket a tier of its own, so that one fills before the next is used. Within a former
/// tier those in use come first, then any that can take all the rest, then those with most room.
fn assign_packing_tiers(total: u64, buckets: &mut [Bucket]) {
    let in_use = buckets.iter().filter(|bucket| bucket.current > 0);
    let rest = total.saturating_sub(in_use.map(|bucket| bucket.room).sum());
    let mut fill_order: Vec<usize> = (0..buckets.len()).collect();
    fill_order.sort_by_key(|&index| {
        let bucket = &buckets[index];
        (
            bucket.tier,
            Reverse(bucket.current),
            Reverse(bucket.room.min(rest)),
        )
    });
    for (tier, index) in fill_order.into_iter().enumerate() {
        buckets[index].tier = tier;
    }
}

/// Narrows the bounds so that no count shrinks if the total grows, and none grows if it shrinks.
fn restrict_to_one_direction(total: u64, buckets: &mut [Bucket]) {
    let grows = buckets.iter().map(Bucket::starting_count).sum::<u64>() <= total;
    for bucket in buckets {
        let start = bucket.starting_count();
        if grows {
            bucket.min = start;
        } else {
            bucket.room = start;
            bucket.max = start;
        }
    }
}
