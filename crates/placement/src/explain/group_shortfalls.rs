//! Finds the shortfalls of one group of workloads: replicas that are stuck or unplaced, minimums
//! that are not reached, and rules on spread that are not met.
//!
//! A *shortfall* is a message about something that the policy asks for and the fleet cannot give. A
//! *group* is a set of workloads that go to the same clusters. Replicas are *stuck* if their pods
//! stay unschedulable or unready, and *unplaced* if they fit in no cluster. A workload that *runs
//! whole* is in one cluster, and its *home* is a cluster that it cannot leave.

use std::collections::BTreeSet;

use skerry_model::{plan::explanation::Explanation, spec::policy::Strategy, text};

use super::pinned;
use crate::schedule::{CandidateCluster, GroupOutcome, SchedulingCycle, WorkloadPolicy};

/// How many clusters a shortfall names before it only counts the rest.
const MAX_NAMED_CLUSTERS: usize = 3;

/// What was chosen for one group, with what is needed to describe it.
///
/// In the methods, a `member` is a position among the group's workloads, and a `candidate` is a
/// position among the clusters that the group could choose from.
pub(super) struct GroupReport<'a, 'cycle> {
    pub cycle: &'a SchedulingCycle<'cycle>,
    pub outcome: &'a GroupOutcome,
    pub explanation: &'a Explanation,
}

impl GroupReport<'_, '_> {
    pub fn add_shortfalls(&self, shortfalls: &mut Vec<String>) {
        for member in 0..self.outcome.members.len() {
            self.add_for_workload(member, shortfalls);
        }
        self.add_for_spread_rules(shortfalls);
        self.add_for_cluster_count(shortfalls);
    }

