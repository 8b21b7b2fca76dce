//! Keeps the totals of groups of seats within a skew of each other.
//!
//! That is so exactly when there is a level with every total from it to the skew above it. Whether a level can be
//! met is monotone on each side, so it is found by bisection.

use std::collections::BTreeMap;

use super::nearest::{self, Bucket};

fn members(groups: &[usize]) -> Vec<Vec<usize>> {
    let mut members = BTreeMap::<usize, Vec<usize>>::new();
    groups
        .iter()
        .enumerate()
        .for_each(|(seat, group)| members.entry(*group).or_default().push(seat));
    members.into_values().collect()
}

/// The difference between the fullest and the emptiest group that holds any. `groups` has each seat's.
pub(crate) fn of(counts: &[u64], groups: &[usize]) -> u64 {
    let totals = members(groups)
        .into_iter()
        .map(|seats| seats.iter().map(|&i| counts[i]).sum::<u64>());
    let totals = Vec::from_iter(totals.filter(|total| *total > 0));
    totals
        .iter()
        .max()
        .zip(totals.iter().min())
        .map_or(0, |(most, least)| most - least)
}

/// The first value from `low` at which `holds`, or `high` if there is none before it.
fn first(mut low: u64, mut high: u64, holds: impl Fn(u64) -> bool) -> u64 {
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle) {
            high = middle
        } else {
            low = middle + 1
        }
    }
    low
}

/// Counts with the same sum that are within `skew`, or as near to that as the bounds allow, and differ little.
pub(crate) fn even_out(counts: &[u64], seats: &[Bucket], groups: &[usize], skew: u64) -> Vec<u64> {
    let (members, total) = (members(groups), counts.iter().sum::<u64>());
    let mut wholes = Vec::from_iter(members.iter().map(|group| {
        let sum = |field: &dyn Fn(usize) -> u64| group.iter().map(|&i| field(i)).sum::<u64>();
        let weight = sum(&|i| seats[i].weight.into())
            .try_into()
            .unwrap_or(u32::MAX);
        let (held, low, high) = (
            sum(&|i| counts[i]),
            sum(&|i| seats[i].low),
            sum(&|i| seats[i].high.max(seats[i].low)),
        );
        Bucket {
            held,
            weight,
            low,
            high,
            ..Bucket::default()
        }
    }));
    let sum = |field: &dyn Fn(&Bucket) -> u64| wholes.iter().map(field).sum::<u64>();
    let too_high = |level| {
        wholes.iter().any(|whole| whole.high < level) || sum(&|whole| whole.low.max(level)) > total
    };
    let highest = first(1, total + 1, too_high) - 1;
    let holds_all = |top| {
        wholes.iter().all(|whole| whole.low <= top) && sum(&|whole| whole.high.min(top)) >= total
    };
    let lowest_top = first(0, total, holds_all);
    let skew = skew.max(lowest_top.saturating_sub(highest));
    // Here as many replicas must be raised to the level as must be brought under its top, which moves the fewest.
    let balanced = |level: u64| {
        sum(&|whole| level.saturating_sub(whole.held))
            >= sum(&|whole| whole.held.saturating_sub(level + skew))
    };
    let level = first(lowest_top.saturating_sub(skew), highest, balanced);
    for whole in &mut wholes {
        (whole.low, whole.high) = (whole.low.max(level), whole.high.min(level + skew));
        whole.room = whole.high;
    }
    let mut evened = counts.to_vec();
    for (group, total) in members.iter().zip(nearest::divide(total, &wholes)) {
        let within = Vec::from_iter(group.iter().map(|&i| Bucket {
            held: counts[i],
            ..seats[i]
        }));
        group
            .iter()
            .zip(nearest::divide(total, &within))
            .for_each(|(&i, count)| evened[i] = count);
    }
    evened
}
