//! Turns a cluster's desired assignment into the one that is stored and sent to the reconciler.
//!
//! An assignment gets a new serial, and a new list of objects to remove, only if the cluster has
//! something new to do. Otherwise it keeps its serial, so that the cluster's reports stay valid.
//!
//! An *assignment* is what one cluster must hold of an application now, and the reconciler is the
//! service that applies it. Its *serial* is its version number, which the cluster's reports quote.
//! An *adoption* takes over objects that are in the cluster already.

use skerry_model::{
    ClusterName, ObjectKey, ObjectRef,
    plan::{
        assignment::{Assignment, DividedFields, SyncOptions},
        placement::Assignments,
    },
};

use super::{AdvanceInput, operation::ReconcilerWork, removals};

/// Gives `desired` its serial and its removals. Returns `None` once the cluster has confirmed that
/// the application is withdrawn from it.
///
/// `revisions` has every revision that is in use. `leftovers` are objects that a database restore
/// left in the cluster and that are now to be removed.
pub(super) fn issue(
    input: &AdvanceInput<'_>,
    revisions: &Assignments,
    cluster: &ClusterName,
    mut desired: Assignment,
    leftovers: &[ObjectRef],
) -> Option<Assignment> {
    let Some(previous) = input.present.clusters.get(cluster) else {
        let empty = Assignment::default();
        removals::assign(input, revisions, cluster, &empty, leftovers, &mut desired);
        desired.serial = input.next_serial();
        return Some(desired);
    };
    let progress = input.current_progress(cluster);
    let is_executed = progress.is_some_and(|progress| progress.executed);
    let is_retried = input.requests.retry && progress.is_some_and(|progress| progress.refused);

    desired.pending_replacements =
        removals::pending_replacements(input, cluster, previous, &desired);
    let needs_new_serial =
        has_new_work(input, previous, &desired) || is_retried || !leftovers.is_empty();

    // An adoption goes on until the cluster has applied every object of the adopted revision.
    let has_applied_all = is_executed
        && previous
            .operation
            .as_ref()
            .is_none_or(|operation| operation.held.is_empty());
    let options = &mut desired.sync_options;
    if previous.sync_options.adopt && !has_applied_all && desired.revision == previous.revision {
        options.adopt = true;
    }
    options.was_adopted |= previous.sync_options.was_adopted;
    options.applied =
        options.keep_drift && !needs_new_serial && (is_executed || previous.sync_options.applied);

    if needs_new_serial {
        removals::assign(input, revisions, cluster, previous, leftovers, &mut desired);
        desired.serial = input.next_serial();
        return Some(desired);
    }
    let is_withdrawn = is_executed && desired.hook_revision().is_none();
    if is_withdrawn {
        return None;
    }
    Some(Assignment {
        serial: previous.serial,
        prune: previous.prune.clone(),
        prune_waves: previous.prune_waves.clone(),
        release: previous.release.clone(),
        ..desired
    })
}

/// Says whether `desired` asks the cluster for anything that `previous` did not. A new share of a
/// disruption budget does not count, and neither does a replica count that an autoscaler has set.
fn has_new_work(input: &AdvanceInput<'_>, previous: &Assignment, desired: &Assignment) -> bool {
    desired.sync_options.adopt
        || previous.revision != desired.revision
        || managed_replicas(previous).ne(managed_replicas(desired))
        || options_that_need_a_serial(previous) != options_that_need_a_serial(desired)
        || previous.override_digests != desired.override_digests
        || fields_other_than_budgets(input, previous).ne(fields_other_than_budgets(input, desired))
        || previous.omitted != desired.omitted
        || previous.pending_replacements.is_empty() != desired.pending_replacements.is_empty()
        || ReconcilerWork::of(previous.operation.as_deref())
            != ReconcilerWork::of(desired.operation.as_deref())
}

/// Lists each workload with the replica count that Skerry writes for it, if it writes one.
fn managed_replicas(assignment: &Assignment) -> impl Iterator<Item = (&ObjectKey, Option<u32>)> {
    assignment
        .workloads
        .keys()
        .map(|key| (key, assignment.managed_replicas(key)))
}

/// Returns the sync options, with those cleared that may change under one serial.
fn options_that_need_a_serial(assignment: &Assignment) -> SyncOptions {
    SyncOptions {
        adopt: false,
        applied: false,
        was_adopted: false,
        restricted_to_edit_role: false,
        ..assignment.sync_options
    }
}

/// Lists the divided fields of autoscalers and Jobs, leaving out the shares of disruption budgets.
fn fields_other_than_budgets<'a>(
    input: &AdvanceInput<'_>,
    assignment: &'a Assignment,
) -> impl Iterator<Item = (&'a ObjectKey, &'a DividedFields)> {
    let is_budget = |key: &ObjectKey| match input.target {
        Some(target) => target.budgets.contains_key(key),
        None => input.present.budgets.contains_key(key),
    };
    assignment
        .divided_fields
        .iter()
        .filter(move |(key, _)| !is_budget(key))
}
