//! Shares each cluster's room among the workloads of a unit.
//!
//! Each bid counts the room as if the other workloads stayed as they are. So a choice is checked by laying all its
//! pods on the nodes, and where they do not fit, the room is parted among the workloads and the choice is made again.

use std::{borrow::Cow, collections::BTreeSet};

use skerry_model::{explanation::Rule, text};

use super::{bid::ClusterOffer, round::SchedulingCycle};
use crate::{
    filter::Reason,
    fit::{FitContext, NodeSnapshot, unmodelled},
    fleet::holds_room,
    select::{Choice, Problem},
};

impl SchedulingCycle<'_> {
    /// Whether a unit can go to a stage. The stage remembers the answer, for the explanation.
    pub(super) fn vet(&mut self, s: usize, members: &[usize], bids: &[ClusterOffer]) -> bool {
        let refusal = self.refusal(s, members, bids);
        let (stage, usable) = (&mut self.candidates[s], refusal.is_none());
        stage.usable |= usable;
        stage.refusal = stage.refusal.take().or(refusal);
        usable
    }

    fn refusal(&self, s: usize, members: &[usize], bids: &[ClusterOffer]) -> Option<Reason> {
        let (stage, cluster) = (&self.candidates[s], &self.candidates[s].snapshot.cluster);
        let each = || {
            members
                .iter()
                .map(|&w| &self.workload_policies[w])
                .zip(bids)
        };
        if let Some((terms, _)) = each().find(|(_, bid)| bid.cap == 0) {
            let label = terms.workload.key.label();
            return Some(match terms.home() {
                Some(home) => Reason {
                    rule: Rule::NotNeeded,
                    message: format!("{label} stays in {home}"),
                },
                None => Reason {
                    rule: Rule::Preferences,
                    message: format!("the preferences give it none of {label}"),
                },
            });
        }
        let stays = each()
            .any(|(terms, _)| terms.held(&cluster.name) > 0 || terms.home() == Some(&cluster.name));
        if stays {
            return None;
        }
        if stage.obstacle.is_some() {
            return stage.obstacle.clone().filter(|_| {
                !self.is_in_use(&cluster.name, members) || bids.iter().any(|bid| bid.least > 1)
            });
        }
        if let Some((_, bid)) = each().find(|(_, bid)| bid.offer.limit < bid.least) {
            return Some(Reason {
                rule: if bid.suits { Rule::Room } else { Rule::Nodes },
                message: lack(bid),
            });
        }
        let least = || Vec::from_iter(bids.iter().map(|bid| bid.least));
        let crowded =
            bids.len() > 1 && !cluster.spec.elastic && self.lay(s, members, &least()).1 != least();
        crowded.then(|| Reason {
            rule: Rule::Room,
            message: "it has room for each workload, but not for all together".into(),
        })
    }

    /// The floor with these counts on it, and how many of each fit. What is there already comes first, and then one
    /// replica of each, so that a large workload crowds out no other.
    fn lay(&self, s: usize, members: &[usize], counts: &[u64]) -> (NodeSnapshot, Vec<u64>) {
        let (stage, mut floor) = (
            &self.candidates[s],
            NodeSnapshot::clone(&self.candidates[s].nodes),
        );
        let trials = Vec::from_iter(
            members
                .iter()
                .map(|&w| FitContext::new(stage.snapshot, &self.workload_infos[w])),
        );
        let held = Vec::from_iter(
            members
                .iter()
                .map(|&w| self.workload_policies[w].held(&stage.snapshot.cluster.name)),
        );
        let mut laid = Vec::from_iter(
            counts
                .iter()
                .zip(&held)
                .map(|(count, held)| *count.min(held)),
        );
        for (m, trial) in trials
            .iter()
            .enumerate()
            .filter(|(m, _)| counts[*m] < held[*m])
        {
            floor.forget_pods(&trial.workload_info.workload.key);
            floor.assume_reserved_pods(trial, counts[m]);
        }
        let is_indivisible = |m: usize| self.workload_policies[members[m]].is_indivisible();
        for (all, m) in [false, true]
            .into_iter()
            .flat_map(|all| (0..members.len()).map(move |m| (all, m)))
        {
            let count = if all || is_indivisible(m) {
                counts[m]
            } else {
                counts[m].min(1)
            };
            if count > laid[m] {
                laid[m] = laid[m].max(floor.assume_pods(&trials[m], count));
            }
        }
        (floor, laid)
    }

    pub(super) fn solve_in_shared_room(
        &mut self,
        problem: &mut Problem,
        members: &[usize],
        stages: &[usize],
    ) -> Choice {
        for &w in members {
            self.notes
                .extend(unmodelled::note(self.workload_policies[w].workload));
        }
        let counts = |choice: &Choice, c: usize| {
            Vec::from_iter((0..members.len()).map(|m| choice.count(m, c)))
        };
        let (mut choice, mut parted) = (problem.solve(), BTreeSet::new());
        loop {
            let before = parted.len();
            for &c in choice
                .set
                .iter()
                .filter(|&&c| members.len() > 1 && self.candidates[stages[c]].obstacle.is_none())
            {
                if !parted.contains(&c)
                    && self.part(problem, c, stages[c], members, &counts(&choice, c))
                {
                    parted.insert(c);
                }
            }
            if parted.len() == before {
                break;
            }
            choice = problem.solve();
        }
        let is_last = self.target.workloads.len() + members.len() == self.workload_policies.len();
        if !is_last
            && members
                .iter()
                .all(|&w| holds_room(self.workload_policies[w].workload))
        {
            for (c, &s) in stages.iter().enumerate() {
                let (counts, name) = (
                    counts(&choice, c),
                    &self.candidates[s].snapshot.cluster.name,
                );
                if members
                    .iter()
                    .zip(&counts)
                    .any(|(&w, count)| *count != self.workload_policies[w].held(name))
                {
                    self.candidates[s].nodes = Cow::Owned(self.lay(s, members, &counts).0);
                }
            }
        }
        choice
    }

    /// If the counts do not fit, lowers the offers to amounts that fit all at once.
    fn part(
        &self,
        problem: &mut Problem,
        c: usize,
        s: usize,
        members: &[usize],
        counts: &[u64],
    ) -> bool {
        let (mut floor, laid) = self.lay(s, members, counts);
        if laid == counts {
            return false;
        }
        let site = self.candidates[s].snapshot;
        for ((demand, &w), laid) in problem.demands.iter_mut().zip(members).zip(laid) {
            let (offer, trial) = (
                &mut demand.offers[c],
                FitContext::new(site, &self.workload_infos[w]),
            );
            let held = self.workload_policies[w].held(&site.cluster.name);
            let room = floor
                .assume_pods(&trial, offer.room.min(demand.total))
                .max(laid)
                .max(held);
            let limit = if site.cluster.spec.elastic {
                trial.fit(&floor).1.elastic_room.max(room)
            } else {
                room
            };
            (offer.room, offer.limit) = (offer.room.min(room), offer.limit.min(limit));
        }
        true
    }
}

