//! Divides a count in proportion to weights by Webster's method, within bounds. It spreads assumed
//! pods over nodes, and callers use it to divide replicas among clusters.
//!
//! The method hands out replicas one by one to the bucket with the highest
//! `weight / (2 * count + 1)`. Unlike the method of largest remainders, it never takes a replica
//! from a bucket when the total grows. A bucket's count at a given threshold has a closed form, so
//! the threshold is found by bisection, and the cost does not depend on the total.

use std::cmp::Ordering;

/// One recipient of replicas, such as a node or a cluster.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    pub weight: u32,
    /// It gets at least this many, even if that exceeds `max` or the total.
    pub min: u64,
    pub max: u64,
}

/// How many fractional bits a threshold has. With 32-bit weights, raising a threshold by one step
/// gives no bucket more than one replica.
const FRACTION_BITS: u32 = 32;

impl Bucket {
    /// The bucket's count when each unit of weight earns half of `threshold` in replicas.
    fn count_at(self, threshold: u64) -> u64 {
        let doubled = (u128::from(self.weight) * u128::from(threshold)) >> FRACTION_BITS;
        let count = u64::try_from(doubled.div_ceil(2)).unwrap_or(u64::MAX);
        count.min(self.max).max(self.min)
    }
}

/// Gives each bucket at least its `min`, and then as much of `total` as the bounds allow. Ties go
/// to the earlier bucket.
pub fn divide(total: u64, buckets: &[Bucket]) -> Vec<u64> {
    let Thresholds { fits, exceeds } = Thresholds::around(total, buckets);
    let mut counts: Vec<u64> = buckets.iter().map(|bucket| bucket.count_at(fits)).collect();

    // What is left goes, one replica each, to the best of the buckets that would grow next.
    let left = total.saturating_sub(sum_at(fits, buckets));
    let left = usize::try_from(left).unwrap_or(usize::MAX);
    let mut growing: Vec<usize> = (0..buckets.len())
        .filter(|&index| buckets[index].count_at(exceeds) > counts[index])
        .collect();
    if left < growing.len() {
        growing.select_nth_unstable_by(left, |&a, &b| {
            compare_claims(buckets, &counts, b, a).then(a.cmp(&b))
        });
        growing.truncate(left);
    }
    for index in growing {
        counts[index] += 1;
    }
    counts
}

/// Compares `weight / (2 * count + 1)` of buckets `a` and `b` exactly, by cross-multiplying.
fn compare_claims(buckets: &[Bucket], counts: &[u64], a: usize, b: usize) -> Ordering {
    let claim_of_a = u128::from(buckets[a].weight) * u128::from(2 * counts[b] + 1);
    let claim_of_b = u128::from(buckets[b].weight) * u128::from(2 * counts[a] + 1);
    claim_of_a.cmp(&claim_of_b)
}

fn sum_at(threshold: u64, buckets: &[Bucket]) -> u64 {
    buckets
        .iter()
        .map(|bucket| bucket.count_at(threshold))
        .fold(0, u64::saturating_add)
}

/// Two thresholds that enclose the one at which the counts add up to the total.
struct Thresholds {
    /// At this threshold the counts add up to at most the total, unless the minimums exceed it.
    fits: u64,
    /// At this threshold they add up to more, unless the maximums prevent that.
    exceeds: u64,
}

impl Thresholds {
    /// Finds thresholds so close that no bucket's count differs by more than one between them.
    fn around(total: u64, buckets: &[Bucket]) -> Self {
        let mut thresholds = Self {
            fits: 0,
            exceeds: u64::MAX,
        };
        // Without bounds or rounding, the threshold would be half of the first guess.
        let weights: u128 = buckets.iter().map(|bucket| u128::from(bucket.weight)).sum();
        let guess = (u128::from(total) << (FRACTION_BITS + 2)) / weights.max(1);
        let mut guess = u64::try_from(guess).unwrap_or(u64::MAX).max(1);
        while guess < thresholds.exceeds {
            thresholds.narrow(guess, total, buckets);
            guess = guess.saturating_mul(4);
        }
        while !thresholds.are_close(buckets) {
            let middle = thresholds.fits.midpoint(thresholds.exceeds);
            thresholds.narrow(middle, total, buckets);
        }
        thresholds
    }

    fn narrow(&mut self, threshold: u64, total: u64, buckets: &[Bucket]) {
        if sum_at(threshold, buckets) <= total {
            self.fits = threshold;
        } else {
            self.exceeds = threshold;
        }
    }

    fn are_close(&self, buckets: &[Bucket]) -> bool {
        let growth = |bucket: &Bucket| bucket.count_at(self.exceeds) - bucket.count_at(self.fits);
        self.exceeds - self.fits <= 1 || buckets.iter().all(|bucket| growth(bucket) <= 1)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    /// Webster's method as it is defined, with no shortcuts.
    fn one_by_one(total: u64, buckets: &[Bucket]) -> Vec<u64> {
        let mut counts: Vec<u64> = buckets.iter().map(|bucket| bucket.min).collect();
        while counts.iter().sum::<u64>() < total {
            let open = (0..buckets.len())
                .filter(|&index| buckets[index].weight > 0 && counts[index] < buckets[index].max);
            let claim = |index: usize, against: usize| {
                u128::from(buckets[index].weight) * u128::from(2 * counts[against] + 1)
            };
            let best = open.reduce(|a, b| if claim(b, a) > claim(a, b) { b } else { a });
            let Some(best) = best else {
                break;
            };
            counts[best] += 1;
        }
        counts
    }

    #[test]
    fn bisection_agrees_with_handing_out_one_by_one() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..3000 {
            let max_weight = [3, 200, u32::MAX][random.random_range(0..3)];
            let mut buckets = Vec::new();
            for _ in 0..random.random_range(1..7) {
                let min = random.random_range(0..3);
                buckets.push(Bucket {
                    weight: random.random_range(0..=max_weight),
                    min,
                    max: min + random.random_range(0..40),
                });
            }
            let total = random.random_range(0..100);
            assert_eq!(
                divide(total, &buckets),
                one_by_one(total, &buckets),
                "{total} over {buckets:?}"
            );
        }
    }
}
