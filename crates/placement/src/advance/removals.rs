//! What a cluster is to delete or let go of, and in which order.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use skerry_kinds::{order, table};
use skerry_model::{
    ClusterName, ObjectKey, ObjectRef,
    application::RevisionObject,
    assignment::{Assignment, Assignments, SyncOptions},
    hook::Convention,
    workload::WorkloadClass,
};

use super::AdvanceInput;

/// An object that the cluster had, and is not to have.
struct Departed<'a> {
    object: &'a ObjectRef,
    wave: i32,
    /// It is left in the member, whatever its kind.
    is_spared: bool,
}

/// Fills in the removals of `next`, which follows `before` in one cluster. `leftovers` go too.
pub(super) fn assign(
    situation: &AdvanceInput<'_>,
    revisions: &Assignments,
    cluster: &ClusterName,
    before: &Assignment,
    leftovers: &[ObjectRef],
    next: &mut Assignment,
) {
    let mut departed = BTreeMap::new();
    for object in leftovers {
        departed.insert(
            &object.key,
            Departed {
                object,
                wave: 0,
                is_spared: false,
            },
        );
    }
    let is_confirmed = situation
        .progress(cluster)
        .is_some_and(|progress| progress.executed);
    if !is_confirmed || before.defers_removals() {
        for object in &before.release {
            let is_spared = !table::of(&object.key).left_behind;
            departed.insert(
                &object.key,
                Departed {
                    object,
                    wave: 0,
                    is_spared,
                },
            );
        }
        for object in &before.prune {
            let wave = before.prune_waves.get(&object.key).copied().unwrap_or(0);
            departed.insert(
                &object.key,
                Departed {
                    object,
                    wave,
                    is_spared: false,
                },
            );
        }
    }
    for entry in situation.present.entries(before) {
        let is_spared = is_left_as_a_hook(entry, next.sync_options);
        let wave = if entry.hook.is_some() { 0 } else { entry.wave };
        departed.insert(
            &entry.object.key,
            Departed {
                object: &entry.object,
                wave,
                is_spared,
            },
        );
    }

    // A cluster-scoped object is the same one under a key with a namespace and under one without.
    let mut kept = BTreeSet::new();
    let mut kept_without_namespace = BTreeSet::new();
    for entry in revisions.entries(next) {
        kept.insert(entry.object.key.clone());
        kept_without_namespace.insert(entry.object.key.without_namespace());
    }
    let is_kept = |key: &ObjectKey| {
        kept.contains(key)
            || kept.contains(&key.without_namespace())
            || kept_without_namespace.contains(key)
    };
    let mut departed = Vec::from_iter(departed.into_values().filter(|it| !is_kept(&it.object.key)));
    departed.sort_by_key(|it| {
        let key = &it.object.key;
        (
            key.is("", "Namespace"),
            Reverse(it.wave),
            order::of_removing(key),
        )
    });

    for Departed {
        object,
        wave,
        is_spared,
    } in departed
    {
        let holds_data = table::of(&object.key).left_behind;
        if next.sync_options.orphan || (is_spared || holds_data) && !next.sync_options.purge {
            next.release.push(object.clone());
            continue;
        }
        next.prune.push(object.clone());
        if wave != 0 {
            next.prune_waves.insert(object.key.clone(), wave);
        }
    }
}

/// Helm leaves what its hooks have made, and Argo CD deletes it. No move deletes a custom resource unasked.
fn is_left_as_a_hook(entry: &RevisionObject, conduct: SyncOptions) -> bool {
    let Some(hook) = &entry.hook else {
        return false;
    };
    hook.convention == Convention::Helm
        || table::of(&entry.object.key).is_custom() && !conduct.deleting
}

/// When a revision replaces one serving workload by another, the new ones that are not ready yet.
pub(super) fn successors(
    situation: &AdvanceInput<'_>,
    cluster: &ClusterName,
    before: &Assignment,
    next: &Assignment,
) -> BTreeSet<ObjectKey> {
    let serves = |key: &ObjectKey| table::of(key).class == Some(WorkloadClass::Stateless);
    let mut successors = before.pending_replacements.clone();
    let replaces_one = before
        .workloads
        .keys()
        .any(|key| serves(key) && !next.workloads.contains_key(key));
    if next.revision != before.revision && (replaces_one || !successors.is_empty()) {
        for key in next
            .workloads
            .keys()
            .filter(|key| !before.workloads.contains_key(key))
        {
            if table::of(key).has_count() || table::of(key).is_custom() {
                successors.insert(key.clone());
            }
        }
    }
    let ready = |key: &ObjectKey| {
        situation
            .progress(cluster)
            .and_then(|progress| progress.ready.get(key).copied())
    };
    successors.retain(|key| {
        next.assigned(key)
            .is_some_and(|assigned| ready(key).unwrap_or(0) < assigned)
    });
    successors
}
