//! What one cluster should hold now: a revision, its counts and its other numbers.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use skerry_kinds::table;
use skerry_model::{
    ClusterName, ObjectKey, RevisionNumber,
    assignment::{Assignment, ReplicaCount},
    decision::Target,
    workload::WorkloadClass,
};

use super::{
    AdvanceInput, Advancer,
    numbers::{Part, stamped},
};

/// The target speaks only of the latest revision. What an earlier one has besides goes on as it was.
fn inherit(intent: &mut Assignment, (pattern, is_own): (&Assignment, bool), target: &Target) {
    let is_retired = |key: &ObjectKey| !target.workloads.contains_key(key);
    for (key, count) in pattern.workloads.iter().filter(|(key, _)| is_retired(key)) {
        if is_own || table::of(key).class == Some(WorkloadClass::Stateless) {
            intent.workloads.entry(key.clone()).or_insert(*count);
        } else {
            intent.omitted.insert(key.clone());
        }
    }
    let has_autoscaler = |key: &ObjectKey| {
        target
            .workloads
            .values()
            .flat_map(|it| &it.autoscaler)
            .any(|it| it.object == *key)
    };
    intent.omitted.extend(
        pattern
            .omitted
            .iter()
            .filter(|key| is_retired(key) && !has_autoscaler(key))
            .cloned(),
    );
    intent.autoscaled.extend(
        pattern
            .autoscaled
            .clone()
            .into_iter()
            .filter(|(key, _)| intent.workloads.contains_key(key)),
    );
    intent.divided_fields = pattern.divided_fields.clone();
}

