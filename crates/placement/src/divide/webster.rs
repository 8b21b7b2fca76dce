//! Webster's method, with bounds.
//!
//! Replicas are handed out one by one to the seat with the highest `weight / (2 * held + 1)`. Unlike largest
//! remainders, this never takes a replica from a seat when the total grows. The count at a given threshold has a closed
//! form, so the threshold is found by bisection and the cost does not depend on the total.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bucket {
    pub weight: u32,
    pub low: u64,
    pub high: u64,
}

/// Fractional bits of a threshold. With 32-bit weights, one step of it gives no seat more than one replica.
const PRECISION: u32 = 32;

impl Bucket {
    fn at(self, threshold: u64) -> u64 {
        let quota = (u128::from(self.weight) * u128::from(threshold)) >> PRECISION;
        u64::try_from(quota.div_ceil(2))
            .unwrap_or(u64::MAX)
            .min(self.high)
            .max(self.low)
    }
}

/// Gives each seat at least `low`, and then as much of `total` as the bounds allow. Ties go to the earlier seat.
pub(crate) fn divide(total: u64, seats: &[Bucket]) -> Vec<u64> {
    let sum_at = |threshold| {
        seats
            .iter()
            .map(|seat| seat.at(threshold))
            .fold(0, u64::saturating_add)
    };
    let weights: u128 = seats.iter().map(|seat| u128::from(seat.weight)).sum();
    // Without bounds or rounding, the threshold would be half of this.
    let mut guess = u64::try_from((u128::from(total) << (PRECISION + 2)) / weights.max(1))
        .unwrap_or(u64::MAX)
        .max(1);
    let (mut fits, mut exceeds) = (0, u64::MAX);
    while guess < exceeds {
        *(if sum_at(guess) <= total {
            &mut fits
        } else {
            &mut exceeds
        }) = guess;
        guess = guess.saturating_mul(4);
    }
    // It is near enough once it leaves no seat in doubt by more than one replica.
    while exceeds - fits > 1
        && seats
            .iter()
            .any(|seat| seat.at(exceeds) - seat.at(fits) > 1)
    {
        let middle = fits.midpoint(exceeds);
        *(if sum_at(middle) <= total {
            &mut fits
        } else {
            &mut exceeds
        }) = middle;
    }
    let mut counts: Vec<u64> = seats.iter().map(|seat| seat.at(fits)).collect();
    let mut next: Vec<usize> = (0..seats.len())
        .filter(|&i| seats[i].at(exceeds) > counts[i])
        .collect();
    let claim = |i: usize, against: usize| {
        u128::from(seats[i].weight) * u128::from(2 * counts[against] + 1)
    };
    let left = usize::try_from(total.saturating_sub(sum_at(fits))).unwrap_or(usize::MAX);
    if left < next.len() {
        next.select_nth_unstable_by(left, |&a, &b| claim(b, a).cmp(&claim(a, b)).then(a.cmp(&b)));
    }
    next.into_iter().take(left).for_each(|i| counts[i] += 1);
    counts
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn one_by_one(total: u64, seats: &[Bucket]) -> Vec<u64> {
        let mut counts: Vec<u64> = seats.iter().map(|seat| seat.low).collect();
        while counts.iter().sum::<u64>() < total {
            let open =
                (0..seats.len()).filter(|&i| seats[i].weight > 0 && counts[i] < seats[i].high);
            let claim = |i: usize, against: usize| {
                u128::from(seats[i].weight) * u128::from(2 * counts[against] + 1)
            };
            let Some(best) = open.reduce(|a, b| if claim(b, a) > claim(a, b) { b } else { a })
            else {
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
            let heaviest = [3, 200, u32::MAX][random.random_range(0..3)];
            let seats = Vec::from_iter((0..random.random_range(1..7)).map(|_| {
                let low = random.random_range(0..3);
                Bucket {
                    weight: random.random_range(0..=heaviest),
                    low,
                    high: low + random.random_range(0..40),
                }
            }));
            let total = random.random_range(0..100);
            assert_eq!(
                divide(total, &seats),
                one_by_one(total, &seats),
                "{total} over {seats:?}"
            );
        }
    }
}
