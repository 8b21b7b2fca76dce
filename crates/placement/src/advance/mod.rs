//! Takes one safe step from the present assignments toward the target.
//!
//! Counts rise at once. They fall only as far as the replicas that remain are ready, so at once in a healthy fleet.

mod intent;
mod jobs;
pub(crate) mod numbers;
mod operation;
mod removals;
mod restore;
mod rollout;
mod surplus;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use operation::Work;
use rollout::Gates;
use skerry_model::{
    ClusterName, ObjectKey, ObjectRef, Serial,
    application::Revision,
    assignment::{Assignment, Assignments, SyncOptions},
    budget::DisruptionBudget,
    decision::Target,
    operation::OperationStep,
    policy::PolicySpec,
    restore::RestoreChoice,
    rollout::{RolloutControl, RolloutPhase},
    status::Progress,
};
use surplus::Surplus;

use crate::budget;

pub struct AdvanceInput<'a> {
    /// `None` withdraws the application from everywhere.
    pub target: Option<&'a Target>,
    pub revision: &'a Revision,
    pub present: &'a Assignments,
    pub progress: &'a BTreeMap<ClusterName, Progress>,
    /// A cluster that has been removed from the fleet keeps its objects, and is forgotten.
    pub is_member: &'a dyn Fn(&ClusterName) -> bool,
    /// With `adopt` set only in the step that follows the request.
    pub sync_options: &'a dyn Fn(&ClusterName) -> SyncOptions,
    /// How many of a budget's pods are on cordoned nodes.
    pub draining: &'a dyn Fn(&ClusterName, &ObjectKey, &DisruptionBudget) -> u64,
    /// A cluster's stage in the policy's rollout.
    pub stage: &'a dyn Fn(&ClusterName) -> usize,
    pub policy: &'a PolicySpec,
    pub rollout_control: RolloutControl,
    pub requests: Requests,
    pub now: Timestamp,
}

/// What has been asked for. All but `skip_hooks` and `suspend` are set only in the step that follows the request.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    /// Try again what a member refused, and the hooks that failed.
    pub retry: bool,
    pub test: bool,
    /// Delete the application without its delete hooks.
    pub skip_hooks: bool,
    /// The clusters in which the application runs already, and so is not installed.
    pub adopted: BTreeSet<ClusterName>,
    /// The members differ from a restored database, and nobody has chosen yet.
    pub suspend: bool,
    pub choice: Option<RestoreChoice>,
}

impl<'a> AdvanceInput<'a> {
    /// The progress of the cluster's present assignment, and of no earlier one.
    fn progress(&self, cluster: &ClusterName) -> Option<&'a Progress> {
        let serial = self.present.clusters.get(cluster)?.serial;
        self.progress
            .get(cluster)
            .filter(|progress| progress.serial == serial)
    }

    /// The serial of whatever changes in this step.
    fn fresh_serial(&self) -> Serial {
        self.present
            .serial
            .next()
            .max(Serial(self.now.as_millisecond()))
    }
}

pub fn advance(situation: &AdvanceInput<'_>) -> Assignments {
    if restore::is_suspended(situation) {
        return restore::suspend(situation);
    }
    let Some(choice) = &situation.requests.choice else {
        return take_step(situation);
    };
    let present = restore::resume(situation, choice);
    take_step(&AdvanceInput {
        present: &present,
        requests: situation.requests.clone(),
        ..*situation
    })
}

