//! Takes one safe step from an application's present assignments toward its target.
//!
//! The target says where the application should end up. An assignment says what one cluster is to
//! hold right now. Replica counts rise at once. They fall only as far as the replicas that remain
//! are ready, which in a healthy fleet is also at once.
//!
//! One step goes through these modules in order:
//!
//! 1. [`restore`] stops here if the application is suspended after a database restore.
//! 2. [`surplus`] works out which replicas must stay until their replacements are ready.
//! 3. [`rollout`] decides which clusters may have the latest revision.
//! 4. [`desired`] builds each cluster's desired assignment from those two results, and takes
//!    traffic off the replicas that are to go.
//! 5. [`operation`] adds hooks and sync waves, and [`jobs`] adds the runs of ordinary Jobs.
//! 6. [`issue`] gives each assignment that changed a new serial and a list of removals.
//! 7. [`budget`] lends each disruption budget to the clusters that need it.
//!
//! A *serial* is an assignment's version number, and a *run* records one execution of a Job. An
//! application is *suspended*, so that nothing is written for it, while the member clusters differ
//! from a restored database and the user has not chosen which side is right.

mod budget;
mod desired;
mod divided_fields;
mod first;
mod input;
mod issue;
mod jobs;
mod operation;
mod removals;
mod requeue;
mod restore;
mod rollout;
mod surplus;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use desired::AssignmentBuilder;
pub use first::first_assignments;
pub use input::{AdvanceInput, Requests};
pub use requeue::{awaits_progress, next_advance_time};
use rollout::RolloutStep;
use skerry_model::{
    ClusterName,
    plan::{assignment::Assignment, placement::Assignments, rollout::Rollout},
    spec::revision::Revision,
};

/// Returns the application's next assignments. They equal the present ones if no step is safe or
/// needed yet.
pub fn advance(input: &AdvanceInput<'_>) -> Assignments {
    if restore::is_suspended(input) {
        return restore::suspend(input);
    }
    let Some(choice) = &input.requests.choice else {
        return take_step(input);
    };
    let resumed = restore::resume(input, choice);
    take_step(&AdvanceInput {
        present: &resumed,
        requests: input.requests.clone(),
        ..*input
    })
}

fn take_step(input: &AdvanceInput<'_>) -> Assignments {
    let present = input.present;
    // `present` is still marked as suspended only when the user adopts what the members run after a
    // restore. The adopted revision runs everywhere already, so there is nothing to roll out.
    let rollout_step = if present.suspended {
        RolloutStep::default()
    } else if input.is_revision_blocked() {
        rollout::hold(input)
    } else {
        rollout::advance(input)
    };
    let leftovers = restore::leftovers_to_remove(input);
    let mut next = without_clusters(input, rollout_step.rollout.clone());

    let mut clusters: BTreeSet<&ClusterName> = present.clusters.keys().collect();
    if let Some(target) = input.target {
        clusters.extend(&target.clusters);
    }
    clusters.extend(leftovers.keys());

    let empty = Assignment::default();
    let builder = AssignmentBuilder::new(input, &rollout_step);
    let mut desired_by_cluster = BTreeMap::new();
    for cluster in clusters {
        if (input.is_member)(cluster) {
            let previous = present.clusters.get(cluster).unwrap_or(&empty);
            desired_by_cluster.insert(cluster, builder.build(cluster, previous));
        }
    }

    // This copy resolves an assignment's revision to its objects while `next` is being filled in.
    let revisions = next.clone();
    next.fleet_operation = operation::advance(input, &revisions, &mut desired_by_cluster);

    for (cluster, mut desired) in desired_by_cluster {
        let previous = present.clusters.get(cluster);
        jobs::add_runs(
            input,
            &revisions,
            cluster,
            previous.unwrap_or(&empty),
            &mut desired,
        );
        if present.suspended {
            restore::mark_jobs_as_started(&mut desired);
        }
        let leftovers = leftovers.get(cluster).map_or(&[][..], Vec::as_slice);
        if let Some(assignment) = issue::issue(input, &revisions, cluster, desired, leftovers) {
            next.serial = next.serial.max(assignment.serial);
            next.clusters.insert(cluster.clone(), assignment);
        }
    }

    next.jobs = jobs::history(input, &next);
    next.ready_for_users = ready_for_users(input);
    drop_unused_revisions(&mut next, input);
    budget::assign_shares(input, &mut next);
    next.serial_history.extend(present.serial, next.serial);
    restore::update_serial_history_and_leftovers(input, &mut next);
    next
}

/// If other applications depend on this one, the target's clusters in which it is healthy. A cluster
/// that has yet to report on its assignment stays as it was.
fn ready_for_users(input: &AdvanceInput<'_>) -> BTreeSet<ClusterName> {
    let mut ready = BTreeSet::new();
    if input.users.applications.is_empty() {
        return ready;
    }
    for cluster in input.target.iter().flat_map(|target| &target.clusters) {
        let is_ready = match input.current_progress(cluster) {
            Some(progress) => progress.healthy,
            None => input.present.ready_for_users.contains(cluster),
        };
        let assignment = input.present.clusters.get(cluster);
        if is_ready && assignment.is_some_and(|assignment| !assignment.leaving) {
            ready.insert(cluster.clone());
        }
    }
    ready
}

/// Starts the next assignments with the rollout and every revision that a cluster may be given.
fn without_clusters(input: &AdvanceInput<'_>, rollout: Option<Rollout>) -> Assignments {
    let present = input.present;
    let latest = input.revision;
    let released = if rollout.is_some() || input.is_revision_blocked() {
        present.released
    } else {
        latest.number
    };
    let mut next = Assignments {
        serial: present.serial,
        serial_history: present.serial_history.clone(),
        released,
        rollout,
        revisions: present.revisions.clone(),
        ..Assignments::default()
    };
    if next.revision(latest.number).is_none() {
        next.revisions.push(Revision {
            counts: BTreeMap::new(),
            ..latest.clone()
        });
    }
    next
}

/// Keeps only the revisions that a cluster holds, and the one that a rollout would roll back to, or
/// that a new cluster gets while the latest is refused.
fn drop_unused_revisions(next: &mut Assignments, input: &AdvanceInput<'_>) {
    let used: BTreeSet<_> = next
        .clusters
        .values()
        .filter_map(Assignment::hook_revision)
        .collect();
    let mut stable = next.rollout.as_ref().map(|rollout| rollout.status.stable);
    if input.is_revision_blocked() {
        stable = Some(next.released);
    }
    next.revisions
        .retain(|revision| used.contains(&revision.number) || Some(revision.number) == stable);
}