/// "there is no room for Deployment/web: of 10 nodes, 8 fail PodFitsResources, 2 fail NodeReady".
fn lack(
    ClusterOffer {
        detail,
        offer,
        least,
        unmet_need,
        ..
    }: &ClusterOffer,
) -> String {
    let label = detail.workload.label();
    if let Some(need) = unmet_need.as_ref().filter(|_| detail.limit.is_empty()) {
        return format!("a pod of {label} {need}");
    }
    let what = match offer.limit {
        0 => format!("there is no room for {label}"),
        room => format!("there is room for {room} of the {least} replicas of {label}"),
    };
    let fail = |(rule, nodes): (&String, &u32)| {
        format!(
            ", {nodes} {} {rule}",
            if *nodes == 1 { "fails" } else { "fail" }
        )
    };
    match (
        detail.limit.as_str(),
        detail.rejected_nodes.iter().map(fail).collect::<String>(),
    ) {
        ("", failures) if detail.nodes == 0 && failures.is_empty() => {
            format!("{what}: it has no nodes")
        }
        ("", failures) if failures.is_empty() => what,
        ("", failures) => format!(
            "{what}: of {}{failures}",
            text::count(detail.nodes.max(1), "node")
        ),
        (limit, _) => format!("{what}, because of {limit}"),
    }
}
