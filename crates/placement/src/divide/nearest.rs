//! Divides only the difference between what seats hold and the total.

use super::webster;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bucket {
    pub held: u64,
    pub weight: u32,
    /// Lower tiers fill first and empty last.
    pub tier: usize,
    pub low: u64,
    /// What it takes before any seat is overfilled.
    pub room: u64,
    pub high: u64,
    /// Pods above its room are known not to run, so it is overfilled last.
    pub stuck: bool,
}

impl Bucket {
    pub fn start(&self) -> u64 {
        self.held.min(self.room).max(self.low)
    }
}

/// Counts that add up to `total`, if the bounds allow that. Ties go to the earlier seat.
pub(crate) fn divide(total: u64, seats: &[Bucket]) -> Vec<u64> {
    let mut counts = Vec::from_iter(seats.iter().map(Bucket::start));
    let mut order = Vec::from_iter(0..seats.len());
    order.sort_by_key(|&i| seats[i].tier);
    let tiers = || order.chunk_by(|&a, &b| seats[a].tier == seats[b].tier);
    let mut sum: u64 = counts.iter().sum();
    let grows = sum < total;
    // Brings the sum as near to the total as one tier can, given each seat's bounds for its present count.
    let mut adjust = |tier: &[usize], bounds: &dyn Fn(&Bucket, u64) -> (u64, u64)| {
        if sum != total {
            let others = sum - tier.iter().map(|&i| counts[i]).sum::<u64>();
            let bounded = Vec::from_iter(tier.iter().map(|&i| {
                let (low, high) = bounds(&seats[i], counts[i]);
                webster::Bucket {
                    weight: seats[i].weight.max(1),
                    low,
                    high,
                }
            }));
            let divided = webster::divide(total.saturating_sub(others), &bounded);
            sum = others + divided.iter().sum::<u64>();
            tier.iter()
                .zip(divided)
                .for_each(|(&i, count)| counts[i] = count);
        }
    };
    if grows {
        tiers().for_each(|tier| adjust(tier, &|seat, count| (count, seat.room)));
        for stuck in [false, true] {
            tiers().for_each(|tier| {
                adjust(tier, &|seat, count| {
                    (
                        count,
                        if seat.stuck == stuck {
                            seat.high
                        } else {
                            count
                        },
                    )
                })
            });
        }
    } else {
        tiers()
            .rev()
            .for_each(|tier| adjust(tier, &|seat, count| (seat.low, count)));
    }
    counts
}
