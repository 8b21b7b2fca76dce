//! Suspends an application while the members differ from a restored database, and resumes it once a
//! user has chosen which side is right.
//!
//! The user either *accepts* the database or *adopts* what the members run. *Leftovers* are the
//! application's objects in a member that the restored database knows nothing about.
//!
//! A member is a cluster of the fleet, and an *assignment* is what one member must hold now. Each
//! assignment has a rising *serial* number, which is written in a *marker* on the objects that it
//! applies. The *serial history* lists the serials that this database issued, so an unknown serial
//! reveals work that the restore lost. A cluster's *mark* is a Lease that records how far the
//! database's history had got when Skerry last changed that cluster.

use std::collections::BTreeMap;

use skerry_model::{
    ClusterName, ObjectRef, Serial,
    plan::{
        assignment::{Assignment, SyncOptions},
        placement::{Assignments, Leftovers},
        run::RunState,
    },
    spec::restore::{ChoiceKind, DifferenceKind, RestoreChoice},
};

use super::AdvanceInput;

/// Says whether the application must be suspended, or stay suspended, in this step.
pub(super) fn is_suspended(input: &AdvanceInput<'_>) -> bool {
    if input.requests.suspend {
        return true;
    }
    if input.requests.choice.is_some() {
        return false;
    }
    let present = input.present;
    // An object that carries a serial which this database never issued shows that the database has
    // lost work, even if the cluster's mark does not show it.
    let has_unknown_serial = input
        .progress
        .values()
        .filter_map(|progress| progress.unknown_serial)
        .any(|serial| !present.serial_history.knows(serial));
    if !present.suspended && !has_unknown_serial {
        return false;
    }
    // A user who adopts or orphans the objects has taken them as they are.
    let is_adopted_or_orphaned = present.clusters.iter().any(|(cluster, assignment)| {
        let options = (input.sync_options)(cluster);
        assignment.sync_options.adopt || options.adopt || options.orphan
    });
    !is_adopted_or_orphaned
}

/// Pauses every assignment as it is. No move, rollout, failover or operation takes another step.
pub(super) fn suspend(input: &AdvanceInput<'_>) -> Assignments {
    let mut next = Assignments {
        suspended: true,
        ..input.present.clone()
    };
    next.clusters
        .retain(|cluster, _| (input.is_member)(cluster));
    for (cluster, assignment) in &mut next.clusters {
        assignment.unhealthy_deadlines.clear();
        let paused_options = SyncOptions {
            paused: true,
            frozen: (input.sync_options)(cluster).frozen,
            ..assignment.sync_options
        };
        if paused_options != assignment.sync_options {
            assignment.sync_options = paused_options;
            assignment.serial = input.next_serial();
            next.serial = assignment.serial;
        }
    }
    // An empty serial history trusts every serial. Without an entry in it, a later adoption would
    // not notice the objects that the members run.
    if next.serial == Serial::default() {
        next.serial = input.next_serial();
    }
    next.serial_history
        .extend(input.present.serial, next.serial);
    next
}

/// Returns the assignments that the first step after the user's choice starts from.
///
/// They stay marked as suspended only for an adoption. That tells the step not to go through any
/// rollout stage, hook or Job again.
pub(super) fn resume(input: &AdvanceInput<'_>, choice: &RestoreChoice) -> Assignments {
    let mut resumed = input.present.clone();
    resumed.suspended = choice.kind == ChoiceKind::Adopt;
    resumed.leftovers.unwanted = choice.kind == ChoiceKind::Accept;
    // The time of the suspension does not count against a rollout's timeout.
    if let Some(rollout) = &mut resumed.rollout {
        for deadline in rollout.pending.values_mut() {
            *deadline = input.policy.rollout.timeout().after(input.now);
        }
    }
    for difference in &choice.differences {
        let Some(cluster) = &difference.cluster else {
            continue;
        };
        match difference.kind {
            DifferenceKind::Unknown => {
                let leftovers = resumed
                    .leftovers
                    .objects
                    .entry(cluster.clone())
                    .or_default();
                leftovers.insert(difference.object.clone());
            }
            // A leaving cluster keeps its previous assignment, so that assignment must not bring
            // back an object that the cluster no longer has.
            DifferenceKind::WouldCreate if choice.kind == ChoiceKind::Adopt => {
                if let Some(assignment) = resumed.clusters.get_mut(cluster) {
                    assignment.workloads.remove(&difference.object.key);
                    assignment.omitted.insert(difference.object.key.clone());
                }
            }
            _ => {}
        }
    }
    resumed
}

/// Marks the pending Jobs of an adopted application as started. They may have run since the backup
/// and left no trace. The reconciler reports the outcome of each one that it still finds.
pub(super) fn mark_jobs_as_started(desired: &mut Assignment) {
    for run in &mut desired.runs {
        if run.event.is_none() && run.state == RunState::Pending {
            run.state = RunState::Running;
            run.revision = None;
            desired.started.insert(run.key.clone());
        }
    }
}

/// Returns the leftovers that each cluster is to remove in this step.
///
/// Leftovers may be all that serves traffic. So, as in any move, they go only once the whole target
/// is healthy, or when the application is deleted.
pub(super) fn leftovers_to_remove(
    input: &AdvanceInput<'_>,
) -> BTreeMap<ClusterName, Vec<ObjectRef>> {
    let leftovers = &input.present.leftovers;
    if let Some(target) = input.target {
        let may_remove = leftovers.unwanted
            && !target.clusters.is_empty()
            && target.shortfalls.is_empty()
            && target
                .clusters
                .iter()
                .all(|cluster| input.is_healthy(cluster));
        if !may_remove {
            return BTreeMap::new();
        }
    }
    leftovers
        .objects
        .iter()
        .map(|(cluster, objects)| (cluster.clone(), objects.iter().cloned().collect()))
        .collect()
}

/// Ends a step. Trusts the serials of lost work once the user has accepted the database or an
/// adoption has finished, and forgets the leftovers that an assignment now accounts for.
pub(super) fn update_serial_history_and_leftovers(
    input: &AdvanceInput<'_>,
    next: &mut Assignments,
) {
    let choice = input.requests.choice.as_ref();
    if choice.is_some_and(|choice| choice.kind == ChoiceKind::Accept) {
        next.serial = next.serial.max(input.next_serial());
        next.serial_history.trust_up_to(next.serial);
    } else if is_adopting(input.present) && !is_adopting(next) {
        // An adoption rewrites neither hooks nor Jobs that have started, so their markers keep the
        // serials of the lost work.
        next.serial_history.trust_up_to(next.serial);
    }
    next.leftovers = remaining_leftovers(input, next);
}

fn is_adopting(assignments: &Assignments) -> bool {
    assignments
        .clusters
        .values()
        .any(|assignment| assignment.sync_options.adopt)
}

/// Returns the leftovers that no assignment in `next` applies, prunes or releases.
fn remaining_leftovers(input: &AdvanceInput<'_>, next: &Assignments) -> Leftovers {
    let mut leftovers = input.present.leftovers.clone();
    leftovers.objects.retain(|cluster, objects| {
        if let Some(assignment) = next.clusters.get(cluster) {
            let assigned = next.entries(assignment).map(|entry| &entry.object);
            for object in assigned.chain(&assignment.prune).chain(&assignment.release) {
                objects.retain(|leftover| !leftover.key.is_same_object(&object.key));
            }
        }
        !objects.is_empty() && (input.is_member)(cluster)
    });
    if leftovers.objects.is_empty() {
        leftovers.unwanted = false;
    }
    leftovers
}
