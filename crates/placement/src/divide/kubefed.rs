//! The replica planner of Federation v1 and KubeFed, number for number.
//!
//! It rounds shares up in a fixed order, so 4 replicas over three equal clusters are 2, 2 and 0.

use std::cmp::Reverse;

#[derive(Clone, Copy)]
pub(crate) struct Bucket<'a> {
    pub name: &'a str,
    pub weight: u32,
    pub min: u64,
    /// The lesser of its maximum and its capacity.
    pub limit: u64,
    /// 0 if running replicas may move.
    pub current: u64,
}

/// 32-bit FNV-1.
fn hash(name: &str, key: &str) -> u32 {
    name.bytes()
        .chain(key.bytes())
        .fold(0x811c_9dc5_u32, |hash, byte| {
            hash.wrapping_mul(0x0100_0193) ^ u32::from(byte)
        })
}

/// `key` is the workload's `namespace/name`.
pub(crate) fn divide(total: u64, seats: &[Bucket<'_>], key: &str) -> Vec<u64> {
    let mut active = Vec::from_iter(0..seats.len());
    active.sort_by_cached_key(|&i| {
        (
            Reverse(seats[i].weight),
            hash(seats[i].name, key),
            seats[i].name,
        )
    });
    let (mut plan, mut credit, mut left) = (vec![0; seats.len()], vec![0; seats.len()], total);
    for &i in &active {
        plan[i] = seats[i].min.min(seats[i].limit).min(left);
        left -= plan[i];
    }
    for &i in &active {
        credit[i] = seats[i]
            .current
            .min(seats[i].limit)
            .saturating_sub(plan[i])
            .min(left);
        plan[i] += credit[i];
        left -= credit[i];
    }
    loop {
        let (pot, weights) = (
            left,
            active
                .iter()
                .map(|&i| u64::from(seats[i].weight))
                .sum::<u64>(),
        );
        if pot == 0 || weights == 0 {
            return plan;
        }
        let share = |i: usize| (pot * u64::from(seats[i].weight)).div_ceil(weights);
        // Rounds that credit pays for in full are all alike, and there can be as many of them as replicas.
        let idle = active
            .iter()
            .filter_map(|&i| credit[i].checked_div(share(i)))
            .min()
            .unwrap_or(0);
        active.iter().for_each(|&i| credit[i] -= idle * share(i));
        let mut progress = false;
        active.retain(|&i| {
            let paid = share(i).min(left).min(credit[i]);
            let wanted = plan[i] + share(i).min(left) - paid;
            let gained = wanted.min(seats[i].limit) - plan[i];
            (plan[i], credit[i], left) = (plan[i] + gained, credit[i] - paid, left - gained);
            progress |= paid + gained > 0;
            wanted <= seats[i].limit
        });
        if !progress {
            return plan;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANY: u64 = u64::MAX;

    /// Each seat is a weight, a minimum, a limit and a current count.
    fn plan(total: u64, seats: &[(u32, u64, u64, u64)]) -> Vec<u64> {
        let named = ["A", "B", "C", "D"].into_iter().zip(seats);
        let seats = named.map(|(name, &(weight, min, limit, current))| Bucket {
            name,
            weight,
            min,
            limit,
            current,
        });
        divide(total, &Vec::from_iter(seats), "")
    }

    #[test]
    fn the_numbers_are_those_of_kubefeds_planner() {
        let (equal, running) = ((1, 0, ANY, 0), |current| (1, 0, ANY, current));
        assert_eq!(plan(50, &[equal; 3]), [16, 17, 17]);
        assert_eq!(plan(1, &[equal; 2]), [0, 1]);
        assert_eq!(plan(1, &[equal; 4]), [0, 0, 0, 1]);
        assert_eq!(plan(1, &[equal]), [1]);
        assert_eq!(plan(15, &[equal, running(8)]), [7, 8]);
        assert_eq!(plan(15, &[running(6), running(8)]), [7, 8]);
        assert_eq!(plan(50, &[running(10), running(70)]), [0, 50]);
        assert_eq!(plan(50, &[equal, equal, (1, 0, 10, 0)]), [20, 20, 10]);
        assert_eq!(
            plan(50, &[(0, 0, 0, 0), (1, 0, 10, 0), (0, 0, 0, 0)]),
            [0, 10, 0]
        );
        assert_eq!(plan(60, &[equal, (5, 0, 10, 0), (0, 0, 0, 0)]), [50, 10, 0]);
        assert_eq!(plan(50, &[(0, 20, ANY, 0); 3]), [10, 20, 20]);
        assert_eq!(plan(50, &[(0, 0, 2, 0); 3]), [0, 0, 0]);
        assert_eq!(plan(50, &[(10000, 0, 10, 0), equal, equal]), [10, 20, 20]);
    }
}
