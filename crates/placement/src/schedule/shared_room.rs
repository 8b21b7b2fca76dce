//! Shares each cluster's room among the workloads of a group.
//!
//! Each offer counts the room as if the other workloads stayed as they are. So a choice is checked
//! by assuming all its pods on the nodes. Where they do not fit, the room is split among the
//! workloads, and the choice is made again.
//!
//! *Room* is how many replicas fit, and an *offer* says how many of one workload a cluster can
//! take. A *group* is a set of workloads, its *members*, that go to the same clusters. To *assume*
//! pods is to count them on nodes before they exist, as kube-scheduler does.

use std::collections::BTreeSet;

use skerry_estimate::{Count, unmodelled_note};

use super::cycle::{ClusterIndex, SchedulingCycle, WorkloadIndex};
use crate::{
    fleet::reserves_room,
    select::{Choice, Problem},
    transcript::Basis,
};

/// How many replicas of each member a choice gives to one of the problem's candidates.
fn counts_in(choice: &Choice, candidate: usize) -> Vec<u64> {
    let members = 0..choice.counts.len();
    members
        .map(|member| choice.count(member, candidate))
        .collect()
}

impl SchedulingCycle<'_> {
    /// Solves a group's problem so that its workloads fit together in every chosen cluster.
    /// `clusters` has the cluster of each of the problem's candidates.
    pub(super) fn solve_in_shared_room(
        &mut self,
        problem: &mut Problem,
        members: &[WorkloadIndex],
        clusters: &[ClusterIndex],
    ) -> Choice {
        for &member in members {
            if let Some(note) = unmodelled_note(self.workloads[member].workload) {
                self.notes.push(note);
            }
        }
        let mut choice = problem.solve();
        if members.len() > 1 {
            // Each cluster's room is split at most once, so this loop ends.
            let mut split = BTreeSet::new();
            while self.split_overfull_clusters(problem, &choice, members, clusters, &mut split) {
                choice = problem.solve();
            }
        }
        self.note_choices_beyond_room(problem, &choice, clusters);
        self.assume_for_later_groups(&choice, members, clusters);
        choice
    }

    /// Notes the chosen clusters that get their replicas for another reason than that they fit.
    fn note_choices_beyond_room(
        &self,
        problem: &Problem,
        choice: &Choice,
        clusters: &[ClusterIndex],
    ) {
        for &candidate in &choice.set {
            let cluster = clusters[candidate];
            let mut demands = problem.demands.iter().enumerate();
            let exceeds_room = demands.any(|(member, demand)| {
                choice.count(member, candidate) > demand.offers[candidate].room
            });
            if self.candidates[cluster].blocked_by.is_some() {
                self.estimator.note_basis(cluster, Basis::Regardless);
            } else if exceeds_room && self.candidates[cluster].cluster().spec.elastic {
                self.estimator.note_basis(cluster, Basis::NodeAutoscaler);
            }
        }
    }

    /// Lowers the offers of each chosen cluster in which the group does not fit, and adds it to the
    /// candidates that are `already_split`. Returns whether it found any.
    fn split_overfull_clusters(
        &self,
        problem: &mut Problem,
        choice: &Choice,
        members: &[WorkloadIndex],
        clusters: &[ClusterIndex],
        already_split: &mut BTreeSet<usize>,
    ) -> bool {
        let mut found_any = false;
        for &candidate in &choice.set {
            let cluster = clusters[candidate];
            if self.candidates[cluster].blocked_by.is_some() || already_split.contains(&candidate) {
                continue;
            }
            let counts = self.counts(members, &counts_in(choice, candidate));
            if !self.estimator.fit_together(cluster, &counts) {
                self.lower_offers(problem, candidate, cluster, counts);
                already_split.insert(candidate);
                found_any = true;
            }
        }
        found_any
    }

    /// Lowers one cluster's offers to amounts that fit all at once. Each member keeps what fits of
    /// its chosen count, and then takes what it can of the rest, in order.
    fn lower_offers(
        &self,
        problem: &mut Problem,
        candidate: usize,
        cluster: ClusterIndex,
        counts: Vec<Count>,
    ) {
        let record = self.candidates[cluster].cluster();
        let demands = problem.demands.iter();
        let wanted = demands.map(|demand| demand.offers[candidate].room.min(demand.total));
        let shares = self
            .estimator
            .share_room(cluster, counts.clone(), wanted.collect());
        for ((demand, count), share) in problem.demands.iter_mut().zip(counts).zip(shares) {
            let offer = &mut demand.offers[candidate];
            let current = self.workloads[count.workload].previous_replicas(&record.name);
            let room = share.replicas.max(current);
            let mut limit = room;
            if record.spec.elastic {
                limit = limit.max(share.elastic_replicas);
            }
            offer.room = offer.room.min(room);
            offer.limit = offer.limit.min(limit);
        }
    }

    /// Assumes a group's chosen counts on the clusters' nodes, if later groups need to see them.
    fn assume_for_later_groups(
        &self,
        choice: &Choice,
        members: &[WorkloadIndex],
        clusters: &[ClusterIndex],
    ) {
        let workloads = || members.iter().map(|&member| &self.workloads[member]);
        let is_last_group = self.target.workloads.len() + members.len() == self.workloads.len();
        if is_last_group || !workloads().all(|workload| reserves_room(workload.workload)) {
            return;
        }
        for (candidate, &cluster) in clusters.iter().enumerate() {
            let counts = counts_in(choice, candidate);
            let name = self.candidates[cluster].name();
            let previous = workloads().map(|workload| workload.previous_replicas(name));
            if previous.ne(counts.iter().copied()) {
                self.estimator
                    .assume(cluster, self.counts(members, &counts));
            }
        }
    }

    /// Pairs each of a group's members with its number of replicas.
    pub(super) fn counts(&self, members: &[WorkloadIndex], replicas: &[u64]) -> Vec<Count> {
        let pairs = members.iter().zip(replicas);
        pairs
            .map(|(&workload, &replicas)| Count {
                workload,
                replicas,
                is_indivisible: self.workloads[workload].is_indivisible(),
            })
            .collect()
    }
}
