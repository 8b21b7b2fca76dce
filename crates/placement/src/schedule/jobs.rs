//! Places a Job so that its work is done once: it is divided only once, and it goes to no new
//! cluster after it has ended.
//!
//! A Job either *runs whole* in one cluster, which may be its *home* that it cannot leave, or is
//! divided among several. The *target* has the chosen clusters and counts, and a *shortfall* for
//! each part of the policy that is not met. *Serving* workloads are those that are not batch work.

use std::collections::{BTreeMap, BTreeSet};

use skerry_estimate::webster::{self, Bucket};
use skerry_model::{
    ClusterName,
    plan::{decision::WorkloadTarget, workload::WorkloadClass},
    text,
};

use super::{
    cycle::{SchedulingCycle, WorkloadIndex},
    data::is_movable,
    group::WorkloadGroup,
    workload_policy::WorkloadPolicy,
};

/// Divides the completions of a divided Job in proportion to each cluster's parallelism.
///
/// Parallelism is only a limit, so a Job that has room for part of it still does all its work, and
/// has nothing unplaced.
pub(super) fn divide_completions(workload: &WorkloadPolicy<'_>, target: &mut WorkloadTarget) {
    let Some(work) = workload.divided_job else {
        return;
    };
    if target.placed() == 0 {
        return;
    }
    let mut by_cluster = BTreeMap::new();
    if let Some(completions) = work.completions {
        let buckets: Vec<Bucket> = target
            .replicas
            .values()
            .map(|&parallelism| Bucket {
                weight: parallelism,
                min: parallelism.into(),
                max: u64::MAX,
            })
            .collect();
        let parts = webster::divide(completions.into(), &buckets);
        for (cluster, part) in target.replicas.keys().zip(parts) {
            by_cluster.insert(cluster.clone(), part as u32);
        }
    }
    target.completions = Some(by_cluster);
    target.unplaced = 0;
}

impl SchedulingCycle<'_> {
    /// Leaves an ended Job or Pod in its clusters for as long as they may be used, so that its logs
    /// can be read. It no longer has a home.
    pub(super) fn keep_ended(&mut self, index: WorkloadIndex) {
        let mut target = WorkloadTarget {
            home: None,
            unplaced: 0,
            ..self.workloads[index].previous.clone()
        };
        let mut classes = self
            .workloads
            .iter()
            .map(|workload| workload.workload.class);
        let follows_serving =
            self.policy.together() && classes.any(|class| class != WorkloadClass::Batch);
        target.replicas.retain(|name, _| {
            // If it stayed where the serving workloads have left, the application's other objects
            // would stay with it, and find no workload there.
            let is_left_behind = follows_serving && !self.target.clusters.contains(name);
            !is_left_behind && self.is_allowed(name)
        });
        self.target.clusters.extend(target.replicas.keys().cloned());
        self.set_target(index, target);
    }

    /// Confines a Job that is about to run to the earliest rollout stage that it may use. In the
    /// cluster of a later stage, it would run only after the first stage had the new code.
    pub(super) fn confine_to_first_rollout_stage(
        &self,
        index: WorkloadIndex,
        group: &mut WorkloadGroup,
    ) {
        let workload = &self.workloads[index];
        let rollout = &self.policy.rollout;
        let is_about_to_run =
            workload.key().is("batch", "Job") && workload.runs_whole && workload.awaits_cluster;
        if !is_about_to_run || rollout.stages.is_empty() {
            return;
        }
        let mut clusters_by_stage = BTreeMap::<_, Vec<&ClusterName>>::new();
        for candidate in &self.candidates {
            if candidate.blocked_by.is_some() || !group.may_use(candidate.name()) {
                continue;
            }
            let preference = workload.preference(candidate.cluster());
            if preference.is_some_and(|preference| preference.weight() > 0) {
                let stage = rollout.stage_of(candidate.cluster());
                clusters_by_stage
                    .entry(stage)
                    .or_default()
                    .push(candidate.name());
            }
        }
        if let Some((_, first_stage)) = clusters_by_stage.pop_first() {
            let clusters: BTreeSet<ClusterName> = first_stage.into_iter().cloned().collect();
            group.confined_to = Some(clusters);
        }
    }

    /// Leaves a Job that was divided before as it is, and returns whether it did. Dividing it again
    /// would repeat its work, so that happens only if its numbers change, or if it is movable and
    /// must leave a cluster.
    pub(super) fn keep_divided_job(&mut self, index: WorkloadIndex) -> bool {
        self.report_indivisible_job(index);
        let workload = &self.workloads[index];
        let previous = &workload.previous;
        let (Some(work), Some(completions)) = (workload.divided_job, &previous.completions) else {
            return false;
        };
        if previous.requested != work.parallelism
            || completions.values().sum::<u32>() != work.completions.unwrap_or(0)
        {
            return false;
        }
        let disallowed = previous
            .replicas
            .keys()
            .filter(|name| !self.is_allowed(name));
        let disallowed = text::list_up_to(disallowed, 3);
        if !disallowed.is_empty() {
            if is_movable(self.policy, workload.key()) {
                return false;
            }
            self.target.shortfalls.push(format!(
                "part of {} stays in {disallowed}; to divide and run it again, mark it movable",
                workload.key().label()
            ));
        }
        self.target
            .clusters
            .extend(previous.replicas.keys().cloned());
        self.set_target(index, previous.clone());
        true
    }

    /// Adds a shortfall if the policy asks to divide an Indexed Job.
    fn report_indivisible_job(&mut self, index: WorkloadIndex) {
        let key = self.workloads[index].key();
        let asks_to_divide = self.policy.entry_for(key).is_some_and(|entry| entry.divide);
        if key.is("batch", "Job") && asks_to_divide && !self.input.contents.jobs.contains_key(key) {
            self.target.shortfalls.push(format!(
                "{} runs whole, since an Indexed Job cannot be divided",
                key.label()
            ));
        }
    }
}