fn take_step(situation: &AdvanceInput<'_>) -> Assignments {
    let AdvanceInput {
        present,
        target,
        revision,
        ..
    } = *situation;
    let shares = target.into_iter().flat_map(|target| &target.workloads);
    let surplus = shares
        .map(|(key, share)| (key, Surplus::of(key, share, situation)))
        .collect();
    let fresh = situation.fresh_serial();
    // What is adopted after a restore runs everywhere already, and the stable revision is older than that.
    let gates = if present.suspended {
        Gates::default()
    } else {
        rollout::gates(situation)
    };
    let leftovers = restore::leftovers_to_remove(situation);
    let step = Advancer {
        situation,
        surplus,
        fresh,
        gates,
    };
    let rollout = step.gates.rollout.clone();
    let released = if rollout.is_some() {
        present.released
    } else {
        revision.number
    };
    let (serial, lineage, revisions) = (
        present.serial,
        present.serial_history.clone(),
        present.revisions.clone(),
    );
    let mut next = Assignments {
        serial,
        serial_history: lineage,
        released,
        rollout,
        revisions,
        ..Assignments::default()
    };
    if next.revision(revision.number).is_none() {
        next.revisions.push(Revision {
            counts: BTreeMap::new(),
            ..revision.clone()
        });
    }
    let mut names: BTreeSet<_> = present
        .clusters
        .keys()
        .chain(target.into_iter().flat_map(|t| &t.clusters))
        .collect();
    names.extend(leftovers.keys());
    let nothing = Assignment::default();
    let mut intents = BTreeMap::new();
    for name in names.into_iter().filter(|name| (situation.is_member)(name)) {
        intents.insert(
            name,
            step.intent(name, present.clusters.get(name).unwrap_or(&nothing)),
        );
    }
    let revisions = next.clone();
    next.fleet_operation = operation::advance(situation, &revisions, fresh, &mut intents);
    for (name, mut intent) in intents {
        let before = present.clusters.get(name);
        jobs::track(
            situation,
            &revisions,
            name,
            before.unwrap_or(&nothing),
            &mut intent,
        );
        if present.suspended {
            restore::take_jobs_as_started(&mut intent);
        }
        let leftovers = leftovers.get(name).map_or(&[][..], Vec::as_slice);
        if let Some(assignment) = step.issue(name, before, intent, &revisions, leftovers) {
            next.serial = next.serial.max(assignment.serial);
            next.clusters.insert(name.clone(), assignment);
        }
    }
    next.jobs = jobs::records(situation, &next);
    let used: BTreeSet<_> = next
        .clusters
        .values()
        .filter_map(Assignment::hook_revision)
        .collect();
    let stable = next.rollout.as_ref().map(|rollout| rollout.status.stable);
    next.revisions
        .retain(|revision| used.contains(&revision.number) || Some(revision.number) == stable);
    budget::settle(situation, &mut next, fresh);
    next.serial_history.extend(present.serial, next.serial);
    restore::conclude(situation, &mut next);
    next
}

/// When time alone will call for another step.
pub fn next_advance_time(assignments: &Assignments, now: Timestamp) -> Option<Timestamp> {
    let gates = assignments
        .rollout
        .iter()
        .flat_map(|it| it.pending.values().copied().chain(it.soak_end));
    let ailments = assignments
        .clusters
        .values()
        .flat_map(|assignment| assignment.unhealthy_deadlines.values().copied());
    let mut steps = Vec::new();
    for operation in assignments
        .clusters
        .values()
        .filter_map(|assignment| assignment.operation.as_ref())
    {
        steps.extend(operation.turn_end);
        if let Some(OperationStep::AwaitHealth(settled)) = operation.steps.first() {
            steps.extend(*settled);
        }
    }
    let turns = assignments.budgets.values().flat_map(|it| {
        it.grants
            .values()
            .map(|loan| loan.turn_end)
            .chain([it.rotate_time])
    });
    assignments
        .clusters
        .values()
        .map(|assignment| assignment.leave_time)
        .chain(turns)
        .flatten()
        .chain(gates)
        .chain(ailments)
        .chain(steps)
        .filter(|time| *time > now)
        .min()
}

