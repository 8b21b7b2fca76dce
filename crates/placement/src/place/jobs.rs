//! Places a Job so that its work is done once: it is divided only once, and goes nowhere once it has ended.

use std::collections::BTreeSet;

use skerry_model::{
    ClusterName, ObjectKey,
    decision::WorkloadTarget,
    policy::{PolicySpec, Strategy},
    text,
    workload::{Contents, JobWork, WorkloadClass},
};

use super::{problem::WorkloadGroup, round::SchedulingCycle, terms::WorkloadPolicy};
use crate::divide::webster::{Bucket, divide};

/// A Job's work, if the policy divides it.
pub(super) fn divided(
    contents: &Contents,
    policy: &PolicySpec,
    key: &ObjectKey,
) -> Option<JobWork> {
    let divides = policy.entry_for(key)?.divide && policy.strategy_for(key) != Strategy::Duplicate;
    contents
        .jobs
        .get(key)
        .copied()
        .filter(|work| divides && work.parallelism > 0)
}

/// Parallelism is only a limit, so a Job that has room for some of it does all its work there.
pub(super) fn share_out(terms: &WorkloadPolicy<'_>, share: &mut WorkloadTarget) {
    let Some(work) = terms.work.filter(|_| share.placed() > 0) else {
        return;
    };
    let seat = |&count: &u32| Bucket {
        weight: count,
        low: count.into(),
        high: u64::MAX,
    };
    let seats = Vec::from_iter(share.replicas.values().map(seat));
    let parts = work
        .completions
        .into_iter()
        .flat_map(|completions| divide(completions.into(), &seats));
    share.completions = Some(
        share
            .replicas
            .keys()
            .cloned()
            .zip(parts.map(|part| part as u32))
            .collect(),
    );
    share.unplaced = 0;
}

impl SchedulingCycle<'_> {
    /// An ended Job stays for as long as its cluster may be used, so that its logs can be read. It pins nothing.
    pub(super) fn keep_ended(&mut self, w: usize) {
        let terms = &self.workload_policies[w];
        let mut share = WorkloadTarget {
            home: None,
            unplaced: 0,
            ..terms.before.clone()
        };
        let follows_others = self.policy.together()
            && self
                .workload_policies
                .iter()
                .any(|it| it.workload.class != WorkloadClass::Batch);
        share.replicas.retain(|name, _| {
            // The other objects would stay with it, and find no workload there.
            let is_deserted = follows_others && !self.target.clusters.contains(name);
            !is_deserted && self.stage(name).is_some_and(|stage| !stage.forbidden)
        });
        self.target.clusters.extend(share.replicas.keys().cloned());
        self.target
            .workloads
            .insert(terms.workload.key.clone(), share);
    }

    /// A Job in a later stage's cluster would run only after the first stage had the new code.
    pub(super) fn confine_to_first_stage(&self, w: usize, unit: &mut WorkloadGroup) {
        let terms = &self.workload_policies[w];
        let is_job = terms.workload.key.is("batch", "Job");
        if !is_job || !terms.whole || !terms.is_due || self.policy.rollout.stages.is_empty() {
            return;
        }
        let mut candidates = Vec::new();
        for stage in self
            .candidates
            .iter()
            .filter(|stage| stage.obstacle.is_none())
        {
            let cluster = &stage.snapshot.cluster;
            let is_allowed = unit
                .within
                .as_ref()
                .is_none_or(|within| within.contains(&cluster.name));
            if is_allowed
                && terms
                    .preference(cluster)
                    .is_some_and(|preference| preference.weight() > 0)
            {
                candidates.push((self.policy.rollout.stage_of(cluster), &cluster.name));
            }
        }
        let Some(&(first, _)) = candidates.iter().min() else {
            return;
        };
        let earliest = candidates.iter().filter(|(stage, _)| *stage == first);
        unit.within = Some(BTreeSet::from_iter(
            earliest.map(|(_, name)| (*name).clone()),
        ));
    }

    /// Leaves a divided Job as it is, and says whether it did.
    pub(super) fn keep_divided(&mut self, w: usize) -> bool {
        let terms = &self.workload_policies[w];
        let (key, before, entry) = (
            &terms.workload.key,
            &terms.before,
            self.policy.entry_for(&terms.workload.key),
        );
        if key.is("batch", "Job")
            && entry.is_some_and(|it| it.divide)
            && !self.request.contents.jobs.contains_key(key)
        {
            self.target.shortfalls.push(format!(
                "{} runs whole, since an Indexed Job cannot be divided",
                key.label()
            ));
        }
        let Some((work, completions)) = terms.work.zip(before.completions.as_ref()) else {
            return false;
        };
        let is_open = |name: &ClusterName| {
            self.candidates
                .iter()
                .any(|stage| !stage.forbidden && stage.snapshot.cluster.name == *name)
        };
        let closed = text::list_up_to(before.replicas.keys().filter(|name| !is_open(name)), 3);
        let same = (before.requested, completions.values().sum())
            == (work.parallelism, work.completions.unwrap_or(0));
        if !same || !closed.is_empty() && entry.is_some_and(|it| it.movable) {
            return false;
        }
        let fault = || {
            format!(
                "part of {} stays in {closed}; to divide and run it again, mark it movable",
                key.label()
            )
        };
        self.target
            .shortfalls
            .extend((!closed.is_empty()).then(fault));
        self.target.clusters.extend(before.replicas.keys().cloned());
        self.target.workloads.insert(key.clone(), before.clone());
        true
    }
}