    fn workload(&self, member: usize) -> &WorkloadPolicy<'_> {
        &self.cycle.workloads[self.outcome.members[member]]
    }

    fn cluster(&self, candidate: usize) -> &CandidateCluster<'_> {
        &self.cycle.candidates[self.outcome.clusters[candidate]]
    }

    fn add_for_workload(&self, member: usize, shortfalls: &mut Vec<String>) {
        let workload = self.workload(member);
        let label = workload.key().label();
        let target = &self.cycle.target.workloads[workload.key()];
        let choice = &self.outcome.choice;

        let mut stuck_in = Vec::new();
        let mut absent_from = Vec::new();
        for (&candidate, &count) in choice.set.iter().zip(&choice.counts[member]) {
            let offer = &self.outcome.problem.demands[member].offers[candidate];
            if offer.has_stuck_pods && count > offer.room {
                stuck_in.push(self.cluster(candidate).name().as_str());
            }
            if count == 0 {
                absent_from.push(self.cluster(candidate).name().as_str());
            }
        }
        let mut report = |problem: &str, clusters: Vec<&str>| {
            if !clusters.is_empty() {
                let clusters = text::list_up_to(clusters, MAX_NAMED_CLUSTERS);
                shortfalls.push(format!("{label} {problem} {clusters}"));
            }
        };
        if target.replica_caps.values().any(|cap| cap.unready) {
            report("has unready pods, with nowhere to go, in", stuck_in);
        } else {
            report("has unschedulable pods, with nowhere to go, in", stuck_in);
        }
        report("is not together with the other workloads in", absent_from);
        report("is below its min in", self.clusters_below_min(member));

        if let Some(home) = workload.home()
            && choice.set.is_empty()
        {
            shortfalls.push(pinned::lost_home(self.cycle, workload.key(), home));
        } else if target.unplaced > 0 {
            shortfalls.push(format!(
                "{label} has {} unplaced: {}{}",
                text::count(target.unplaced, "replica"),
                self.causes_of_unplaced(member),
                self.explanation.summary()
            ));
        }
    }

    /// The clusters that have fewer of a member's replicas than its preferences ask for, by name.
    fn clusters_below_min(&self, member: usize) -> Vec<&str> {
        let workload = self.workload(member);
        let mut names = Vec::new();
        for candidate in 0..self.outcome.clusters.len() {
            let cluster = self.cluster(candidate);
            let count = self.outcome.choice.count(member, candidate);
            if count < self.cycle.min_replicas(workload, cluster) {
                names.push(cluster.name().as_str());
            }
        }
        // An excluded cluster counts if a minimum names it, and the policy would use it.
        for excluded in &self.cycle.excluded {
            let cluster = &excluded.snapshot.cluster;
            if !workload.runs_whole
                && excluded.reason.is_about_cluster_state()
                && let Some(preference) = workload.preference(cluster)
                && preference.min > 0
                && !preference.clusters.names.is_empty()
            {
                names.push(cluster.name.as_str());
            }
        }
        names.sort_unstable();
        names
    }

    /// Says why the chosen clusters take no more of a member. Each cause ends in a semicolon.
    fn causes_of_unplaced(&self, member: usize) -> String {
        let workload = self.workload(member);
        let choice = &self.outcome.choice;
        let mut full = BTreeSet::new();
        let mut at_max = BTreeSet::new();
        for (&candidate, &count) in choice.set.iter().zip(&choice.counts[member]) {
            let has_whole_copy =
                workload.strategy == Strategy::Duplicate && count >= workload.total();
            if has_whole_copy {
                continue;
            }
            let cluster = self.cluster(candidate).cluster();
            let is_at_max = workload.preference(cluster).is_some_and(|preference| {
                preference.weight() == 0 || preference.max.is_some_and(|max| count >= max.into())
            });
            if is_at_max {
                at_max.insert(cluster.name.as_str());
            } else {
                full.insert(cluster.name.as_str());
            }
        }
        let mut causes = String::new();
        if !full.is_empty() {
            let clusters = text::list_up_to(full, MAX_NAMED_CLUSTERS);
            causes += &format!("there is no more room in {clusters}; ");
        }
        if !at_max.is_empty() {
            let clusters = text::list_up_to(at_max, MAX_NAMED_CLUSTERS);
            causes += &format!("it is at its max in {clusters}; ");
        }
        if let Some(limit) = self.cluster_limit() {
            causes += &limit;
        }
        causes
    }

    /// Names the workload that keeps the group out of more clusters, if one does. The text ends in
    /// a semicolon.
    pub fn cluster_limit(&self) -> Option<String> {
        let limit = self.cycle.limiting_member(&self.outcome.members)?;
        if limit.max_clusters > self.outcome.choice.set.len() {
            return None;
        }
        let workload = &self.cycle.workloads[limit.workload];
        let cause = if workload.runs_whole {
            "runs whole".into()
        } else if workload.autoscaler.is_some() {
            format!("has a minReplicas of {}", limit.max_clusters)
        } else {
            format!("has {}", text::count(limit.max_clusters, "replica"))
        };
        let label = workload.key().label();
        if self.outcome.members.len() > 1 {
            return Some(format!("{label} {cause}, and the workloads run together; "));
        }
        Some(format!("{label} {cause}; "))
    }

    fn add_for_spread_rules(&self, shortfalls: &mut Vec<String>) {
        let GroupOutcome {
            members,
            problem,
            choice,
            ..
        } = self.outcome;
        if choice.set.is_empty() {
            return;
        }
        let label_of = |member: usize| self.workload(member).key().label();
        for (spread, rule) in problem
            .spreads
            .iter()
            .zip(&self.cycle.policy.clusters.spread)
        {
            let key = &rule.key;
            let covered = spread.covered_groups(&choice.set).len();
            if covered < spread.min_groups {
                let subject = if members.len() == 1 {
                    label_of(0)
                } else {
                    "the application".into()
                };
                shortfalls.push(format!(
                    "{subject} covers {covered} of the {} groups by {key} that spread asks for",
                    spread.min_groups
                ));
            }
            let Some(max_skew) = spread.max_skew else {
                continue;
            };
            for (member, counts) in choice.counts.iter().enumerate() {
                let skew = spread.skew(&choice.set, counts);
                if skew > max_skew {
                    shortfalls.push(format!(
                        "{} has a skew of {skew} by {key}, above maxSkew ({max_skew})",
                        label_of(member)
                    ));
                }
            }
        }
    }

    /// Reports a lone workload that is in too few clusters, although the application is in enough.
    fn add_for_cluster_count(&self, shortfalls: &mut Vec<String>) {
        let wanted = self.cycle.policy.clusters.count.min as usize;
        let chosen = self.outcome.choice.set.len();
        let is_in_too_few = chosen > 0 && chosen < self.outcome.problem.min_clusters;
        if is_in_too_few
            && self.outcome.members.len() == 1
            && self.cycle.target.clusters.len() >= wanted
        {
            shortfalls.push(format!(
                "count.min is {wanted}, and {} is in {}",
                self.workload(0).key().label(),
                text::count(chosen, "cluster")
            ));
        }
    }
}
