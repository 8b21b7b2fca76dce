//! What one cluster should hold now: a revision, its counts and its other numbers.

use skerry_kinds::table;
use skerry_model::{
    ClusterName, ObjectKey,
    assignment::{Assignment, Count},
    decision::Target,
};

use super::{
    Situation, Step,
    numbers::{Part, stamped},
};

impl Step<'_> {
    fn kept(&self, workload: &ObjectKey, cluster: &ClusterName) -> u32 {
        self.surplus.get(workload).and_then(|surplus| surplus.kept.get(cluster)).copied().unwrap_or(0)
    }

    /// Whether every target cluster runs the present revision in good health.
    fn settled(&self, target: &Target) -> bool {
        let Situation { present, revision, .. } = self.situation;
        let current = |name| present.clusters.get(name).is_some_and(|held| held.revision == Some(revision.number));
        let healthy = |name| self.situation.progress(name).is_some_and(|progress| progress.healthy);
        !target.clusters.is_empty() && target.clusters.iter().all(|name| current(name) && healthy(name))
    }

    pub(super) fn intent(&self, cluster: &ClusterName, before: &Assignment) -> Assignment {
        let mut intent =
            Assignment { leaving: true, conduct: (self.situation.conduct)(cluster), ..Assignment::default() };
        let Some(target) = self.situation.target else { return intent };
        intent.leaving = !target.clusters.contains(cluster);
        let holds = self.count(cluster, target, before, &mut intent);
        let variants = target.variants.get(cluster).cloned().unwrap_or(Some(Default::default()));
        let current = variants.filter(|_| !intent.leaving).map(|variants| intent.variants = variants).is_some();
        if current {
            intent.revision = Some(self.situation.revision.number);
            for (key, share) in target.workloads.iter().filter(|(key, _)| !intent.workloads.contains_key(key)) {
                intent.omitted.extend(share.autoscaler.iter().map(|it| &it.object).chain([key]).cloned());
            }
        } else if holds || !intent.leaving {
            // A cluster on its way out is the fallback, so it is not exposed to a new revision.
            let Assignment { revision, omitted, variants, autoscaled, numbers, .. } = before.clone();
            intent = Assignment { revision, omitted, variants, autoscaled, numbers, ..intent };
            let unknown_here = |key: &ObjectKey| !before.workloads.contains_key(key);
            intent.workloads.retain(|key, _| !unknown_here(key));
            before.workloads.iter().for_each(|(key, count)| _ = intent.workloads.entry(key.clone()).or_insert(*count));
        }
        for (workload, &count) in &intent.workloads {
            let Some(share) = target.workloads.get(workload) else { continue };
            let in_flight = self.surplus.get(workload).is_some_and(|it| it.in_flight);
            let part = Part { cluster, workload, share, count, in_flight };
            let least =
                share.autoscaler.as_ref().filter(|_| current).map(|it| it.bounds.get(cluster).map_or(1, |it| it.min));
            intent.autoscaled.extend(least.map(|least| (workload.clone(), least)));
            match part.numbers(before).filter(|(key, _)| current || before.numbers.contains_key(key)) {
                Some((key, fields)) => {
                    _ = intent.numbers.insert(key.clone(), stamped(fields, before.numbers.get(key), self.fresh))
                }
                None => intent.numbers.extend(
                    before.numbers.get(workload).filter(|_| count.target == 0).map(|it| (workload.clone(), it.clone())),
                ),
            }
        }
        intent
    }

    /// Sets the counts, and says whether the cluster must go on holding what is to leave it.
    fn count(&self, cluster: &ClusterName, target: &Target, before: &Assignment, intent: &mut Assignment) -> bool {
        let stays = !intent.leaving;
        for (key, share) in &target.workloads {
            if let Some(&target) = share.replicas.get(cluster) {
                intent.workloads.insert(key.clone(), Count { assigned: target + self.kept(key, cluster), target });
            }
        }
        // Departing workloads go together, so that the last of one never calls another that has gone.
        let mut departing: Vec<_> =
            before.workloads.iter().filter(|(key, _)| !intent.workloads.contains_key(key)).collect();
        departing.retain(|(key, _)| !stays || target.workloads.contains_key(key));
        // Where counts cannot show that a replacement is ready, the health of the whole must.
        let uncounted = departing.is_empty() || departing.iter().any(|(key, _)| !target.workloads.contains_key(key));
        let unproven = !stays && (target.clusters.is_empty() || uncounted && !self.settled(target));
        let needed = unproven || departing.iter().any(|(key, _)| self.kept(key, cluster) > 0);
        let serving = |key: &ObjectKey| {
            (table::of(key).has_count() || table::of(key).is_custom())
                && self.surplus.get(key).is_some_and(|it| it.moving)
        };
        if !needed && departing.iter().any(|(key, count)| count.assigned > 0 && serving(key)) {
            let Situation { now, move_delay, .. } = *self.situation;
            let leave_time = before.leave_time.unwrap_or(now.saturating_add(move_delay).unwrap_or(now));
            intent.leave_time = Some(leave_time).filter(|time| *time > now);
        }
        let holds = needed || intent.leave_time.is_some();
        for (key, count) in departing.into_iter().filter(|_| holds) {
            let assigned = match target.workloads.get(key) {
                Some(_) if before.autoscaled.contains_key(key) => self.kept(key, cluster).max(count.assigned),
                Some(share) => self.kept(key, cluster).max(count.assigned.min(share.requested).min(1)),
                None => count.assigned,
            };
            intent.workloads.insert(key.clone(), Count { assigned, target: 0 });
        }
        holds
    }
}
