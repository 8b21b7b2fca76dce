//! Divides only the difference between what the buckets hold now and the new total, so that as few
//! replicas move as possible.
//!
//! A bucket stands for a cluster or a group of clusters. Its `room` is how many replicas fit now,
//! and its `max` is how many it may be given, which can be more.

use skerry_estimate::webster;

/// One recipient of replicas, with what it holds now and what it can take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bucket {
    pub current: u64,
    pub weight: u32,
    /// Lower tiers fill first and empty last.
    pub tier: usize,
    pub min: u64,
    /// No bucket gets more than its room until every bucket has reached its own.
    pub room: u64,
    pub max: u64,
    /// Pods beyond this bucket's room are known not to run, so it is the last bucket to get more
    /// than its room.
    pub has_stuck_pods: bool,
}

impl Bucket {
    /// The count that division starts from: the current count, brought within `min` and `room`.
    pub fn starting_count(&self) -> u64 {
        self.current.min(self.room).max(self.min)
    }
}

/// One pass over the tiers, which moves the counts in one direction.
#[derive(Clone, Copy)]
enum Pass {
    ShrinkToMin,
    GrowToRoom,
    /// Grows to `max` only the buckets whose `has_stuck_pods` has this value.
    GrowToMax {
        has_stuck_pods: bool,
    },
}

impl Pass {
    /// The bounds within which this pass may change a bucket's count.
    fn bounds(self, bucket: &Bucket, count: u64) -> webster::Bucket {
        let mut bounds = webster::Bucket {
            weight: bucket.weight.max(1),
            min: count,
            max: count,
        };
        match self {
            Self::ShrinkToMin => bounds.min = bucket.min,
            Self::GrowToRoom => bounds.max = bucket.room,
            Self::GrowToMax { has_stuck_pods } if has_stuck_pods == bucket.has_stuck_pods => {
                bounds.max = bucket.max;
            }
            Self::GrowToMax { .. } => {}
        }
        bounds
    }
}

/// A division in progress.
struct Division<'a> {
    buckets: &'a [Bucket],
    total: u64,
    counts: Vec<u64>,
    /// The sum of `counts`.
    sum: u64,
}

impl Division<'_> {
    /// Brings the sum as near to the total as the buckets of one tier can.
    fn adjust(&mut self, tier: &[usize], pass: Pass) {
        if self.sum == self.total {
            return;
        }
        let in_tier: u64 = tier.iter().map(|&index| self.counts[index]).sum();
        let elsewhere = self.sum - in_tier;
        let bounds: Vec<webster::Bucket> = tier
            .iter()
            .map(|&index| pass.bounds(&self.buckets[index], self.counts[index]))
            .collect();
        let divided = webster::divide(self.total.saturating_sub(elsewhere), &bounds);
        self.sum = elsewhere;
        for (&index, count) in tier.iter().zip(divided) {
            self.counts[index] = count;
            self.sum += count;
        }
    }
}

/// Returns counts that add up to `total`, if the bounds allow that. Ties go to the earlier bucket.
pub(crate) fn divide(total: u64, buckets: &[Bucket]) -> Vec<u64> {
    let counts: Vec<u64> = buckets.iter().map(Bucket::starting_count).collect();
    let mut division = Division {
        buckets,
        total,
        sum: counts.iter().sum(),
        counts,
    };
    let mut by_tier: Vec<usize> = (0..buckets.len()).collect();
    by_tier.sort_by_key(|&index| buckets[index].tier);
    let tiers = || by_tier.chunk_by(|&a, &b| buckets[a].tier == buckets[b].tier);

    if division.sum < total {
        for pass in [
            Pass::GrowToRoom,
            Pass::GrowToMax {
                has_stuck_pods: false,
            },
            Pass::GrowToMax {
                has_stuck_pods: true,
            },
        ] {
            for tier in tiers() {
                division.adjust(tier, pass);
            }
        }
    } else {
        for tier in tiers().rev() {
            division.adjust(tier, Pass::ShrinkToMin);
        }
    }
    division.counts
}
