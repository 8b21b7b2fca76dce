//! Keeps the custom resources that may hold data where they are.
//!
//! One that has a count and is in a single cluster is placed like a StatefulSet. Here are the other two cases: one with
//! no count, and one that is in several clusters already.

use std::collections::BTreeSet;

use skerry_kinds::data;
use skerry_model::{
    ClusterName, ObjectKey,
    decision::WorkloadTarget,
    policy::{PolicySpec, Strategy},
    text,
};

use super::{problem::WorkloadGroup, round::SchedulingCycle, terms::WorkloadPolicy};
use crate::divide::webster::{Bucket, divide};

/// Whether the policy asks for a copy in each of the application's clusters.
fn is_copied(policy: &PolicySpec, key: &ObjectKey) -> bool {
    policy.strategy_for(key) == Strategy::Duplicate
        || policy.entry_for(key).is_some_and(|entry| entry.divide)
}

pub(super) fn is_movable(policy: &PolicySpec, key: &ObjectKey) -> bool {
    policy.entry_for(key).is_some_and(|entry| entry.movable)
}

impl WorkloadPolicy<'_> {
    /// Whether it runs whole by today's rules, and yet has parts in several clusters. Each part may hold data.
    pub fn has_several_homes(&self) -> bool {
        self.pinned && self.workload.is_custom() && self.before.replicas.len() > 1
    }
}

impl<'a> SchedulingCycle<'a> {
    /// Each object of these two cases that cannot move, with its clusters.
    pub(super) fn data_homes(&self) -> Vec<(&'a ObjectKey, BTreeSet<ClusterName>)> {
        let mut all = Vec::new();
        for (key, homes) in &self.request.contents.data {
            if !homes.is_empty() && !is_movable(self.policy, key) {
                all.push((key, homes.clone()));
            }
        }
        for terms in self
            .workload_policies
            .iter()
            .filter(|terms| terms.has_several_homes())
        {
            all.push((
                &terms.workload.key,
                terms.before.replicas.keys().cloned().collect(),
            ));
        }
        all
    }

    fn is_member(&self, name: &ClusterName) -> bool {
        self.stage(name).is_some()
    }

    /// Narrows a unit to the clusters of the data that it runs together with.
    pub(super) fn confine_to_data(&self, unit: &mut WorkloadGroup) {
        let contents = self.request.contents;
        for (key, homes) in &contents.data {
            let needs_a_home = homes.is_empty() || is_movable(self.policy, key);
            unit.is_single |= needs_a_home && !is_copied(self.policy, key);
        }
        if !self.policy.together() && !unit.members.is_empty() {
            unit.is_single = false;
            return;
        }
        let mut clusters: Option<BTreeSet<ClusterName>> = None;
        for (key, homes) in &self.pinned {
            if contents.data.contains_key(*key) && is_copied(self.policy, key) {
                continue;
            }
            clusters
                .get_or_insert_default()
                .extend(homes.iter().cloned());
        }
        let Some(mut clusters) = clusters else { return };
        // If the policy rules out every one of them, the workloads still stay with their data.
        unit.may_stay = clusters
            .iter()
            .all(|name| self.stage(name).is_none_or(|stage| stage.forbidden));
        clusters.extend(
            unit.members
                .iter()
                .filter_map(|&w| self.workload_policies[w].home())
                .cloned(),
        );
        unit.within = Some(clusters);
    }

    /// Leaves a workload in the clusters that it is in. A new count is shared out among those.
    pub(super) fn keep_parts(&mut self, w: usize) {
        let terms = &self.workload_policies[w];
        let total = terms.workload.replicas;
        let mut share = WorkloadTarget {
            requested: total,
            policy_hash: terms.policy_hash.clone(),
            ..terms.before.clone()
        };
        share.replicas.retain(|name, _| self.is_member(name));
        if total != terms.before.requested {
            let grows = u64::from(total) >= share.placed();
            let seat = |&count: &u32| match grows {
                true => Bucket {
                    weight: count.max(1),
                    low: count.into(),
                    high: u64::MAX,
                },
                false => Bucket {
                    weight: count.max(1),
                    low: 0,
                    high: count.into(),
                },
            };
            let parts = divide(
                total.into(),
                &Vec::from_iter(share.replicas.values().map(seat)),
            );
            let is_copied = self.policy.strategy_for(&terms.workload.key) == Strategy::Duplicate;
            for (count, part) in share.replicas.values_mut().zip(parts) {
                *count = if is_copied { total } else { part as u32 };
            }
        }
        let bounds = share
            .autoscaler
            .iter()
            .flat_map(|autoscaler| autoscaler.bounds.values());
        let sums = bounds.fold((0, 0), |(min, max), bounds| {
            (min + bounds.min, max + bounds.max)
        });
        match terms.autoscaler {
            None => share.autoscaler = None,
            Some((_, whole)) if (whole.min, whole.max) != sums => {
                self.autoscale(terms, &mut share, |_| u64::MAX)
            }
            Some(_) => {}
        }
        self.target
            .workloads
            .insert(terms.workload.key.clone(), share);
    }

    /// Adds the clusters that hold data to the target, and gives each object with no count its clusters.
    pub(super) fn place_data(&mut self) {
        let first_choice = self.best_chosen();
        for (_, homes) in &self.pinned {
            let members = Vec::from_iter(homes.iter().filter(|name| self.is_member(name)).cloned());
            self.target.clusters.extend(members);
        }
        for (key, former) in &self.request.contents.data {
            let mut homes = former.clone();
            if is_movable(self.policy, key) {
                homes.retain(|name| self.target.clusters.contains(name));
            }
            if is_copied(self.policy, key) {
                let open = self
                    .target
                    .clusters
                    .iter()
                    .filter(|name| self.stage(name).is_some_and(|it| !it.forbidden));
                homes.extend(open.cloned());
            } else if homes.is_empty() {
                homes.extend(first_choice.clone());
            }
            self.target.data_clusters.insert(key.clone(), homes);
        }
    }

    /// The best ranked of the clusters in the target.
    pub(super) fn best_chosen(&self) -> Option<ClusterName> {
        let chosen = self
            .target
            .clusters
            .iter()
            .filter_map(|name| self.stage(name));
        let best =
            chosen.min_by_key(|stage| (stage.forbidden, stage.obstacle.is_some(), stage.rank));
        best.map(|stage| stage.snapshot.cluster.name.clone())
    }

    pub(super) fn explain_data(&mut self) {
        let contents = self.request.contents;
        let mut keys = Vec::new();
        for key in &contents.presumed_stateful {
            let is_whole = self
                .workload_policies
                .iter()
                .all(|terms| terms.workload.key != *key || terms.pinned);
            if is_whole && !is_movable(self.policy, key) {
                keys.push(key);
            }
        }
        if let Some(first) = keys.first() {
            let objects = text::list_up_to(keys.iter().map(|key| key.label()), 3);
            self.notes.push(format!(
                "{objects} may hold data, so it is not divided, and no move, drain or failover takes it from its \
                 cluster; {}. So does movable, in its entry in workloads.",
                data::remedy(first),
            ));
        }
    }

    /// How to let these objects leave their cluster.
    pub(super) fn remedy(&self, keys: &[&ObjectKey]) -> String {
        match keys
            .iter()
            .find(|key| self.request.contents.presumed_stateful.contains(key))
        {
            Some(key) => format!("mark it movable, or, {}", data::remedy(key)),
            None => "mark it movable".into(),
        }
    }
}
