//! States the choice of clusters for one unit as a problem, and solves it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use skerry_model::{
    ClusterName, hash,
    policy::{self, NearStrategy, Strategy},
    text,
};

use super::{
    bid::ClusterOffer,
    round::{CandidateCluster, SchedulingCycle},
};
use crate::{
    filter::Tier,
    select::{Candidate, Choice, Demand, Problem, Spread},
};

/// Workloads that go to the same clusters.
#[derive(Default)]
pub(super) struct WorkloadGroup {
    pub members: Vec<usize>,
    /// The rest of the application follows it.
    pub leads: bool,
    pub within: Option<BTreeSet<ClusterName>>,
    /// It may stay in those clusters even if the policy rules them out.
    pub may_stay: bool,
    /// It goes to one cluster, for the sake of an object that may hold data.
    pub is_single: bool,
}

/// What was chosen for a unit, for telling where it falls short.
pub(super) struct Outcome {
    pub members: Vec<usize>,
    pub problem: Problem,
    pub choice: Choice,
    /// Each candidate's stage.
    pub candidate_indexes: Vec<usize>,
}

/// Lower is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    unused: bool,
    tier: Tier,
    /// Under `near`: its applications, and whether it is of another provider or region.
    load: Option<(u32, bool)>,
    weight: Reverse<u64>,
    score: Reverse<u64>,
    applications: u32,
    hash: u64,
}

impl Rank {
    /// What puts this after `other`, if anything does but that the other is in use.
    pub fn loses_to(&self, other: &Self) -> Option<&'static str> {
        let steps = [
            (self.tier.cmp(&other.tier), "come before it"),
            (
                self.load.cmp(&other.load),
                "have fewer applications, or are in the region asked for",
            ),
            (self.weight.cmp(&other.weight), "have more weight"),
            (self.score.cmp(&other.score), "score higher"),
            (
                self.applications.cmp(&other.applications),
                "have fewer applications",
            ),
            (
                self.hash.cmp(&other.hash),
                "tie with it, and win by a fixed hash of the names",
            ),
        ];
        steps
            .into_iter()
            .find(|(order, _)| order.is_ne())
            .filter(|(order, _)| order.is_gt())
            .map(|(_, why)| why)
    }
}