/// Whether a report of progress could call for another step.
pub fn awaits_progress(assignments: &Assignments, policy: &PolicySpec) -> bool {
    policy.failover.unhealthy_after.is_some()
        || assignments
            .rollout
            .as_ref()
            .is_some_and(|it| it.status.phase != RolloutPhase::RolledBack)
        || !assignments.budgets.is_empty()
        || assignments.fleet_operation.is_some()
        || assignments.leftovers.unwanted
        || assignments.clusters.values().any(|assignment| {
            let SyncOptions {
                adopt,
                keep_drift,
                applied,
                ..
            } = assignment.sync_options;
            assignment.leaving
                || adopt
                || keep_drift && !applied
                || !assignment.autoscaled.is_empty()
                || assignment.operation.is_some()
                || !assignment.pending_replacements.is_empty()
                || assignment.runs.iter().any(|run| !run.state.has_ended())
                || assignment
                    .workloads
                    .values()
                    .any(|count| count.assigned != count.target)
        })
}

struct Advancer<'a> {
    situation: &'a AdvanceInput<'a>,
    surplus: BTreeMap<&'a ObjectKey, Surplus>,
    /// The serial of whatever changes in this step.
    fresh: Serial,
    gates: Gates,
}

impl Advancer<'_> {
    /// Whether the cluster has anything new to do. It has not if only a loan or an autoscaler's count differs.
    fn differs(&self, before: &Assignment, next: &Assignment) -> bool {
        let is_lent = |key| match self.situation.target {
            Some(target) => target.budgets.contains_key(key),
            None => self.situation.present.budgets.contains_key(key),
        };
        let essence = |it: &Assignment| {
            let counts = Vec::from_iter(
                it.workloads
                    .keys()
                    .map(|key| (key.clone(), it.managed_replicas(key))),
            );
            (
                it.revision,
                counts,
                SyncOptions {
                    adopt: false,
                    applied: false,
                    was_adopted: false,
                    confined: false,
                    ..it.sync_options
                },
            )
        };
        let [former, latter] =
            [before, next].map(|it| it.divided_fields.iter().filter(|(key, _)| !is_lent(*key)));
        next.sync_options.adopt
            || essence(before) != essence(next)
            || before.override_digests != next.override_digests
            || former.ne(latter)
            || before.omitted != next.omitted
            || before.pending_replacements.is_empty() != next.pending_replacements.is_empty()
            || Work::of(before.operation.as_deref()) != Work::of(next.operation.as_deref())
    }

    /// Gives an intent its serial and its removals. `None` once the cluster has confirmed a withdrawal.
    fn issue(
        &self,
        cluster: &ClusterName,
        before: Option<&Assignment>,
        mut next: Assignment,
        revisions: &Assignments,
        leftovers: &[ObjectRef],
    ) -> Option<Assignment> {
        let fresh = self.fresh;
        let Some(before) = before else {
            removals::assign(
                self.situation,
                revisions,
                cluster,
                &Assignment::default(),
                leftovers,
                &mut next,
            );
            return Some(Assignment {
                serial: fresh,
                ..next
            });
        };
        let confirmed = self
            .situation
            .progress(cluster)
            .is_some_and(|progress| progress.executed);
        next.pending_replacements = removals::successors(self.situation, cluster, before, &next);
        let was_refused = self
            .situation
            .progress(cluster)
            .is_some_and(|progress| progress.refused);
        let differs = self.differs(before, &next)
            || was_refused && self.situation.requests.retry
            || !leftovers.is_empty();
        let has_applied_all = confirmed
            && before
                .operation
                .as_ref()
                .is_none_or(|operation| operation.held.is_empty());
        next.sync_options.adopt |=
            before.sync_options.adopt && !has_applied_all && next.revision == before.revision;
        next.sync_options.was_adopted |= before.sync_options.was_adopted;
        next.sync_options.applied =
            next.sync_options.keep_drift && !differs && (confirmed || before.sync_options.applied);
        if differs {
            removals::assign(
                self.situation,
                revisions,
                cluster,
                before,
                leftovers,
                &mut next,
            );
            return Some(Assignment {
                serial: fresh,
                ..next
            });
        }
        if confirmed && next.hook_revision().is_none() {
            return None;
        }
        let Assignment {
            serial,
            prune,
            prune_waves,
            release,
            ..
        } = before.clone();
        Some(Assignment {
            serial,
            prune,
            prune_waves,
            release,
            ..next
        })
    }
}

#[cfg(test)]
mod tests;
