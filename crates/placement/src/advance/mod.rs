//! Takes one safe step from the present assignments toward the target.
//!
//! Counts rise at once. They fall at once when the user scales down, but in a move only as replacements become ready.

mod surplus;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use skerry_kinds::table;
use skerry_model::{
    ClusterName, ObjectKey, ObjectRef, Serial,
    application::{Revision, RevisionObject},
    assignment::{Assignment, Assignments, Count},
    decision::Target,
    status::Progress,
};
use surplus::Surplus;

pub struct Situation<'a> {
    /// `None` withdraws the application from everywhere.
    pub target: Option<&'a Target>,
    pub revision: &'a Revision,
    pub present: &'a Assignments,
    pub progress: &'a BTreeMap<ClusterName, Progress>,
    /// A cluster that has been removed from the fleet keeps its objects, and is forgotten.
    pub is_member: &'a dyn Fn(&ClusterName) -> bool,
    pub move_delay: SignedDuration,
    pub now: Timestamp,
}

impl Situation<'_> {
    /// The progress of the cluster's present assignment, and of no earlier one.
    fn progress(&self, cluster: &ClusterName) -> Option<&Progress> {
        let serial = self.present.clusters.get(cluster)?.serial;
        self.progress.get(cluster).filter(|progress| progress.serial == serial)
    }
}

pub fn advance(situation: &Situation<'_>) -> Assignments {
    let Situation { present, target, revision, .. } = *situation;
    let shares = target.into_iter().flat_map(|target| &target.workloads);
    let surplus = shares.map(|(key, share)| (key, Surplus::of(key, share, situation))).collect();
    let step = Step { situation, surplus };

    let mut next =
        Assignments { serial: present.serial, revisions: present.revisions.clone(), clusters: BTreeMap::new() };
    if next.revisions.iter().all(|known| known.number != revision.number) {
        next.revisions.push(revision.clone());
    }
    let fresh = present.serial.next().max(Serial(situation.now.as_millisecond()));
    let names: BTreeSet<_> = present.clusters.keys().chain(target.into_iter().flat_map(|t| &t.clusters)).collect();
    for name in names.into_iter().filter(|name| (situation.is_member)(name)) {
        let before = present.clusters.get(name);
        let intent = step.intent(name, before.unwrap_or(&Assignment::default()));
        if let Some(assignment) = step.issue(name, before, intent, fresh, &next) {
            next.serial = next.serial.max(assignment.serial);
            next.clusters.insert(name.clone(), assignment);
        }
    }
    let used: BTreeSet<_> = next.clusters.values().filter_map(|assignment| assignment.revision).collect();
    next.revisions.retain(|revision| used.contains(&revision.number));
    next
}

/// When time alone will call for another step.
pub fn next_wake(assignments: &Assignments) -> Option<Timestamp> {
    assignments.clusters.values().filter_map(|assignment| assignment.leave_time).min()
}

/// Whether a report of progress could call for another step.
pub fn awaits_progress(assignments: &Assignments) -> bool {
    assignments.clusters.values().any(|assignment| {
        let unstarted = |key: &ObjectKey| table::of(key).runs_once && !assignment.started.contains(key);
        assignment.leaving
            || assignment.workloads.iter().any(|(key, count)| count.assigned != count.target || unstarted(key))
    })
}

struct Step<'a> {
    situation: &'a Situation<'a>,
    surplus: BTreeMap<&'a ObjectKey, Surplus>,
}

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

    /// The revision and counts that a cluster should hold now.
    fn intent(&self, cluster: &ClusterName, before: &Assignment) -> Assignment {
        let Some(target) = self.situation.target else { return Assignment { leaving: true, ..Assignment::default() } };
        let stays = target.clusters.contains(cluster);
        let mut intent = Assignment { leaving: !stays, ..Assignment::default() };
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
        let serving = |key: &ObjectKey| table::of(key).has_count() && self.surplus.get(key).is_some_and(|s| s.moving);
        if !needed && departing.iter().any(|(key, count)| count.assigned > 0 && serving(key)) {
            let Situation { now, move_delay, .. } = *self.situation;
            let leave_time = before.leave_time.unwrap_or(now.saturating_add(move_delay).unwrap_or(now));
            intent.leave_time = Some(leave_time).filter(|time| *time > now);
        }
        let holds = needed || intent.leave_time.is_some();
        for (key, count) in departing.into_iter().filter(|_| holds) {
            let assigned = match target.workloads.get(key) {
                Some(share) => self.kept(key, cluster).max(count.assigned.min(share.requested).min(1)),
                None => count.assigned,
            };
            intent.workloads.insert(key.clone(), Count { assigned, target: 0 });
        }

        if stays {
            intent.revision = Some(self.situation.revision.number);
            intent.omitted =
                target.workloads.keys().filter(|key| !intent.workloads.contains_key(key)).cloned().collect();
        } else if holds {
            // A cluster on its way out is the fallback, so it is not exposed to a new revision.
            (intent.revision, intent.omitted) = (before.revision, before.omitted.clone());
        }
        intent
    }

    /// Gives an intent its serial and its removals. `None` once the cluster has confirmed a withdrawal.
    fn issue(
        &self,
        cluster: &ClusterName,
        before: Option<&Assignment>,
        mut next: Assignment,
        fresh: Serial,
        revisions: &Assignments,
    ) -> Option<Assignment> {
        let Some(before) = before else { return Some(Assignment { serial: fresh, ..next }) };
        let confirmed = self.situation.progress(cluster).is_some_and(|progress| progress.executed);
        let held: BTreeMap<&ObjectKey, &RevisionObject> =
            revisions.objects(&next).map(|entry| (&entry.object.key, entry)).collect();
        let once_held = || self.situation.present.objects(before);
        let started = once_held().filter(|entry| {
            let key = &entry.object.key;
            table::of(key).runs_once
                && (confirmed || before.started.contains(key))
                && held.get(key).is_some_and(|now| now.digest == entry.digest)
        });
        let started = started.map(|entry| entry.object.key.clone()).collect();

        let counts =
            |assignment: &Assignment| Vec::from_iter(assignment.workloads.iter().map(|(k, c)| (k.clone(), c.assigned)));
        if next.revision == before.revision && counts(&next) == counts(before) {
            let Assignment { serial, prune, release, .. } = before.clone();
            let withdrawn = confirmed && next.revision.is_none();
            return (!withdrawn).then_some(Assignment { serial, prune, release, started, ..next });
        }
        let owed = before.prune.iter().chain(&before.release).filter(|_| !confirmed);
        let gone = once_held().map(|entry| &entry.object).chain(owed).filter(|object| !held.contains_key(&object.key));
        // In the reverse of the order of applying, so that pods stop before what they need is taken away.
        let gone: BTreeMap<_, &ObjectRef> =
            gone.map(|object| ((table::of(&object.key).order, &object.key), object)).collect();
        (next.release, next.prune) =
            gone.into_values().rev().cloned().partition(|object| table::of(&object.key).left_behind);
        Some(Assignment { serial: fresh, started, ..next })
    }
}

#[cfg(test)]
mod tests;