impl SchedulingCycle<'_> {
    pub(super) fn place(&mut self, unit: WorkloadGroup) -> Outcome {
        let is_open = |stage: &CandidateCluster<'_>| {
            let name = &stage.snapshot.cluster.name;
            let is_home = unit
                .members
                .iter()
                .any(|&w| self.workload_policies[w].home() == Some(name));
            (is_home || unit.may_stay || !stage.forbidden)
                && unit
                    .within
                    .as_ref()
                    .is_none_or(|within| within.contains(name))
        };
        let open =
            Vec::from_iter((0..self.candidates.len()).filter(|&s| is_open(&self.candidates[s])));
        // By stage, and then by member.
        let mut rows = Vec::from_iter(
            open.iter()
                .map(|&s| (s, Vec::with_capacity(unit.members.len()))),
        );
        for &w in &unit.members {
            rows.iter_mut()
                .zip(self.bids(w, &open))
                .for_each(|((_, row), bid)| row.push(bid));
        }
        let ranks = Vec::from_iter(
            rows.iter()
                .map(|(s, row)| self.rank(&self.candidates[*s], &unit.members, row)),
        );
        open.iter()
            .zip(&ranks)
            .for_each(|(&s, rank)| _ = self.candidates[s].rank.get_or_insert(*rank));
        let mut order = Vec::from_iter(0..rows.len());
        order.sort_unstable_by(|&a, &b| ranks[a].cmp(&ranks[b]).then(a.cmp(&b)));
        let mut rows = Vec::from_iter(order.into_iter().map(|i| std::mem::take(&mut rows[i])));
        for m in 0..unit.members.len() {
            let mut order = Vec::from_iter(rows.iter_mut());
            if unit.members.len() > 1 {
                order.sort_by_cached_key(|(s, row)| {
                    self.rank(&self.candidates[*s], &unit.members[m..=m], &row[m..=m])
                });
            }
            order
                .into_iter()
                .enumerate()
                .for_each(|(rank, (_, row))| row[m].offer.rank = rank);
        }

        let mut problem = self.problem(&unit, &rows);
        let stages = Vec::from_iter(rows.iter().map(|(s, _)| *s));
        let choice = self.solve_in_shared_room(&mut problem, &unit.members, &stages);
        self.target.clusters.extend(
            choice
                .set
                .iter()
                .map(|&c| self.candidates[stages[c]].snapshot.cluster.name.clone()),
        );
        for (m, &w) in unit.members.iter().enumerate().rev() {
            let results = rows
                .iter_mut()
                .enumerate()
                .filter_map(|(c, (s, row))| Some((*s, row.pop()?, choice.count(m, c))));
            self.record(w, results.collect());
        }
        Outcome {
            members: unit.members,
            problem,
            choice,
            candidate_indexes: stages,
        }
    }

    pub(super) fn is_in_use(&self, name: &ClusterName, members: &[usize]) -> bool {
        match members
            .iter()
            .any(|&w| !self.workload_policies[w].before.replicas.is_empty())
        {
            true => members
                .iter()
                .any(|&w| self.workload_policies[w].before.replicas.contains_key(name)),
            false => self.request.previous.clusters.contains(name),
        }
    }

    fn rank(&self, stage: &CandidateCluster<'_>, members: &[usize], bids: &[ClusterOffer]) -> Rank {
        let (cluster, application) = (&stage.snapshot.cluster, self.request.application);
        let applications = stage.snapshot.other_applications(application);
        let rules = stage
            .tier
            .fallback
            .checked_sub(1)
            .map_or(&self.policy.clusters, |i| &self.policy.fallbacks[i]);
        let differs = |wanted: &str, found: &str| !wanted.is_empty() && wanted != found;
        let load = rules.near.as_ref().map(|near| {
            let elsewhere = differs(&near.provider, &cluster.spec.provider)
                || differs(&near.region, &cluster.spec.region);
            (
                applications,
                near.strategy == NearStrategy::Selector && elsewhere,
            )
        });
        let returning = self
            .request
            .previous
            .failback
            .as_ref()
            .filter(|origin| origin.lost.is_empty());
        let workload = members
            .first()
            .map_or("", |&w| self.workload_policies[w].workload.key.name());
        Rank {
            unused: !returning.map_or_else(
                || self.is_in_use(&cluster.name, members),
                |it| it.clusters.contains(&cluster.name),
            ),
            tier: stage.tier,
            load,
            weight: Reverse(bids.iter().map(|bid| u64::from(bid.detail.weight)).sum()),
            score: Reverse(bids.iter().map(|bid| bid.detail.score).sum()),
            applications,
            hash: hash::stable([
                cluster.name.as_str(),
                application.namespace.as_str(),
                application.name.as_str(),
                workload,
            ]),
        }
    }

    fn problem(&mut self, unit: &WorkloadGroup, rows: &[(usize, Vec<ClusterOffer>)]) -> Problem {
        let (rules, members) = (&self.policy.clusters, &unit.members);
        let usable = Vec::from_iter(rows.iter().map(|(s, row)| self.vet(*s, members, row)));
        let mut most = self.most_clusters(members, usable.iter().filter(|usable| **usable).count());
        if unit.is_single {
            most = most.min(1);
        }

        let later = self.workload_policies.iter().enumerate();
        let later = later.filter(|(w, terms)| {
            !members.contains(w) && !self.target.workloads.contains_key(&terms.workload.key)
        });
        let homes = BTreeSet::from_iter(later.clone().filter_map(|(_, terms)| terms.home()));
        let staying = later.filter(|(_, terms)| !unit.leads && !terms.afresh && terms.total() > 0);
        let others = staying
            .flat_map(|(_, terms)| terms.before.replicas.keys())
            .chain(&self.target.clusters);
        let mut others = BTreeSet::from_iter(others.chain(homes.iter().copied()));
        others.retain(|name| {
            self.candidates
                .binary_search_by(|stage| stage.snapshot.cluster.name.cmp(name))
                .is_ok()
        });

        let mut tiers = Vec::from_iter(rows.iter().map(|(s, _)| self.candidates[*s].tier));
        tiers.sort_unstable();
        tiers.dedup();
        let candidates = Vec::from_iter(rows.iter().zip(usable).map(|((s, row), usable)| {
            let (stage, name) = (
                &self.candidates[*s],
                &self.candidates[*s].snapshot.cluster.name,
            );
            let is_home = members
                .iter()
                .any(|&w| self.workload_policies[w].home() == Some(name));
            Candidate {
                tier: tiers.partition_point(|tier| *tier < stage.tier),
                kept: row.iter().any(|bid| bid.offer.held > 0)
                    || row.is_empty() && self.request.previous.clusters.contains(name),
                required: is_home || unit.leads && homes.contains(name),
                new: !is_home && !others.contains(name),
                usable,
            }
        }));
        let demands = Vec::from_iter(members.iter().enumerate().map(|(m, &w)| Demand {
            total: self.workload_policies[w].total(),
            strategy: self.workload_policies[w].strategy,
            offers: rows.iter().map(|(_, row)| row[m].offer).collect(),
        }));
        // A Job follows the application, and a workload that runs whole and by itself has nothing to spread.
        let spreads = unit.leads
            || unit.within.is_none() && members.iter().all(|&w| !self.workload_policies[w].whole);
        let spread = |spread| self.spread(spread, rows, most);
        Problem {
            candidates,
            demands,
            fewest: if unit.leads {
                rules.count.min as usize
            } else {
                most.min(rules.count.min as usize) * usize::from(spreads)
            },
            most,
            most_new: rules.count.max.map_or(usize::MAX, |max| {
                (max as usize).saturating_sub(others.len())
            }),
            spreads: rules
                .spread
                .iter()
                .filter(|_| spreads)
                .map(spread)
                .collect(),
        }
    }

    /// How many clusters the member that can be in the fewest can be in, and which it is.
    pub(super) fn narrowest(&self, members: &[usize]) -> Option<(usize, usize)> {
        let reach = |&w: &usize| match &self.workload_policies[w] {
            terms if terms.whole => (1, w),
            terms if terms.strategy == Strategy::Duplicate => (usize::MAX, w),
            terms => (terms.reach(), w),
        };
        members.iter().map(reach).min()
    }

    /// How many clusters a unit may use. If one workload holds the others back, a note says so.
    fn most_clusters(&mut self, members: &[usize], usable: usize) -> usize {
        let allowed = self
            .policy
            .clusters
            .count
            .max
            .map_or(usize::MAX, |max| max as usize);
        let Some((most, w)) = self.narrowest(members) else {
            return allowed;
        };
        let (terms, label) = (
            &self.workload_policies[w],
            self.workload_policies[w].workload.key.label(),
        );
        if terms.whole
            && usable > 1
            && !self
                .request
                .contents
                .presumed_stateful
                .contains(&terms.workload.key)
        {
            self.notes.push(format!(
                "{label} runs whole in one cluster, since it holds state or runs once. Its entry in workloads can say \
                 divide, movable or Duplicate."
            ));
        }
        if let Some((autoscaler, _)) = terms
            .autoscaler
            .filter(|_| !terms.whole && most < allowed.min(usable))
        {
            let (autoscaler, clusters) = (autoscaler.label(), text::count(most, "cluster"));
            self.notes.push(format!(
                "{autoscaler} limits {label} to {clusters}. To lift that, raise its minReplicas."
            ));
        } else if members.len() > 1 && most < allowed.min(usable) {
            let remedy = if terms.whole {
                "To lift that"
            } else {
                "To lift that, give it more replicas or the Duplicate strategy, or"
            };
            self.notes.push(format!(
                "{label} limits the application to {}, since each must run every workload. {remedy} set replicas.together to false.",
                text::count(most, "cluster"),
            ));
        }
        most.min(allowed)
    }

    fn spread(
        &self,
        spread: &policy::Spread,
        rows: &[(usize, Vec<ClusterOffer>)],
        most: usize,
    ) -> Spread {
        fn number<K: Ord>(known: &mut BTreeMap<K, usize>, key: K) -> usize {
            let next = known.len();
            *known.entry(key).or_insert(next)
        }
        let (mut singles, mut wholes, mut covers, mut group) =
            (BTreeMap::new(), BTreeMap::new(), Vec::new(), Vec::new());
        for (s, _) in rows {
            let names = BTreeSet::from_iter(spread.groups(&self.candidates[*s].snapshot.cluster));
            covers.push(Vec::from_iter(
                names.iter().map(|name| number(&mut singles, name.clone())),
            ));
            group.push(number(&mut wholes, names));
        }
        Spread {
            covers,
            group,
            fewest: spread
                .min_groups
                .map_or(most.min(2), |groups| groups as usize),
            wished: if spread.min_groups.is_none() {
                singles.len().min(most)
            } else {
                0
            },
            max_skew: spread.max_skew.map(u64::from),
        }
    }
}
