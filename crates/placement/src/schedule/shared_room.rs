//! Shares each cluster's room among the workloads of a group.
//!
//! Each offer counts the room as if the other workloads stayed as they are. So a choice is checked
//! by assuming all its pods on the nodes. Where they do not fit, the room is split among the
//! workloads, and the choice is made again.
//!
//! *Room* is how many replicas fit, and an *offer* says how many of one workload a cluster can
//! take. A *group* is a set of workloads, its *members*, that go to the same clusters. To *assume*
//! pods is to count them on nodes before they exist, as kube-scheduler does.

use std::{borrow::Cow, collections::BTreeSet};

use skerry_estimate::{FitContext, NodeSnapshot, unmodelled_note};

use super::cycle::{ClusterIndex, SchedulingCycle, WorkloadIndex};
use crate::{
    fleet::reserves_room,
    select::{Choice, Problem},
};

/// The result of assuming the pods of a group on a copy of one cluster's nodes.
pub(super) struct TrialFit {
    pub nodes: NodeSnapshot,
    /// How many replicas of each member fit.
    pub fitted: Vec<u64>,
}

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
        self.assume_for_later_groups(&choice, members, clusters);
        choice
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
            let counts = counts_in(choice, candidate);
            let trial = self.try_counts(cluster, members, &counts);
            if trial.fitted != counts {
                self.lower_offers(problem, candidate, cluster, members, trial);
                already_split.insert(candidate);
                found_any = true;
            }
        }
        found_any
    }

    /// Lowers one cluster's offers to amounts that fit all at once. Each member keeps what fitted
    /// in the trial, and then takes what it can of the rest, in order.
    fn lower_offers(
        &self,
        problem: &mut Problem,
        candidate: usize,
        cluster: ClusterIndex,
        members: &[WorkloadIndex],
        mut trial: TrialFit,
    ) {
        let record = self.candidates[cluster].cluster();
        for (member, &workload) in members.iter().enumerate() {
            let demand = &mut problem.demands[member];
            let offer = &mut demand.offers[candidate];
            let context = self.fit_context(cluster, workload);
            let fits = trial
                .nodes
                .assume_pods(&context, offer.room.min(demand.total));
            let current = self.workloads[workload].previous_replicas(&record.name);
            let room = fits.max(trial.fitted[member]).max(current);
            let mut limit = room;
            if record.spec.elastic {
                limit = limit.max(context.room(&trial.nodes).elastic_replicas);
            }
            offer.room = offer.room.min(room);
            offer.limit = offer.limit.min(limit);
        }
    }

    /// Assumes a group's chosen counts on the clusters' nodes, if later groups need to see them.
    fn assume_for_later_groups(
        &mut self,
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
                let trial = self.try_counts(cluster, members, &counts);
                self.candidates[cluster].nodes = Cow::Owned(trial.nodes);
            }
        }
    }

    /// Assumes these counts of a group's members on a copy of a cluster's nodes.
    ///
    /// The replicas that are there already come first, and then one replica of each member, so that
    /// a large workload crowds out no other.
    pub(super) fn try_counts(
        &self,
        cluster: ClusterIndex,
        members: &[WorkloadIndex],
        counts: &[u64],
    ) -> TrialFit {
        let candidate = &self.candidates[cluster];
        let mut nodes = NodeSnapshot::clone(&candidate.nodes);
        let contexts: Vec<FitContext<'_>> = members
            .iter()
            .map(|&workload| self.fit_context(cluster, workload))
            .collect();

        // The nodes have the previous counts on them, so a member that shrinks is assumed anew.
        let mut fitted = Vec::with_capacity(members.len());
        for (member, &count) in counts.iter().enumerate() {
            let workload = &self.workloads[members[member]];
            let previous = workload.previous_replicas(candidate.name());
            if count < previous {
                nodes.forget_pods(workload.key());
                nodes.assume_reserved_pods(&contexts[member], count);
            }
            fitted.push(count.min(previous));
        }
        let mut grow = |member: usize, count: u64| {
            if count > fitted[member] {
                fitted[member] = fitted[member].max(nodes.assume_pods(&contexts[member], count));
            }
        };
        for (member, &count) in counts.iter().enumerate() {
            let is_indivisible = self.workloads[members[member]].is_indivisible();
            grow(member, if is_indivisible { count } else { count.min(1) });
        }
        for (member, &count) in counts.iter().enumerate() {
            grow(member, count);
        }
        TrialFit { nodes, fitted }
    }
}