impl Advancer<'_> {
    fn kept(&self, workload: &ObjectKey, cluster: &ClusterName) -> u32 {
        self.surplus
            .get(workload)
            .and_then(|surplus| surplus.kept.get(cluster))
            .copied()
            .unwrap_or(0)
    }

    /// Whether every target cluster is in good health, at any revision if that will do and otherwise at the latest.
    fn settled(&self, target: &Target, any_revision: bool) -> bool {
        let AdvanceInput {
            present, revision, ..
        } = self.situation;
        let current = |name| {
            present
                .clusters
                .get(name)
                .is_some_and(|held| held.revision == Some(revision.number))
        };
        let healthy = |name| {
            self.situation
                .progress(name)
                .is_some_and(|progress| progress.healthy)
        };
        !target.clusters.is_empty()
            && target
                .clusters
                .iter()
                .all(|name| (any_revision || current(name)) && healthy(name))
    }

    pub(super) fn intent(&self, cluster: &ClusterName, before: &Assignment) -> Assignment {
        let mut intent = Assignment {
            leaving: true,
            sync_options: (self.situation.sync_options)(cluster),
            ..Assignment::default()
        };
        let Some(target) = self.situation.target else {
            return intent;
        };
        intent.leaving = !target.clusters.contains(cluster);
        let holds = self.count(cluster, target, before, &mut intent);
        let latest = self.situation.revision.number;
        let due = self.gates.held_back.get(cluster).copied().unwrap_or(latest);
        // A cluster on its way out is the fallback, so it is not exposed to a new revision.
        (intent.revision, intent.override_digests) =
            match target.override_digests_of(due, due == latest, cluster) {
                _ if intent.leaving && !holds => return intent,
                Some(variants) if !intent.leaving => (Some(due), variants),
                _ => (before.revision, before.override_digests.clone()),
            };
        let is_current = intent.revision == Some(latest) && !intent.leaving;
        let revision = self
            .situation
            .present
            .revisions
            .iter()
            .chain([self.situation.revision])
            .find(|it| Some(it.number) == intent.revision);
        let objects = BTreeSet::from_iter(
            revision
                .iter()
                .flat_map(|it| it.regular_objects())
                .map(|entry| &entry.object.key),
        );
        intent.workloads.retain(|key, _| objects.contains(key));
        if let Some(pattern) = self
            .pattern(cluster, before, intent.revision)
            .filter(|_| !is_current)
        {
            inherit(&mut intent, pattern, target);
        }
        for (key, share) in target
            .workloads
            .iter()
            .filter(|(key, _)| !intent.workloads.contains_key(key))
        {
            let absent = share.autoscaler.iter().map(|it| &it.object).chain([key]);
            intent
                .omitted
                .extend(absent.filter(|key| objects.contains(key)).cloned());
        }
        for (key, homes) in target
            .data_clusters
            .iter()
            .filter(|(key, _)| objects.contains(key))
        {
            // A cluster on its way out keeps what it has until it is withdrawn.
            let is_here = if intent.leaving {
                !before.omitted.contains(key)
            } else {
                homes.contains(cluster)
            };
            if is_here {
                intent.omitted.remove(key);
            } else {
                intent.omitted.insert(key.clone());
            }
        }
        for (workload, &count) in &intent.workloads {
            let Some(share) = target.workloads.get(workload) else {
                continue;
            };
            let in_flight = self.surplus.get(workload).is_some_and(|it| it.in_flight);
            let part = Part {
                cluster,
                workload,
                share,
                count,
                in_flight,
            };
            let autoscaler = share
                .autoscaler
                .as_ref()
                .filter(|it| objects.contains(&it.object));
            intent.autoscaled.extend(autoscaler.map(|it| {
                (
                    workload.clone(),
                    it.bounds.get(cluster).map_or(1, |it| it.min),
                )
            }));
            let numbers = match part
                .numbers(before)
                .filter(|(key, _)| objects.contains(key))
            {
                Some((key, fields)) => Some((
                    key,
                    stamped(fields, before.divided_fields.get(key), self.fresh),
                )),
                None => before
                    .divided_fields
                    .get(workload)
                    .filter(|_| count.target == 0)
                    .map(|it| (workload, it.clone())),
            };
            intent
                .divided_fields
                .extend(numbers.map(|(key, numbers)| (key.clone(), numbers)));
        }
        intent
            .ignore_drift
            .clone_from(&self.situation.policy.ignore_drift);
        intent.unhealthy_deadlines = self.ailing(cluster, before, &intent);
        intent
    }

    /// An assignment of an earlier revision: the cluster's own if it has had one, or else any other's.
    fn pattern<'b>(
        &'b self,
        cluster: &ClusterName,
        before: &'b Assignment,
        revision: Option<RevisionNumber>,
    ) -> Option<(&'b Assignment, bool)> {
        let former = self.gates.rollout.as_ref().map(|rollout| &rollout.former);
        let own = [before]
            .into_iter()
            .chain(former.and_then(|former| former.get(cluster)));
        let others = self
            .situation
            .present
            .clusters
            .values()
            .chain(former.into_iter().flat_map(BTreeMap::values));
        own.map(|it| (it, true))
            .chain(others.map(|it| (it, false)))
            .find(|(assignment, _)| revision.is_some() && assignment.revision == revision)
    }

    /// Keeps the time of each workload that is unready here while the same revision is ready elsewhere.
    fn ailing(
        &self,
        cluster: &ClusterName,
        before: &Assignment,
        intent: &Assignment,
    ) -> BTreeMap<ObjectKey, Timestamp> {
        let AdvanceInput {
            present,
            policy,
            now,
            ..
        } = *self.situation;
        let Some(patience) = policy
            .failover
            .unhealthy_after
            .filter(|_| !intent.sync_options.paused)
        else {
            return BTreeMap::new();
        };
        let is_ready = |name: &ClusterName, key: &ObjectKey| {
            let target = present
                .clusters
                .get(name)
                .filter(|it| it.revision == intent.revision)?
                .workloads
                .get(key)?
                .target;
            Some(*self.situation.progress(name)?.ready.get(key)? >= target).filter(|_| target > 0)
        };
        let ails = |key: &&ObjectKey| {
            is_ready(cluster, key) == Some(false)
                && present
                    .clusters
                    .keys()
                    .any(|it| is_ready(it, key) == Some(true))
        };
        intent
            .workloads
            .keys()
            .filter(ails)
            .map(|key| {
                (
                    key.clone(),
                    before
                        .unhealthy_deadlines
                        .get(key)
                        .copied()
                        .unwrap_or(patience.after(now)),
                )
            })
            .collect()
    }

    /// Sets the counts, and says whether the cluster must go on holding what is to leave it.
    fn count(
        &self,
        cluster: &ClusterName,
        target: &Target,
        before: &Assignment,
        intent: &mut Assignment,
    ) -> bool {
        let stays = !intent.leaving;
        for (key, share) in &target.workloads {
            if let Some(&target) = share.replicas.get(cluster) {
                intent.workloads.insert(
                    key.clone(),
                    ReplicaCount {
                        assigned: target + self.kept(key, cluster),
                        target,
                    },
                );
            }
        }
        // Departing workloads go together, so that the last of one never calls another that has gone.
        let mut departing: Vec<_> = before
            .workloads
            .iter()
            .filter(|(key, _)| !intent.workloads.contains_key(key))
            .collect();
        departing.retain(|(key, _)| !stays || target.workloads.contains_key(key));
        // Where counts cannot show that a replacement is ready, the health of the whole must.
        let uncounted = departing.is_empty()
            || departing
                .iter()
                .any(|(key, _)| !target.workloads.contains_key(key));
        let unproven = !stays
            && (target.clusters.is_empty()
                || uncounted && !self.settled(target, departing.is_empty()));
        let needed = unproven || departing.iter().any(|(key, _)| self.kept(key, cluster) > 0);
        let serving = |key: &ObjectKey| {
            (table::of(key).has_count() || table::of(key).is_custom())
                && self.surplus.get(key).is_some_and(|it| it.moving)
        };
        if !needed
            && departing
                .iter()
                .any(|(key, count)| count.assigned > 0 && serving(key))
        {
            let AdvanceInput { now, policy, .. } = *self.situation;
            let leave_time = before.leave_time.unwrap_or(policy.move_delay().after(now));
            intent.leave_time = Some(leave_time).filter(|time| *time > now);
        }
        let holds = needed || intent.leave_time.is_some();
        for (key, count) in departing.into_iter().filter(|_| holds) {
            let assigned = match target.workloads.get(key) {
                Some(_) if before.autoscaled.contains_key(key) => {
                    self.kept(key, cluster).max(count.assigned)
                }
                Some(share) => self
                    .kept(key, cluster)
                    .max(count.assigned.min(share.requested).min(1)),
                None => count.assigned,
            };
            intent.workloads.insert(
                key.clone(),
                ReplicaCount {
                    assigned,
                    target: 0,
                },
            );
        }
        holds
    }
}
