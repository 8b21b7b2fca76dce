//! Chooses the clusters for workloads that run together, and each one's count in them.
//!
//! Every chosen cluster gets at least one replica of every workload. A set of clusters is judged by its flaws, in
//! the policy's order of precedence. The set that the weights suggest is tried first, and repaired if it has any.

mod search;
mod split;

use std::collections::BTreeSet;

use skerry_model::policy::Strategy;

use crate::divide::skew;

pub(crate) struct Problem {
    /// Best first.
    pub candidates: Vec<Candidate>,
    pub demands: Vec<Demand>,
    pub fewest: usize,
    pub most: usize,
    /// Of the clusters that the rest of the application does not use.
    pub most_new: usize,
    pub spreads: Vec<Spread>,
}

pub(crate) struct Candidate {
    pub tier: usize,
    /// It holds these workloads, under rules that still stand.
    pub kept: bool,
    /// It holds a workload that cannot move.
    pub required: bool,
    pub new: bool,
    /// It has room for each workload's least share, or is already in use.
    pub usable: bool,
}

pub(crate) struct Demand {
    pub total: u64,
    pub strategy: Strategy,
    /// By candidate.
    pub offers: Vec<Offer>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Offer {
    /// The count to stay near: 0 when dividing afresh.
    pub held: u64,
    pub weight: u32,
    pub min: u64,
    pub room: u64,
    /// Above `room` in an elastic cluster, and where pods are stuck.
    pub limit: u64,
    pub stuck: bool,
    /// Breaks ties.
    pub rank: usize,
}

pub(crate) struct Spread {
    /// By candidate: the groups that it counts toward, and the one in which its replicas are added up.
    pub covers: Vec<Vec<usize>>,
    pub group: Vec<usize>,
    pub fewest: usize,
    /// Sought when that moves nothing.
    pub wished: usize,
    pub max_skew: Option<u64>,
}

/// What is wrong with a choice, worst first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Violations {
    needs: Needs,
    /// Beyond what a smaller count calls for.
    moved: u64,
    /// Clusters that should have a copy under `Duplicate`.
    uncopied: u64,
    /// Beyond the room that there is now.
    overflow: u64,
    /// Each replica counts by its tier.
    outlying: u64,
    ungrouped: u64,
    /// Clusters beyond the first, under `Packed`.
    scattered: u64,
}

/// The flaws for which replicas may be moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Needs {
    unplaced: u64,
    stuck: u64,
    apart: u64,
    uncovered: u64,
    skewed: u64,
    below_min: u64,
}

/// Candidates, in rising order.
type Set = Vec<usize>;

pub(crate) struct Choice {
    pub set: Set,
    /// By demand, and then by position in `set`.
    pub counts: Vec<Vec<u64>>,
    flaws: Violations,
}

impl Choice {
    pub fn count(&self, demand: usize, candidate: usize) -> u64 {
        self.set
            .binary_search(&candidate)
            .map_or(0, |position| self.counts[demand][position])
    }
}

impl Spread {
    pub fn covered(&self, set: impl Iterator<Item = usize>) -> usize {
        BTreeSet::from_iter(set.flat_map(|c| &self.covers[c])).len()
    }

    fn groups(&self, set: &[usize]) -> Vec<usize> {
        set.iter().map(|&c| self.group[c]).collect()
    }

    pub fn skew(&self, set: &[usize], counts: &[u64]) -> u64 {
        skew::of(counts, &self.groups(set))
    }

    fn excess(&self, set: &[usize], counts: &[u64]) -> u64 {
        self.max_skew
            .map_or(0, |allowed| self.skew(set, counts).saturating_sub(allowed))
    }
}

impl Problem {
    pub fn solve(&self) -> Choice {
        let natural = self.judge(self.trim(self.natural()));
        let kept = self.trim(self.usable().filter(|&c| self.candidates[c].kept).collect());
        let kept = (!kept.is_empty() && kept != natural.set).then(|| self.judge(kept));
        let key = |choice: &Choice| (choice.flaws.needs, choice.flaws.moved);
        self.repair(
            kept.filter(|kept| key(kept) < key(&natural))
                .unwrap_or(natural),
        )
    }

    fn usable(&self) -> impl Iterator<Item = usize> {
        (0..self.candidates.len()).filter(|&c| self.candidates[c].usable)
    }

    fn divides(&self) -> bool {
        self.demands
            .iter()
            .any(|demand| demand.strategy != Strategy::Duplicate)
    }

