//! Finds the objects of other applications that one application's removals could affect. Deleting a
//! Namespace, a CRD or a PersistentVolume can destroy what another application holds.

use std::collections::BTreeSet;

use skerry_kinds::table::{self, is_crd};
use skerry_model::{
    AppId, ClusterName, ObjectKey,
    plan::{assignment::Assignment, placement::DesiredState},
};

/// An object that another application has in the same cluster.
pub struct Neighbour {
    pub application: AppId,
    pub key: ObjectKey,
    /// Its application is pruning it, and it has not gone yet.
    pub is_being_pruned: bool,
    /// Its application has a CRD of the object's group too, and so depends on no other for it.
    pub has_own_definition: bool,
}

/// The removals that could take something from another application, among those in an assignment,
/// which is what the cluster must hold of one application.
///
/// If the application is leaving the cluster, the CRDs that it leaves in place count too, since
/// their operator may go with it.
pub(super) fn shared_removals(assignment: &Assignment) -> Vec<&ObjectKey> {
    let pruned = assignment.prune.iter().map(|object| &object.key);
    let mut removals: Vec<_> = pruned.filter(|key| table::of(key).left_behind).collect();
    if assignment.revision.is_none() {
        let released = assignment.release.iter().map(|object| &object.key);
        removals.extend(released.filter(|key| is_crd(key)));
    }
    removals
}

/// The objects of `others` that the removals could affect, in the order of their applications.
/// `may_exist` says whether an object that is being pruned may still be in the cluster.
pub(super) fn find<'a>(
    removals: &[&ObjectKey],
    cluster: &ClusterName,
    others: impl Iterator<Item = &'a DesiredState>,
    may_exist: impl Fn(&ObjectKey) -> bool,
) -> Vec<Neighbour> {
    let is_affected = |key: &ObjectKey| removals.iter().any(|removal| may_affect(removal, key));
    let mut neighbours = Vec::new();
    for other in others {
        let Some(assignment) = other.assignments.clusters.get(cluster) else {
            continue;
        };
        let entries = other.assignments.entries(assignment);
        let assigned: Vec<_> = entries.map(|entry| &entry.object.key).collect();
        let definitions = assigned.iter().filter(|key| is_crd(key));
        let defined_groups: BTreeSet<_> = definitions.map(|key| defined_group(key)).collect();
        let neighbour = |key: &ObjectKey, is_being_pruned| Neighbour {
            application: other.application.clone(),
            key: key.clone(),
            is_being_pruned,
            has_own_definition: defined_groups.contains(key.group()),
        };

        for key in &assigned {
            if is_affected(key) {
                neighbours.push(neighbour(key, false));
            }
        }
        for object in &assignment.prune {
            if may_exist(&object.key) && is_affected(&object.key) {
                neighbours.push(neighbour(&object.key, true));
            }
        }
    }
    // `others` comes in no fixed order, and a status message names the first neighbour.
    neighbours.sort_by(|left, right| left.application.cmp(&right.application));
    neighbours
}

/// Whether the keys alone leave it possible that removing one object harms the other.
fn may_affect(removal: &ObjectKey, other: &ObjectKey) -> bool {
    if removal == other {
        return true;
    }
    match removal.kind() {
        "Namespace" => other.namespace() == removal.name(),
        "PersistentVolume" => other.is("", "PersistentVolumeClaim"),
        _ => is_crd(removal) && other.group() == defined_group(removal),
    }
}

/// The API group in which a CRD defines its kind.
fn defined_group(definition: &ObjectKey) -> &str {
    definition
        .name()
        .split_once('.')
        .map_or("", |(_, group)| group)
}
