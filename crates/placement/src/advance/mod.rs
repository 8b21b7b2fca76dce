//! Takes one safe step from the present assignments toward the target.
//!
//! Counts rise at once. They fall only as far as the replicas that remain are ready, so at once in a healthy fleet.

mod intent;
pub(crate) mod numbers;
mod rollout;
mod surplus;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rollout::Gates;
use skerry_kinds::table;
use skerry_model::{
    ClusterName, ObjectKey, ObjectRef, Serial,
    application::{Revision, RevisionObject},
    assignment::{Assignment, Assignments, Conduct},
    budget::Budget,
    decision::Target,
    policy::PolicySpec,
    rollout::{Phase, Steering},
    status::Progress,
};
use surplus::Surplus;

use crate::budget;

pub struct Situation<'a> {
    /// `None` withdraws the application from everywhere.
    pub target: Option<&'a Target>,
    pub revision: &'a Revision,
    pub present: &'a Assignments,
    pub progress: &'a BTreeMap<ClusterName, Progress>,
    /// A cluster that has been removed from the fleet keeps its objects, and is forgotten.
    pub is_member: &'a dyn Fn(&ClusterName) -> bool,
    /// With `adopt` set only in the step that follows the request.
    pub conduct: &'a dyn Fn(&ClusterName) -> Conduct,
    /// How many of a budget's pods are on cordoned nodes.
    pub draining: &'a dyn Fn(&ClusterName, &ObjectKey, &Budget) -> u64,
    /// A cluster's stage in the policy's rollout.
    pub stage: &'a dyn Fn(&ClusterName) -> usize,
    pub policy: &'a PolicySpec,
    pub steering: Steering,
    pub now: Timestamp,
}

impl<'a> Situation<'a> {
    /// The progress of the cluster's present assignment, and of no earlier one.
    fn progress(&self, cluster: &ClusterName) -> Option<&'a Progress> {
        let serial = self.present.clusters.get(cluster)?.serial;
        self.progress.get(cluster).filter(|progress| progress.serial == serial)
    }
}

pub fn advance(situation: &Situation<'_>) -> Assignments {
    let Situation { present, target, revision, .. } = *situation;
    let shares = target.into_iter().flat_map(|target| &target.workloads);
    let surplus = shares.map(|(key, share)| (key, Surplus::of(key, share, situation))).collect();
    let fresh = present.serial.next().max(Serial(situation.now.as_millisecond()));
    let has_strangers = situation.progress.values().flat_map(|it| it.stranger).any(|it| !present.lineage.knows(it));
    let adopts = |(name, held): (_, &Assignment)| {
        let conduct = (situation.conduct)(name);
        held.conduct.adopt || conduct.adopt || conduct.orphan
    };
    let suspended = (present.suspended || has_strangers) && !present.clusters.iter().any(adopts);
    // What is adopted after a restore runs everywhere already, and the stable revision is older than that.
    let gates = if present.suspended && !suspended { Gates::default() } else { rollout::gates(situation) };
    let step = Step { situation, surplus, fresh, suspended, gates };
    let rollout = step.gates.rollout.clone();
    let released = if rollout.is_some() { present.released } else { revision.number };
    let (serial, lineage, revisions) = (present.serial, present.lineage.clone(), present.revisions.clone());
    let mut next = Assignments { serial, lineage, suspended, released, rollout, revisions, ..Assignments::default() };
    if next.revision(revision.number).is_none() {
        next.revisions.push(Revision { counts: BTreeMap::new(), ..revision.clone() });
    }
    let names: BTreeSet<_> = present.clusters.keys().chain(target.into_iter().flat_map(|t| &t.clusters)).collect();
    for name in names.into_iter().filter(|name| (situation.is_member)(name)) {
        let before = present.clusters.get(name);
        let intent = step.intent(name, before.unwrap_or(&Assignment::default()));
        if let Some(assignment) = step.issue(name, before, intent, &next) {
            next.serial = next.serial.max(assignment.serial);
            next.clusters.insert(name.clone(), assignment);
        }
    }
    let used: BTreeSet<_> = next.clusters.values().filter_map(|assignment| assignment.revision).collect();
    let stable = next.rollout.as_ref().map(|rollout| rollout.standing.stable);
    next.revisions.retain(|revision| used.contains(&revision.number) || Some(revision.number) == stable);
    budget::settle(situation, &mut next, fresh);
    next.lineage.extend(present.serial, next.serial);
    next
}

