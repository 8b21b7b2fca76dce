//! Reproduces the replica planner of Federation v1 and KubeFed, number for number.
//!
//! That planner rounds shares up in a fixed order, so it divides 4 replicas over three equal
//! clusters as 2, 2 and 0.

use std::cmp::Reverse;

/// One cluster, as KubeFed's planner sees it.
#[derive(Clone, Copy)]
pub(crate) struct Bucket<'a> {
    pub name: &'a str,
    pub weight: u32,
    pub min: u64,
    /// The lesser of its maximum and its capacity.
    pub limit: u64,
    /// How many replicas it keeps because they run there. It is 0 if running replicas may move.
    pub current: u64,
}

/// The 32-bit FNV-1 hash with which KubeFed orders clusters of equal weight.
fn tie_breaker(cluster: &str, workload_key: &str) -> u32 {
    const OFFSET_BASIS: u32 = 0x811c_9dc5;
    const PRIME: u32 = 0x0100_0193;
    let mut hash = OFFSET_BASIS;
    for byte in cluster.bytes().chain(workload_key.bytes()) {
        hash = hash.wrapping_mul(PRIME) ^ u32::from(byte);
    }
    hash
}

/// Divides `total` as KubeFed would. `workload_key` is the workload's `namespace/name`.
pub(crate) fn divide(total: u64, buckets: &[Bucket<'_>], workload_key: &str) -> Vec<u64> {
    // These are the buckets that can still take replicas, in the order in which they get them.
    let mut open: Vec<usize> = (0..buckets.len()).collect();
    open.sort_by_cached_key(|&index| {
        let Bucket { name, weight, .. } = buckets[index];
        (Reverse(weight), tie_breaker(name, workload_key), name)
    });
    let mut counts = vec![0; buckets.len()];
    let mut remaining = total;
    for &index in &open {
        counts[index] = buckets[index].min.min(buckets[index].limit).min(remaining);
        remaining -= counts[index];
    }
    // Running replicas are assigned in advance, and are then deducted from the bucket's shares.
    let mut preallocated = vec![0; buckets.len()];
    for &index in &open {
        let kept = buckets[index].current.min(buckets[index].limit);
        preallocated[index] = kept.saturating_sub(counts[index]).min(remaining);
        counts[index] += preallocated[index];
        remaining -= preallocated[index];
    }
    loop {
        let to_divide = remaining;
        let weight_of = |index: usize| u64::from(buckets[index].weight);
        let total_weight: u64 = open.iter().map(|&index| weight_of(index)).sum();
        if to_divide == 0 || total_weight == 0 {
            return counts;
        }
        let share_of = |index: usize| (to_divide * weight_of(index)).div_ceil(total_weight);

        // An iteration in which every share is preallocated changes no count. There can be as many
        // of those as replicas, so they are skipped all at once.
        let skipped = open
            .iter()
            .filter_map(|&index| preallocated[index].checked_div(share_of(index)))
            .min()
            .unwrap_or(0);
        for &index in &open {
            preallocated[index] -= skipped * share_of(index);
        }

        // Give each bucket its share, and close those that it would take beyond their limit.
        let mut made_progress = false;
        open.retain(|&index| {
            let share = share_of(index).min(remaining);
            let deducted = share.min(preallocated[index]);
            let wanted = counts[index] + share - deducted;
            let added = wanted.min(buckets[index].limit) - counts[index];
            counts[index] += added;
            preallocated[index] -= deducted;
            remaining -= added;
            made_progress |= deducted + added > 0;
            wanted <= buckets[index].limit
        });
        if !made_progress {
            return counts;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NO_LIMIT: u64 = u64::MAX;
    const EQUAL: Bucket<'_> = bucket(1, 0, NO_LIMIT);
    const CLOSED: Bucket<'_> = bucket(0, 0, 0);

    const fn bucket(weight: u32, min: u64, limit: u64) -> Bucket<'static> {
        Bucket {
            name: "",
            weight,
            min,
            limit,
            current: 0,
        }
    }

    fn running(current: u64) -> Bucket<'static> {
        Bucket { current, ..EQUAL }
    }

    /// Names the buckets from A to D, as KubeFed's own tests do, and divides among them.
    fn plan(total: u64, buckets: &[Bucket<'_>]) -> Vec<u64> {
        let named: Vec<Bucket<'_>> = ["A", "B", "C", "D"]
            .into_iter()
            .zip(buckets)
            .map(|(name, bucket)| Bucket { name, ..*bucket })
            .collect();
        divide(total, &named, "")
    }

    #[test]
    fn the_numbers_are_those_of_kubefeds_planner() {
        assert_eq!(plan(50, &[EQUAL; 3]), [16, 17, 17]);
        assert_eq!(plan(1, &[EQUAL; 2]), [0, 1]);
        assert_eq!(plan(1, &[EQUAL; 4]), [0, 0, 0, 1]);
        assert_eq!(plan(1, &[EQUAL]), [1]);
        assert_eq!(plan(15, &[EQUAL, running(8)]), [7, 8]);
        assert_eq!(plan(15, &[running(6), running(8)]), [7, 8]);
        assert_eq!(plan(50, &[running(10), running(70)]), [0, 50]);
        assert_eq!(plan(50, &[EQUAL, EQUAL, bucket(1, 0, 10)]), [20, 20, 10]);
        assert_eq!(plan(50, &[CLOSED, bucket(1, 0, 10), CLOSED]), [0, 10, 0]);
        assert_eq!(plan(60, &[EQUAL, bucket(5, 0, 10), CLOSED]), [50, 10, 0]);
        assert_eq!(plan(50, &[bucket(0, 20, NO_LIMIT); 3]), [10, 20, 20]);
        assert_eq!(plan(50, &[bucket(0, 0, 2); 3]), [0, 0, 0]);
        assert_eq!(
            plan(50, &[bucket(10000, 0, 10), EQUAL, EQUAL]),
            [10, 20, 20]
        );
    }
}