    /// The clusters that would get replicas if each workload were divided by itself.
    fn natural(&self) -> Set {
        let usable = Vec::from_iter(self.usable());
        let mut set = BTreeSet::from_iter(self.usable().filter(|&c| self.candidates[c].required));
        for demand in self
            .demands
            .iter()
            .filter(|demand| demand.strategy != Strategy::Duplicate)
        {
            let counts = self.split_freely(demand, &usable);
            set.extend(
                usable
                    .iter()
                    .zip(counts)
                    .filter(|(_, count)| *count > 0)
                    .map(|(c, _)| c),
            );
        }
        set.extend(self.copies());
        set.into_iter().collect()
    }

    /// Where nothing is divided, every cluster of the best sort gets a copy.
    fn copies(&self) -> impl Iterator<Item = usize> {
        let class = |c: usize| {
            (
                self.demands
                    .iter()
                    .any(|d| d.offers[c].room < d.offers[c].limit),
                self.candidates[c].tier,
            )
        };
        let open = || self.usable().take_while(|_| !self.divides());
        let best = open().map(class).min();
        open().filter(move |&c| self.candidates[c].kept || Some(class(c)) == best)
    }

    /// The best of a set that the limits on clusters allow.
    fn trim(&self, mut set: Set) -> Set {
        set.sort_by_key(|&c| {
            (
                !self.candidates[c].required,
                self.demands.iter().all(|demand| demand.offers[c].min == 0),
                c,
            )
        });
        let mut new = 0;
        set.retain(|&c| {
            new += usize::from(self.candidates[c].new);
            !self.candidates[c].new || new <= self.most_new
        });
        set.truncate(self.most);
        set.sort_unstable();
        set
    }

    fn allows(&self, set: &[usize]) -> bool {
        set.len() <= self.most
            && set.iter().filter(|&&c| self.candidates[c].new).count() <= self.most_new
    }

    fn judge(&self, set: Set) -> Choice {
        let mut flaws = Violations::default();
        let counts = Vec::from_iter(self.demands.iter().map(|demand| self.split(demand, &set)));
        self.demands
            .iter()
            .zip(&counts)
            .for_each(|(demand, counts)| self.charge(&mut flaws, demand, &set, counts));
        let left_out = |wanted: fn(&Candidate) -> bool| {
            self.usable()
                .filter(|c| wanted(&self.candidates[*c]) && set.binary_search(c).is_err())
                .count() as u64
        };
        flaws.needs.apart += left_out(|candidate| candidate.required);
        flaws.moved += if self.demands.is_empty() {
            left_out(|candidate| candidate.kept)
        } else {
            0
        };
        if set.len() < self.most {
            flaws.uncopied = self
                .copies()
                .filter(|c| set.binary_search(c).is_err())
                .count() as u64;
        }
        flaws.needs.uncovered = self.fewest.max(1).saturating_sub(set.len()) as u64;
        for spread in &self.spreads {
            let covered = spread.covered(set.iter().copied());
            flaws.needs.uncovered += spread.fewest.saturating_sub(covered) as u64;
            flaws.ungrouped += spread.wished.saturating_sub(covered) as u64;
        }
        if self
            .demands
            .iter()
            .any(|demand| demand.strategy == Strategy::Packed)
        {
            flaws.scattered = set.len().saturating_sub(1) as u64;
        }
        Choice { set, counts, flaws }
    }

    /// Adds the flaws in one workload's counts.
    fn charge(&self, flaws: &mut Violations, demand: &Demand, set: &[usize], counts: &[u64]) {
        let (placed, held) = (
            counts.iter().sum::<u64>(),
            demand.offers.iter().map(|offer| offer.held).sum::<u64>(),
        );
        let duplicate = demand.strategy == Strategy::Duplicate;
        flaws.needs.unplaced += if duplicate && placed > 0 {
            0
        } else {
            demand.total.saturating_sub(placed)
        };
        flaws.needs.below_min += self
            .usable()
            .map(|c| demand.offers[c].min.min(demand.offers[c].limit))
            .sum::<u64>();
        flaws.needs.skewed += self
            .spreads
            .iter()
            .map(|spread| spread.excess(set, counts))
            .sum::<u64>();
        let mut stayed = 0;
        for (&c, &count) in set.iter().zip(counts) {
            let offer = &demand.offers[c];
            *(if offer.stuck {
                &mut flaws.needs.stuck
            } else {
                &mut flaws.overflow
            }) += count.saturating_sub(offer.room);
            flaws.needs.apart += u64::from(count == 0);
            flaws.needs.below_min -= count.min(offer.min).min(offer.limit);
            flaws.outlying += count * self.candidates[c].tier as u64;
            stayed += if duplicate {
                offer.held
            } else {
                offer.held.min(count)
            };
            // A copy that follows another workload into a new cluster is a move too.
            flaws.moved += u64::from(duplicate && held > 0 && offer.held == 0 && self.divides());
        }
        flaws.moved += if duplicate {
            held
        } else {
            held.min(demand.total)
        }
        .saturating_sub(stayed);
    }
}