/// When time alone will call for another step.
pub fn next_wake(assignments: &Assignments, now: Timestamp) -> Option<Timestamp> {
    let gates = assignments.rollout.iter().flat_map(|it| it.pending.values().copied().chain(it.soak_end));
    let ailments = assignments.clusters.values().flat_map(|assignment| assignment.ailing.values().copied());
    let turns =
        assignments.budgets.values().flat_map(|it| it.loans.values().map(|loan| loan.turn_end).chain([it.rotate_time]));
    assignments
        .clusters
        .values()
        .map(|assignment| assignment.leave_time)
        .chain(turns)
        .flatten()
        .chain(gates)
        .chain(ailments)
        .filter(|time| *time > now)
        .min()
}

/// Whether a report of progress could call for another step.
pub fn awaits_progress(assignments: &Assignments, policy: &PolicySpec) -> bool {
    policy.failover.unhealthy_after.is_some()
        || assignments.rollout.as_ref().is_some_and(|it| it.standing.phase != Phase::RolledBack)
        || !assignments.budgets.is_empty()
        || assignments.clusters.values().any(|assignment| {
            let Conduct { adopt, keep_drift, applied, .. } = assignment.conduct;
            let unstarted = |key: &ObjectKey| table::of(key).runs_once && !assignment.started.contains(key);
            assignment.leaving
                || adopt
                || keep_drift && !applied
                || !assignment.autoscaled.is_empty()
                || assignment.workloads.iter().any(|(key, count)| count.assigned != count.target || unstarted(key))
        })
}

struct Step<'a> {
    situation: &'a Situation<'a>,
    surplus: BTreeMap<&'a ObjectKey, Surplus>,
    /// The serial of whatever changes in this step.
    fresh: Serial,
    suspended: bool,
    gates: Gates,
}

impl Step<'_> {
    /// Whether the cluster has anything new to do. It has not if only a loan or an autoscaler's count differs.
    fn differs(&self, before: &Assignment, next: &Assignment) -> bool {
        let is_lent = |key| self.situation.target.is_some_and(|target| target.budgets.contains_key(key));
        let essence = |it: &Assignment| {
            let counts = Vec::from_iter(it.workloads.keys().map(|key| (key.clone(), it.written(key))));
            (it.revision, counts, Conduct { adopt: false, applied: false, ..it.conduct })
        };
        let [former, latter] = [before, next].map(|it| it.numbers.iter().filter(|(key, _)| !is_lent(*key)));
        next.conduct.adopt || essence(before) != essence(next) || before.variants != next.variants || former.ne(latter)
    }

    /// Gives an intent its serial and its removals. `None` once the cluster has confirmed a withdrawal.
    fn issue(
        &self,
        cluster: &ClusterName,
        before: Option<&Assignment>,
        mut next: Assignment,
        revisions: &Assignments,
    ) -> Option<Assignment> {
        let fresh = self.fresh;
        let Some(before) = before else { return Some(Assignment { serial: fresh, ..next }) };
        let confirmed = self.situation.progress(cluster).is_some_and(|progress| progress.executed);
        let differs = self.differs(before, &next);
        next.conduct.adopt |= before.conduct.adopt && !confirmed && next.revision == before.revision;
        next.conduct.applied = next.conduct.keep_drift && !differs && (confirmed || before.conduct.applied);
        let held: BTreeMap<&ObjectKey, &RevisionObject> =
            revisions.objects(&next).map(|entry| (&entry.object.key, entry)).collect();
        let once_held = || self.situation.present.objects(before);
        let started = once_held().filter(|entry| {
            let key = &entry.object.key;
            table::of(key).runs_once
                && (confirmed || before.started.contains(key))
                && held.get(key).is_some_and(|now| next.content(now) == before.content(entry))
        });
        let started = started.map(|entry| entry.object.key.clone()).collect();

        if !differs {
            let Assignment { serial, prune, release, .. } = before.clone();
            let withdrawn = confirmed && next.revision.is_none();
            return (!withdrawn).then_some(Assignment { serial, prune, release, started, ..next });
        }
        let owed = before.prune.iter().chain(&before.release).filter(|_| !confirmed);
        let gone = once_held().map(|entry| &entry.object).chain(owed).filter(|object| !held.contains_key(&object.key));
        // In the reverse of the order of applying, so that pods stop before what they need is taken away.
        let gone: BTreeMap<_, &ObjectRef> =
            gone.map(|object| ((table::of(&object.key).order, &object.key), object)).collect();
        (next.release, next.prune) = gone
            .into_values()
            .rev()
            .cloned()
            .partition(|object| next.conduct.orphan || table::of(&object.key).left_behind && !next.conduct.purge);
        Some(Assignment { serial: fresh, started, ..next })
    }
}

#[cfg(test)]
mod tests;
