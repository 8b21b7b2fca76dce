//! Compares what a restored database assigns to one member with the objects that the member has.
//!
//! A *member* is a cluster of the fleet. An *assignment* is what the member must hold of one
//! application, and the reconciler is the service that applies it. Each object carries the *serial*
//! number of the assignment that wrote it, and a *content marker* that identifies its manifest. An
//! *operation* is the member's list of steps through hooks and sync waves.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::{
    AppId, ClusterName, ObjectKey, ObjectRef,
    observed::member_listing::{ListedObject, MemberListing},
    plan::{
        assignment::Assignment,
        operation::{OperationAction, OperationStep},
        placement::Assignments,
    },
    spec::{
        restore::{Difference, DifferenceKind},
        revision::RevisionObject,
    },
};

use super::{FleetListing, difference, runs_once};

/// One application in one member that has listed its objects.
pub(super) struct ListedMember<'a> {
    cluster: &'a ClusterName,
    /// The application's assignments in the restored database.
    assignments: &'a Assignments,
    /// The application's objects in the member.
    listed: BTreeMap<&'a ObjectKey, &'a ListedObject>,
    /// The Namespaces and CRDs that someone else provides in the member. The application would use
    /// them rather than create them, so they do not count as missing.
    provided: &'a BTreeSet<ObjectKey>,
}

impl<'a> ListedMember<'a> {
    pub fn new(
        id: &AppId,
        cluster: &'a ClusterName,
        listing: &'a MemberListing,
        assignments: &'a Assignments,
    ) -> Self {
        let listed = match listing.applications.get(id) {
            Some(objects) => objects
                .iter()
                .map(|listed| (&listed.object.key, listed))
                .collect(),
            None => BTreeMap::new(),
        };
        Self {
            cluster,
            assignments,
            listed,
            provided: &listing.provided,
        }
    }

    /// Adds a difference for each object in the member that the database does not know, that was
    /// written by an assignment which the database has lost, or that Skerry would delete.
    pub fn compare_listed_objects(&self, differences: &mut BTreeSet<Difference>) {
        let assignments = self.assignments;
        let empty = Assignment::default();
        let assignment = assignments.clusters.get(self.cluster).unwrap_or(&empty);
        let assigned = possible_keys(assignments.entries(assignment).map(|entry| &entry.object));
        let pruned = possible_keys(&assignment.prune);
        let released = possible_keys(&assignment.release);

        for (&key, listed) in &self.listed {
            let is_pruned = pruned.contains(key);
            let is_known = is_pruned || assigned.contains(key) || released.contains(key);
            let kind = if !is_known {
                // The user has been told about a leftover of an earlier restore already.
                if assignments.leftovers.contains(self.cluster, &listed.object) {
                    continue;
                }
                DifferenceKind::Unknown
            } else if !assignments.serial_history.knows(listed.serial) {
                DifferenceKind::Later
            } else if is_pruned {
                DifferenceKind::WouldRemove
            } else {
                continue;
            };
            differences.insert(difference(Some(self.cluster), &listed.object, kind));
        }
    }

    /// Adds a difference for each object that the member lacks and that Skerry would create or run.
    pub fn compare_missing_objects(&self, differences: &mut BTreeSet<Difference>) {
        let Some(assignment) = self.assignments.clusters.get(self.cluster) else {
            return;
        };
        let cluster = Some(self.cluster);
        for entry in created_if_missing(self.assignments, assignment) {
            let key = &entry.object.key;
            if self.find(key).is_none() && !self.provided.contains(key) && !runs_once(entry) {
                differences.insert(difference(
                    cluster,
                    &entry.object,
                    DifferenceKind::WouldCreate,
                ));
            }
        }
        for entry in still_to_run(self.assignments, assignment) {
            // A Job or Pod that still exists with the assigned content is not created again.
            let listed = self.find(&entry.object.key);
            if listed.is_none_or(|listed| listed.content != assignment.content_marker(entry)) {
                differences.insert(difference(cluster, &entry.object, DifferenceKind::WouldRun));
            }
        }
    }

    /// Finds an object in the listing, which has no namespace for it if it is cluster-scoped.
    fn find(&self, key: &ObjectKey) -> Option<&ListedObject> {
        self.listed
            .get(key)
            .or_else(|| self.listed.get(&key.without_namespace()))
            .copied()
    }
}

/// Adds the differences for a cluster that did not answer.
///
/// If an object was deleted after the backup, any cluster that had it shows that. So a silent
/// cluster holds up an application only for the Jobs that it may have run, and for the objects that
/// no listed cluster is assigned and that a failover could bring back.
pub(super) fn compare_unlisted(
    cluster: &ClusterName,
    assignments: &Assignments,
    fleet: &FleetListing,
    differences: &mut BTreeSet<Difference>,
) {
    let Some(assignment) = assignments.clusters.get(cluster) else {
        return;
    };
    for entry in still_to_run(assignments, assignment) {
        differences.insert(difference(
            Some(cluster),
            &entry.object,
            DifferenceKind::WouldRun,
        ));
    }
    let mut in_listed_clusters = BTreeSet::new();
    for (other, other_assignment) in &assignments.clusters {
        if fleet.listings.contains_key(other) {
            in_listed_clusters.extend(
                assignments
                    .objects(other_assignment)
                    .map(|entry| &entry.object.key),
            );
        }
    }
    for entry in assignments.objects(assignment) {
        let key = &entry.object.key;
        let has_ended = assignment
            .run_of(key)
            .is_some_and(|run| run.state.has_ended());
        if !in_listed_clusters.contains(key) && !has_ended {
            differences.insert(difference(
                Some(cluster),
                &entry.object,
                DifferenceKind::Unseen,
            ));
        }
    }
}

/// Returns the keys under which a member may list these objects. It lists an object without a
/// namespace if its kind turns out to be cluster-scoped, so each object has two.
fn possible_keys<'a>(objects: impl IntoIterator<Item = &'a ObjectRef>) -> BTreeSet<ObjectKey> {
    objects
        .into_iter()
        .flat_map(|object| [object.key.clone(), object.key.without_namespace()])
        .collect()
}

/// Returns the objects that the reconciler would create if they were missing, now or in a later
/// step of an operation.
fn created_if_missing<'a>(
    assignments: &'a Assignments,
    assignment: &'a Assignment,
) -> Vec<&'a RevisionObject> {
    if let Some(operation) = &assignment.operation
        && operation.action == OperationAction::Delete
    {
        return Vec::new();
    }
    assignments
        .objects(assignment)
        .filter(|entry| !assignment.started.contains(&entry.object.key))
        .collect()
}

/// Returns the Jobs and Pods, including hooks, that the assignment could still have a cluster
/// start.
fn still_to_run<'a>(
    assignments: &'a Assignments,
    assignment: &'a Assignment,
) -> Vec<&'a RevisionObject> {
    let mut entries = created_if_missing(assignments, assignment);
    let steps = assignment
        .operation
        .as_ref()
        .map_or(&[][..], |operation| &operation.steps);
    for step in steps {
        let OperationStep::Hooks(step) = step else {
            continue;
        };
        for key in &step.hooks {
            let run = assignment
                .runs
                .iter()
                .find(|run| run.key == *key && run.event == Some(step.event));
            // Even a running hook counts. If it has vanished, its operation fails, and the next
            // apply runs it again.
            let has_ended = step.stamp.is_some() && run.is_some_and(|run| run.state.has_ended());
            if !has_ended && let Some(hook) = assignments.hook(assignment, key) {
                entries.push(hook);
            }
        }
    }
    entries.retain(|entry| runs_once(entry));
    entries
}
