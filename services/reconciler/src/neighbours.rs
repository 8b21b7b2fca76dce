//! What other applications hold in a cluster, as far as it bears on one application's removals.

use std::collections::BTreeSet;

use skerry_kinds::{contents::is_definition, table};
use skerry_model::{
    AppId, ClusterName, ObjectKey,
    assignment::{Assignment, DesiredState},
};

/// One object of another application.
pub(crate) struct Neighbour {
    pub application: AppId,
    pub key: ObjectKey,
    /// It is being deleted, and has not gone yet.
    pub is_leaving: bool,
    /// Its application has a CRD of the object's group too, and so depends on no other for it.
    pub brings_definition: bool,
}

/// The group that a CRD defines a kind in.
fn group_of(definition: &ObjectKey) -> &str {
    definition
        .name()
        .split_once('.')
        .map_or("", |(_, group)| group)
}

/// The removals of an assignment that could take something from another application.
pub(crate) fn shared_removals(assignment: &Assignment) -> Vec<&ObjectKey> {
    let pruned = assignment
        .prune
        .iter()
        .map(|object| &object.key)
        .filter(|key| table::of(key).left_behind);
    let released = assignment.release.iter().map(|object| &object.key);
    pruned
        .chain(released.filter(|key| is_definition(key) && assignment.revision.is_none()))
        .collect()
}

/// The objects of `others` that those removals could touch. `exists` says whether an object may still be there.
pub(crate) fn find<'a>(
    removals: &[&ObjectKey],
    cluster: &ClusterName,
    others: impl Iterator<Item = &'a DesiredState>,
    exists: impl Fn(&ObjectKey) -> bool,
) -> Vec<Neighbour> {
    let is_touched = |key: &ObjectKey| {
        removals.iter().any(|removal| match removal.kind() {
            _ if key == *removal => true,
            "Namespace" => key.namespace() == removal.name(),
            "PersistentVolume" => key.is("", "PersistentVolumeClaim"),
            _ => is_definition(removal) && key.group() == group_of(removal),
        })
    };
    let mut neighbours = Vec::new();
    for orders in others {
        let Some(assignment) = orders.assignments.clusters.get(cluster) else {
            continue;
        };
        let held = Vec::from_iter(
            orders
                .assignments
                .entries(assignment)
                .map(|entry| &entry.object.key),
        );
        let groups = BTreeSet::from_iter(
            held.iter()
                .filter(|key| is_definition(key))
                .map(|key| group_of(key)),
        );
        let leaving = assignment
            .prune
            .iter()
            .map(|object| &object.key)
            .filter(|key| exists(key));
        for (key, is_leaving) in held
            .iter()
            .map(|key| (*key, false))
            .chain(leaving.map(|key| (key, true)))
        {
            if is_touched(key) {
                let application = orders.application.clone();
                let brings_definition = groups.contains(key.group());
                neighbours.push(Neighbour {
                    application,
                    key: key.clone(),
                    is_leaving,
                    brings_definition,
                });
            }
        }
    }
    neighbours
}
