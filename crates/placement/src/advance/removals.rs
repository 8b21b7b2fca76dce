//! Decides which objects a cluster must remove, and in which order.
//!
//! An object that has left the assignment is either *pruned*, which deletes it, or *released*,
//! which leaves it in the cluster as no longer the application's.
//!
//! An *assignment* is what one cluster must hold of an application now. The reconciler is the
//! service that applies it, and that carries out the removals.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use skerry_kinds::table::{self, order};
use skerry_model::{
    ClusterName, ObjectKey, ObjectRef,
    plan::{
        assignment::{Assignment, SyncOptions},
        placement::Assignments,
        workload::WorkloadClass,
    },
    spec::{hook::Convention, revision::RevisionObject},
};

use super::AdvanceInput;

/// An object that the cluster may have, and must give up unless its next assignment has it too.
struct Removal<'a> {
    object: &'a ObjectRef,
    /// The object's sync wave. Later waves are deleted first.
    wave: i32,
    /// The object is released even if objects of its kind are normally deleted.
    prefers_release: bool,
}

/// Fills in `prune`, `prune_waves` and `release` of `next`, which follows `previous` in `cluster`.
///
/// `revisions` has every revision that is in use. `leftovers` are objects that a database restore
/// left in the cluster, and they are removed too.
pub(super) fn assign(
    input: &AdvanceInput<'_>,
    revisions: &Assignments,
    cluster: &ClusterName,
    previous: &Assignment,
    leftovers: &[ObjectRef],
    next: &mut Assignment,
) {
    // A cluster-scoped object is the same object under a key with a namespace and one without.
    let mut kept = BTreeSet::new();
    let mut kept_without_namespace = BTreeSet::new();
    for entry in revisions.entries(next) {
        if is_forgotten_hook(input, cluster, previous, next, entry) {
            continue;
        }
        kept.insert(entry.object.key.clone());
        kept_without_namespace.insert(entry.object.key.without_namespace());
    }
    let is_kept = |key: &ObjectKey| {
        kept.contains(key)
            || kept.contains(&key.without_namespace())
            || kept_without_namespace.contains(key)
    };

    let mut removals: Vec<Removal<'_>> =
        candidates(input, cluster, previous, leftovers, next.sync_options)
            .into_values()
            .filter(|removal| !is_kept(&removal.object.key))
            .collect();
    removals.sort_by_key(|removal| {
        let key = &removal.object.key;
        let goes_last = key.is("", "Namespace");
        (goes_last, Reverse(removal.wave), order::removal_rank(key))
    });

    for removal in removals {
        let object = removal.object;
        let is_left_behind = removal.prefers_release || table::of(&object.key).left_behind;
        if next.sync_options.orphan || (is_left_behind && !next.sync_options.purge) {
            next.release.push(object.clone());
            continue;
        }
        next.prune.push(object.clone());
        if removal.wave != 0 {
            next.prune_waves.insert(object.key.clone(), removal.wave);
        }
    }
}

/// Says whether `entry` is a hook's Job or Pod whose removal must go on although `next` has that
/// hook. This happens when an application returns to a cluster that had not yet removed it. The
/// hook's run was forgotten at the withdrawal, so nothing else would take its finalizer off.
fn is_forgotten_hook(
    input: &AdvanceInput<'_>,
    cluster: &ClusterName,
    previous: &Assignment,
    next: &Assignment,
    entry: &RevisionObject,
) -> bool {
    let key = &entry.object.key;
    if entry.hook.is_none() || !table::of(key).runs_once {
        return false;
    }
    let mut removals = previous.prune.iter().chain(&previous.release);
    let is_being_removed = has_unconfirmed_removals(input, cluster, previous)
        && removals.any(|object| object.key == *key);
    let runs_again = next.runs.iter().any(|run| run.key == *key);
    is_being_removed && !runs_again
}

/// Says whether the cluster may not yet have carried out the removals in `previous`.
fn has_unconfirmed_removals(
    input: &AdvanceInput<'_>,
    cluster: &ClusterName,
    previous: &Assignment,
) -> bool {
    !input.is_executed(cluster) || previous.defers_removals()
}

/// Lists every object of the application that the cluster may have.
fn candidates<'a>(
    input: &AdvanceInput<'a>,
    cluster: &ClusterName,
    previous: &'a Assignment,
    leftovers: &'a [ObjectRef],
    options: SyncOptions,
) -> BTreeMap<&'a ObjectKey, Removal<'a>> {
    let mut candidates = BTreeMap::new();
    let mut add = |removal: Removal<'a>| {
        candidates.insert(&removal.object.key, removal);
    };
    for object in leftovers {
        add(Removal {
            object,
            wave: 0,
            prefers_release: false,
        });
    }
    // The previous removals are repeated until the cluster confirms that it has carried them out.
    if has_unconfirmed_removals(input, cluster, previous) {
        for object in &previous.release {
            let prefers_release = !table::of(&object.key).left_behind;
            add(Removal {
                object,
                wave: 0,
                prefers_release,
            });
        }
        for object in &previous.prune {
            let wave = previous.prune_waves.get(&object.key).copied().unwrap_or(0);
            add(Removal {
                object,
                wave,
                prefers_release: false,
            });
        }
    }
    for entry in input.present.entries(previous) {
        add(Removal {
            object: &entry.object,
            wave: if entry.hook.is_some() { 0 } else { entry.wave },
            prefers_release: is_hook_to_release(entry, options),
        });
    }
    candidates
}

/// Says whether `entry` is a hook that stays in the cluster. Helm leaves its hooks behind, and Argo
/// CD deletes them. A custom resource is deleted only with the application, and never by a move.
fn is_hook_to_release(entry: &RevisionObject, options: SyncOptions) -> bool {
    let Some(hook) = &entry.hook else {
        return false;
    };
    hook.convention == Convention::Helm
        || (table::of(&entry.object.key).is_custom() && !options.deleting)
}

/// When a revision replaces a stateless workload by other workloads, returns the new ones that are
/// not ready yet. The reconciler does not prune the old workload until there are none.
pub(super) fn pending_replacements(
    input: &AdvanceInput<'_>,
    cluster: &ClusterName,
    previous: &Assignment,
    next: &Assignment,
) -> BTreeSet<ObjectKey> {
    let mut pending = previous.pending_replacements.clone();
    let drops_stateless_workload = previous.workloads.keys().any(|key| {
        table::of(key).class == Some(WorkloadClass::Stateless) && !next.workloads.contains_key(key)
    });
    if next.revision != previous.revision && (drops_stateless_workload || !pending.is_empty()) {
        for key in next.workloads.keys() {
            let is_new = !previous.workloads.contains_key(key);
            if is_new && (table::of(key).has_count() || table::of(key).is_custom()) {
                pending.insert(key.clone());
            }
        }
    }
    pending.retain(|key| {
        let ready = input.ready_replicas(cluster, key).unwrap_or(0);
        next.assigned(key).is_some_and(|assigned| ready < assigned)
    });
    pending
}
