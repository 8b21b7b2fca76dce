//! Holds an application still while the members differ from a restored database, and carries out what a person chose.

use std::collections::BTreeMap;

use skerry_model::{
    ClusterName, ObjectRef, Serial,
    assignment::{Assignment, Assignments, SyncOptions},
    restore::{ChoiceKind, DifferenceKind, Leftovers, RestoreChoice},
    run::RunState,
};

use super::AdvanceInput;

pub(super) fn is_suspended(situation: &AdvanceInput<'_>) -> bool {
    let present = situation.present;
    if situation.requests.suspend {
        return true;
    }
    if situation.requests.choice.is_some() {
        return false;
    }
    // An object's own marker shows lost work even where no mark does.
    let mut strangers = situation
        .progress
        .values()
        .filter_map(|progress| progress.unknown_serial);
    let has_strangers = strangers.any(|serial| !present.serial_history.knows(serial));
    let is_taken_over = |(name, held): (&ClusterName, &Assignment)| {
        let conduct = (situation.sync_options)(name);
        held.sync_options.adopt || conduct.adopt || conduct.orphan
    };
    (present.suspended || has_strangers) && !present.clusters.iter().any(is_taken_over)
}

/// Pauses every assignment as it is. No move, rollout, failover or operation takes another step.
pub(super) fn suspend(situation: &AdvanceInput<'_>) -> Assignments {
    let mut next = Assignments {
        suspended: true,
        ..situation.present.clone()
    };
    next.clusters.retain(|name, _| (situation.is_member)(name));
    for (name, assignment) in &mut next.clusters {
        assignment.unhealthy_deadlines.clear();
        let conduct = SyncOptions {
            paused: true,
            frozen: (situation.sync_options)(name).frozen,
            ..assignment.sync_options
        };
        if conduct != assignment.sync_options {
            assignment.sync_options = conduct;
            assignment.serial = situation.fresh_serial();
            next.serial = assignment.serial;
        }
    }
    // An empty lineage takes every serial on trust, so an adoption would not see that anything runs.
    if next.serial == Serial::default() {
        next.serial = situation.fresh_serial();
    }
    next.serial_history
        .extend(situation.present.serial, next.serial);
    next
}

/// The assignments that the first step after a choice starts from. They count as suspended only for an adoption, in
/// which no stage, hook or Job is to be gone through again.
pub(super) fn resume(situation: &AdvanceInput<'_>, choice: &RestoreChoice) -> Assignments {
    let mut present = situation.present.clone();
    present.suspended = choice.kind == ChoiceKind::Adopt;
    present.leftovers.unwanted = choice.kind == ChoiceKind::Accept;
    // The time of the suspension does not count against a rollout.
    for deadline in present
        .rollout
        .iter_mut()
        .flat_map(|rollout| rollout.pending.values_mut())
    {
        *deadline = situation.policy.rollout.timeout().after(situation.now);
    }
    for difference in &choice.differences {
        let Some(cluster) = &difference.cluster else {
            continue;
        };
        match (difference.kind, present.clusters.get_mut(cluster)) {
            (DifferenceKind::Unknown, _) => {
                present
                    .leftovers
                    .objects
                    .entry(cluster.clone())
                    .or_default()
                    .insert(difference.object.clone());
            }
            // A cluster that is on its way out keeps what it has, and must not be given what it no longer has.
            (DifferenceKind::WouldCreate, Some(assignment)) if choice.kind == ChoiceKind::Adopt => {
                assignment.workloads.remove(&difference.object.key);
                assignment.omitted.insert(difference.object.key.clone());
            }
            _ => {}
        }
    }
    present
}

/// The Jobs among adopted manifests may have run since the backup, and have left no trace. The reconciler reports the
/// outcome of each that it still finds.
pub(super) fn take_jobs_as_started(intent: &mut Assignment) {
    for run in &mut intent.runs {
        if run.event.is_none() && run.state == RunState::Pending {
            run.state = RunState::Running;
            run.revision = None;
            intent.started.insert(run.key.clone());
        }
    }
}

/// Leftovers may be all that serves, so, as in any move, they go only once what the database wants is healthy.
pub(super) fn leftovers_to_remove(
    situation: &AdvanceInput<'_>,
) -> BTreeMap<ClusterName, Vec<ObjectRef>> {
    let leftovers = &situation.present.leftovers;
    if let Some(target) = situation.target {
        let is_healthy = |name| {
            situation
                .progress(name)
                .is_some_and(|progress| progress.healthy)
        };
        let is_replaced = || {
            !target.clusters.is_empty()
                && target.shortfalls.is_empty()
                && target.clusters.iter().all(is_healthy)
        };
        if !leftovers.unwanted || !is_replaced() {
            return BTreeMap::new();
        }
    }
    leftovers
        .objects
        .iter()
        .map(|(name, objects)| (name.clone(), objects.iter().cloned().collect()))
        .collect()
}

/// Brings the lineage and the leftovers of `next` up to date.
pub(super) fn conclude(situation: &AdvanceInput<'_>, next: &mut Assignments) {
    let is_adopting = |assignments: &Assignments| {
        assignments
            .clusters
            .values()
            .any(|it| it.sync_options.adopt)
    };
    if situation
        .requests
        .choice
        .as_ref()
        .is_some_and(|choice| choice.kind == ChoiceKind::Accept)
    {
        next.serial = next.serial.max(situation.fresh_serial());
        next.serial_history.trust_up_to(next.serial);
    } else if is_adopting(situation.present) && !is_adopting(next) {
        // An adoption writes neither hooks nor Jobs that have started, so those keep the markers of lost work.
        next.serial_history.trust_up_to(next.serial);
    }
    next.leftovers = remaining_leftovers(situation, next);
}

fn remaining_leftovers(situation: &AdvanceInput<'_>, next: &Assignments) -> Leftovers {
    let mut leftovers = situation.present.leftovers.clone();
    leftovers.objects.retain(|name, objects| {
        if let Some(assignment) = next.clusters.get(name) {
            let assigned = next.entries(assignment).map(|entry| &entry.object);
            for object in assigned.chain(&assignment.prune).chain(&assignment.release) {
                objects.retain(|leftover| !leftover.key.is_same_object(&object.key));
            }
        }
        !objects.is_empty() && (situation.is_member)(name)
    });
    leftovers.unwanted &= !leftovers.objects.is_empty();
    leftovers
}
