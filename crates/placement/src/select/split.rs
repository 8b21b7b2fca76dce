//! Divides one workload over a given set of clusters.

use std::cmp::Reverse;

use skerry_model::policy::Strategy;

use super::{Demand, Problem, Violations};
use crate::divide::{
    nearest::{self, Bucket},
    skew,
};

/// Evening out one key can upset another. This many passes settle all but contrived cases.
const PASSES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Minimums {
    Met,
    /// They add up to more than there is, so nothing goes beyond one.
    Shared,
    Ignored,
}

impl Problem {
    /// Seats in the workload's own order of rank, and each one's position in the set.
    fn seats(&self, demand: &Demand, set: &[usize], floor: u64) -> (Vec<Bucket>, Vec<usize>) {
        let mut order = Vec::from_iter(0..set.len());
        order.sort_by_key(|&i| demand.offers[set[i]].rank);
        let mut seats = Vec::from_iter(order.iter().map(|&i| {
            let (offer, tier) = (demand.offers[set[i]], self.candidates[set[i]].tier);
            let (low, high) = (floor.min(offer.limit), offer.limit);
            Bucket {
                held: offer.held,
                weight: offer.weight,
                tier,
                low,
                room: offer.room,
                high,
                stuck: offer.stuck,
            }
        }));
        if demand.strategy == Strategy::Packed {
            // Each seat is a tier of its own: those in use, then any that takes the rest whole, then the roomiest.
            let rest = demand.total.saturating_sub(
                seats
                    .iter()
                    .filter(|seat| seat.held > 0)
                    .map(|seat| seat.room)
                    .sum(),
            );
            let mut filling = Vec::from_iter(0..seats.len());
            filling.sort_by_key(|&i| {
                (
                    seats[i].tier,
                    Reverse(seats[i].held),
                    Reverse(seats[i].room.min(rest)),
                )
            });
            filling
                .into_iter()
                .enumerate()
                .for_each(|(tier, i)| seats[i].tier = tier);
        }
        (seats, order)
    }

    /// Sets the bounds that minimums imply, and says whether the total can meet them.
    fn bound(demand: &Demand, ranked: &[usize], seats: &mut [Bucket], minimums: Minimums) -> bool {
        for (seat, &c) in seats.iter_mut().zip(ranked) {
            let min = demand.offers[c].min.min(seat.high).max(seat.low);
            match minimums {
                Minimums::Met => seat.low = min,
                Minimums::Shared => (seat.room, seat.high) = (seat.room.min(min), min),
                Minimums::Ignored => {}
            }
        }
        seats.iter().map(|seat| seat.low).sum::<u64>() <= demand.total
    }

    /// With no floor and no spread.
    pub(super) fn split_freely(&self, demand: &Demand, set: &[usize]) -> Vec<u64> {
        let (seats, order) = self.seats(demand, set, 0);
        let ranked = Vec::from_iter(order.iter().map(|&i| set[i]));
        let bounded = |minimums| {
            Some(seats.clone()).and_then(|mut seats| {
                Self::bound(demand, &ranked, &mut seats, minimums).then_some(seats)
            })
        };
        let seats = bounded(Minimums::Met)
            .or_else(|| bounded(Minimums::Shared))
            .unwrap_or_default();
        unrank(&order, nearest::divide(demand.total, &seats))
    }

    /// The least flawed counts. Those that only grow, or only shrink, are tried first.
    pub(super) fn split(&self, demand: &Demand, set: &[usize]) -> Vec<u64> {
        if demand.strategy == Strategy::Duplicate {
            return set
                .iter()
                .map(|&c| demand.offers[c].limit.min(demand.total))
                .collect();
        }
        let (seats, order) = self.seats(demand, set, 1);
        let ranked = Vec::from_iter(order.iter().map(|&i| set[i]));
        let mut best: Option<(Violations, Vec<u64>)> = None;
        for (minimums, monotone) in [Minimums::Met, Minimums::Shared, Minimums::Ignored]
            .into_iter()
            .flat_map(|m| [(m, true), (m, false)])
        {
            let mut seats = seats.clone();
            if !Self::bound(demand, &ranked, &mut seats, minimums) {
                continue;
            }
            let grows = seats.iter().map(Bucket::start).sum::<u64>() <= demand.total;
            for seat in seats.iter_mut().filter(|_| monotone) {
                if grows {
                    seat.low = seat.start()
                } else {
                    (seat.room, seat.high) = (seat.start(), seat.start())
                }
            }
            let (counts, mut flaws) = (
                unrank(&order, self.divide_evenly(demand.total, &seats, &ranked)),
                Violations::default(),
            );
            self.charge(&mut flaws, demand, set, &counts);
            if minimums == Minimums::Met && flaws.needs.skewed == 0 {
                return counts;
            }
            if best.as_ref().is_none_or(|(least, _)| flaws < *least) {
                best = Some((flaws, counts));
            }
        }
        best.map_or_else(|| vec![0; set.len()], |(_, counts)| counts)
    }

    fn divide_evenly(&self, total: u64, seats: &[Bucket], ranked: &[usize]) -> Vec<u64> {
        let mut counts = nearest::divide(total, seats);
        for spread in (0..PASSES).flat_map(|_| &self.spreads) {
            if let Some(allowed) = spread
                .max_skew
                .filter(|_| spread.excess(ranked, &counts) > 0)
            {
                counts = skew::even_out(&counts, seats, &spread.groups(ranked), allowed);
            }
        }
        counts
    }
}

fn unrank(order: &[usize], ranked: Vec<u64>) -> Vec<u64> {
    let mut counts = vec![0; order.len()];
    order
        .iter()
        .zip(ranked)
        .for_each(|(&i, count)| counts[i] = count);
    counts
}
