//! Keeps the totals of groups of buckets within a skew of each other.
//!
//! The totals are within a skew exactly when there is a level such that each lies between that
//! level and the level plus the skew. Whether the bounds allow a level is monotone on each side, so
//! the level is found by bisection.
//!
//! A bucket stands for a cluster that is given replicas, and a group for something like a region.
//! The *skew* is the difference between the largest and the smallest total, as in a pod's topology
//! spread constraint.

use std::collections::BTreeMap;

use super::incremental::{self, Bucket};

/// The indexes of each group's buckets. `group_of` has the group of each bucket.
fn members_by_group(group_of: &[usize]) -> Vec<Vec<usize>> {
    let mut members = BTreeMap::<usize, Vec<usize>>::new();
    for (bucket, &group) in group_of.iter().enumerate() {
        members.entry(group).or_default().push(bucket);
    }
    members.into_values().collect()
}

/// The difference between the fullest and the emptiest group that has any replicas. `group_of` has
/// the group of each count.
pub(crate) fn measure(counts: &[u64], group_of: &[usize]) -> u64 {
    let mut largest = 0;
    let mut smallest = u64::MAX;
    for members in members_by_group(group_of) {
        let total: u64 = members.iter().map(|&index| counts[index]).sum();
        if total > 0 {
            largest = largest.max(total);
            smallest = smallest.min(total);
        }
    }
    largest.saturating_sub(smallest)
}

/// Returns counts with the same sum whose groups are within `max_skew`, or as near to that as the
/// buckets' bounds allow. It moves as few replicas as it can.
pub(crate) fn even_out(
    counts: &[u64],
    buckets: &[Bucket],
    group_of: &[usize],
    max_skew: u64,
) -> Vec<u64> {
    let total: u64 = counts.iter().sum();
    let members = members_by_group(group_of);
    let mut groups: Vec<Bucket> = members
        .iter()
        .map(|members| merge_buckets(members, counts, buckets))
        .collect();
    let band = Band::find(&groups, total, max_skew);
    for group in &mut groups {
        group.min = group.min.max(band.bottom);
        group.max = group.max.min(band.top);
        group.room = group.max;
    }

    let mut evened = counts.to_vec();
    for (members, group_total) in members.iter().zip(incremental::divide(total, &groups)) {
        let within_group: Vec<Bucket> = members
            .iter()
            .map(|&index| Bucket {
                current: counts[index],
                ..buckets[index]
            })
            .collect();
        let divided = incremental::divide(group_total, &within_group);
        for (&index, count) in members.iter().zip(divided) {
            evened[index] = count;
        }
    }
    evened
}

/// One bucket that stands for all the members of a group.
fn merge_buckets(members: &[usize], counts: &[u64], buckets: &[Bucket]) -> Bucket {
    let mut merged = Bucket::default();
    for &index in members {
        let bucket = &buckets[index];
        merged.current += counts[index];
        merged.weight = merged.weight.saturating_add(bucket.weight);
        merged.min += bucket.min;
        merged.max += bucket.max.max(bucket.min);
    }
    merged
}

/// The range that every group's total is brought into.
struct Band {
    bottom: u64,
    top: u64,
}

impl Band {
    /// Finds the band that moves the fewest replicas. It is wider than `max_skew` only if the
    /// groups' bounds force that.
    fn find(groups: &[Bucket], total: u64, max_skew: u64) -> Self {
        let is_bottom_too_high = |bottom: u64| {
            groups.iter().any(|group| group.max < bottom)
                || sum_over(groups, |group| group.min.max(bottom)) > total
        };
        let highest_bottom = bisect(1, total + 1, is_bottom_too_high) - 1;
        let is_top_high_enough = |top: u64| {
            groups.iter().all(|group| group.min <= top)
                && sum_over(groups, |group| group.max.min(top)) >= total
        };
        let lowest_top = bisect(0, total, is_top_high_enough);
        let skew = max_skew.max(lowest_top.saturating_sub(highest_bottom));

        // The fewest replicas move where as many must be added to reach the bottom as must be
        // removed to get under the top.
        let adds_as_many_as_it_removes = |bottom: u64| {
            let added = sum_over(groups, |group| bottom.saturating_sub(group.current));
            let removed = sum_over(groups, |group| group.current.saturating_sub(bottom + skew));
            added >= removed
        };
        let lowest_bottom = lowest_top.saturating_sub(skew);
        let bottom = bisect(lowest_bottom, highest_bottom, adds_as_many_as_it_removes);
        Self {
            bottom,
            top: bottom + skew,
        }
    }
}

fn sum_over(groups: &[Bucket], value: impl Fn(&Bucket) -> u64) -> u64 {
    groups.iter().map(value).sum()
}

/// The first value from `low` for which a monotone test holds, or `high` if none before it does.
fn bisect(mut low: u64, mut high: u64, holds: impl Fn(u64) -> bool) -> u64 {
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}
