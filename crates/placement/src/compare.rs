//! Compares one application in a restored database with what the members hold.
//!
//! An object that only needs updating is no difference, as long as the database knows the assignment that wrote it.
//! Whatever would be made, run or removed is one, since the members may have been through that and beyond it.

use std::collections::{BTreeMap, BTreeSet};

use skerry_kinds::table;
use skerry_model::{
    AppId, ClusterName, ObjectKey, ObjectRef,
    application::{Application, Revision, RevisionObject},
    assignment::{Assignment, Assignments, Placement},
    hook::HookEvent,
    operation::{OperationAction, OperationStep},
    restore::{Difference, DifferenceKind, ListedObject, MemberListing},
    rollout::RolloutPhase,
};

/// What is known of the members.
#[derive(Default)]
pub struct FleetListing {
    pub listings: BTreeMap<ClusterName, MemberListing>,
    /// Those of the surveyed clusters that have answered late, and have seen no lost work. What they lack may have been
    /// assigned since the restore, so it suspends nothing. It only completes the list of what is suspended already.
    pub merely_late: BTreeSet<ClusterName>,
    /// Set if the whole fleet is being compared, to the clusters that did not answer. Otherwise, only the surveyed
    /// clusters are judged.
    pub unseen: Option<BTreeSet<ClusterName>>,
}

/// What the database has of an application.
#[derive(Clone, Copy)]
pub struct StoredApplication<'a> {
    pub application: &'a Application,
    /// The latest.
    pub revision: &'a Revision,
    pub placement: Option<&'a Placement>,
}

/// `stored` is `None` for an application that the database does not know.
pub fn differences(
    id: &AppId,
    stored: Option<StoredApplication<'_>>,
    evidence: &FleetListing,
) -> BTreeSet<Difference> {
    let nothing = Assignments::default();
    let assignments = stored
        .and_then(|stored| stored.placement)
        .map_or(&nothing, |placement| &placement.assignments);
    let mut differences = BTreeSet::new();
    let is_suspended = stored.is_some_and(|stored| stored.application.recovery.suspended.is_some());
    for (cluster, survey) in &evidence.listings {
        if evidence.merely_late.contains(cluster) && !is_suspended {
            continue;
        }
        let found = survey
            .applications
            .get(id)
            .into_iter()
            .flatten()
            .map(|it| (&it.object.key, it))
            .collect();
        let member = Member {
            cluster,
            assignments,
            found,
            provided: &survey.provided,
        };
        member.judge_what_is_there(&mut differences);
        member.judge_what_is_not(&mut differences);
    }
    if let Some(unseen) = &evidence.unseen {
        for cluster in unseen {
            judge_unseen(cluster, assignments, evidence, &mut differences);
        }
        if let Some(stored) = stored {
            differences.extend(not_yet_assigned(stored));
        }
    }
    differences
}

/// Whether a difference is one that a plain restart leaves too. With no other sign of lost work, it suspends nothing.
pub fn is_usual_after_a_restart(
    difference: &Difference,
    assignments: &Assignments,
    evidence: &FleetListing,
) -> bool {
    let Some(cluster) = &difference.cluster else {
        return false;
    };
    match difference.kind {
        // A cluster that was away during a failover still holds what has been replaced elsewhere.
        DifferenceKind::WouldRemove => assignments
            .clusters
            .get(cluster)
            .is_some_and(|assignment| assignment.leaving),
        DifferenceKind::WouldCreate => {
            let group = difference.object.key.group();
            evidence
                .listings
                .get(cluster)
                .is_some_and(|survey| survey.unlisted_groups.contains(group))
        }
        _ => false,
    }
}

fn difference(
    cluster: Option<&ClusterName>,
    object: &ObjectRef,
    kind: DifferenceKind,
) -> Difference {
    Difference {
        cluster: cluster.cloned(),
        object: object.clone(),
        kind,
    }
}

fn runs_once(entry: &RevisionObject) -> bool {
    table::of(&entry.object.key).runs_once
}

/// A member reports an object with no namespace if its kind turns out to be cluster-scoped, so each has two keys.
fn keys_in_member<'a>(objects: impl IntoIterator<Item = &'a ObjectRef>) -> BTreeSet<ObjectKey> {
    objects
        .into_iter()
        .flat_map(|object| [object.key.clone(), object.key.without_namespace()])
        .collect()
}

/// One application in one surveyed member.
struct Member<'a> {
    cluster: &'a ClusterName,
    assignments: &'a Assignments,
    found: BTreeMap<&'a ObjectKey, &'a ListedObject>,
    provided: &'a BTreeSet<ObjectKey>,
}

impl Member<'_> {
    fn find(&self, key: &ObjectKey) -> Option<&ListedObject> {
        self.found
            .get(key)
            .or_else(|| self.found.get(&key.without_namespace()))
            .copied()
    }

    fn judge_what_is_there(&self, differences: &mut BTreeSet<Difference>) {
        let nothing = Assignment::default();
        let assignment = self
            .assignments
            .clusters
            .get(self.cluster)
            .unwrap_or(&nothing);
        let lineage = &self.assignments.serial_history;
        let assigned = keys_in_member(
            self.assignments
                .entries(assignment)
                .map(|entry| &entry.object),
        );
        let pruned = keys_in_member(&assignment.prune);
        let released = keys_in_member(&assignment.release);
        for (&key, found) in &self.found {
            let is_pruned = pruned.contains(key);
            let kind = if assigned.contains(key) || is_pruned || released.contains(key) {
                if !lineage.knows(found.serial) {
                    DifferenceKind::Later
                } else if is_pruned {
                    DifferenceKind::WouldRemove
                } else {
                    continue;
                }
            } else {
                if self
                    .assignments
                    .leftovers
                    .contains(self.cluster, &found.object)
                {
                    continue;
                }
                DifferenceKind::Unknown
            };
            differences.insert(difference(Some(self.cluster), &found.object, kind));
        }
    }

    fn judge_what_is_not(&self, differences: &mut BTreeSet<Difference>) {
        let Some(assignment) = self.assignments.clusters.get(self.cluster) else {
            return;
        };
        for entry in to_be_kept(self.assignments, assignment) {
            let key = &entry.object.key;
            if self.find(key).is_none() && !self.provided.contains(key) && !runs_once(entry) {
                differences.insert(difference(
                    Some(self.cluster),
                    &entry.object,
                    DifferenceKind::WouldCreate,
                ));
            }
        }
        for entry in to_be_run(self.assignments, assignment) {
            let key = &entry.object.key;
            // One that is still there, as it was assigned, is not made again.
            if self
                .find(key)
                .is_none_or(|found| found.content != assignment.content_marker(entry))
            {
                differences.insert(difference(
                    Some(self.cluster),
                    &entry.object,
                    DifferenceKind::WouldRun,
                ));
            }
        }
    }
}

/// The objects that the reconciler would make if they were missing, now or in a later step of an operation.
fn to_be_kept<'a>(
    assignments: &'a Assignments,
    assignment: &'a Assignment,
) -> Vec<&'a RevisionObject> {
    if assignment
        .operation
        .as_ref()
        .is_some_and(|operation| operation.action == OperationAction::Delete)
    {
        return Vec::new();
    }
    assignments
        .objects(assignment)
        .filter(|entry| !assignment.started.contains(&entry.object.key))
        .collect()
}

/// The Jobs and Pods, hooks among them, that the database could yet have a cluster start.
fn to_be_run<'a>(
    assignments: &'a Assignments,
    assignment: &'a Assignment,
) -> Vec<&'a RevisionObject> {
    let mut entries = to_be_kept(assignments, assignment);
    for step in assignment
        .operation
        .iter()
        .flat_map(|operation| &operation.steps)
    {
        let OperationStep::Hooks(step) = step else {
            continue;
        };
        for key in &step.hooks {
            let run = assignment
                .runs
                .iter()
                .find(|run| run.key == *key && run.event == Some(step.event));
            // A hook that vanishes while it runs fails its operation, and the next apply runs it again.
            let has_ended = step.stamp.is_some() && run.is_some_and(|run| run.state.has_ended());
            if !has_ended {
                entries.extend(assignments.hook(assignment, key));
            }
        }
    }
    entries.retain(|entry| runs_once(entry));
    entries
}

/// If an object was deleted after the backup, any cluster that had it shows that. So a cluster that does not answer
/// holds up only the applications that have something there alone, and that a failover could bring back.
fn judge_unseen(
    cluster: &ClusterName,
    assignments: &Assignments,
    evidence: &FleetListing,
    differences: &mut BTreeSet<Difference>,
) {
    let Some(assignment) = assignments.clusters.get(cluster) else {
        return;
    };
    for entry in to_be_run(assignments, assignment) {
        differences.insert(difference(
            Some(cluster),
            &entry.object,
            DifferenceKind::WouldRun,
        ));
    }
    let mut seen_elsewhere = BTreeSet::new();
    for (other, assignment) in &assignments.clusters {
        if evidence.listings.contains_key(other) {
            seen_elsewhere.extend(
                assignments
                    .objects(assignment)
                    .map(|entry| &entry.object.key),
            );
        }
    }
    for entry in assignments.objects(assignment) {
        let key = &entry.object.key;
        let has_ended = assignment
            .run_of(key)
            .is_some_and(|run| run.state.has_ended());
        if !seen_elsewhere.contains(key) && !has_ended {
            differences.insert(difference(
                Some(cluster),
                &entry.object,
                DifferenceKind::Unseen,
            ));
        }
    }
}

/// What the planner has yet to give to a cluster, and may have given to one after the backup.
pub fn not_yet_assigned(stored: StoredApplication<'_>) -> Vec<Difference> {
    let StoredApplication {
        application,
        revision,
        placement,
    } = stored;
    let nothing = Assignments::default();
    let assignments = placement.map_or(&nothing, |placement| &placement.assignments);
    let is_rolled_back = assignments.rollout.as_ref().is_some_and(|rollout| {
        rollout.status.phase == RolloutPhase::RolledBack
            && rollout.status.revision == revision.number
    });
    if is_rolled_back || placement.is_some_and(|placement| placement.deleting) {
        return Vec::new();
    }

    let mut differences = Vec::new();
    let events = events_to_come(stored, assignments);
    for entry in revision.hooks().filter(|entry| runs_once(entry)) {
        if entry.hook.iter().flat_map(|hook| &hook.events).any(&events) {
            differences.push(difference(None, &entry.object, DifferenceKind::WouldRun));
        }
    }
    if application.delete_time.is_some() {
        return differences;
    }
    let held = assignments
        .clusters
        .values()
        .flat_map(|assignment| assignments.objects(assignment));
    let held = BTreeSet::from_iter(held.map(|entry| &entry.object.key));
    for entry in revision.regular_objects() {
        let key = &entry.object.key;
        if runs_once(entry) {
            if !assignments
                .jobs
                .iter()
                .any(|run| run.key == *key && run.digest == entry.digest)
            {
                differences.push(difference(None, &entry.object, DifferenceKind::WouldRun));
            }
        } else if !held.contains(key) {
            differences.push(difference(None, &entry.object, DifferenceKind::WouldCreate));
        }
    }
    differences
}

/// Picks the events whose hooks are in no cluster's operation yet, and will run with no further word from a user.
fn events_to_come(
    stored: StoredApplication<'_>,
    assignments: &Assignments,
) -> impl Fn(&HookEvent) -> bool {
    let StoredApplication {
        application,
        revision,
        placement,
    } = stored;
    let is_deleting = application.delete_time.is_some();
    let is_tested = application.tested
        > placement
            .map(|placement| placement.generation)
            .unwrap_or_default();
    let is_behind = |assignment: &Assignment| {
        !assignment.leaving && assignment.revision != Some(revision.number)
    };
    let is_changing =
        assignments.clusters.is_empty() || assignments.clusters.values().any(is_behind);
    let last_for_fleet = assignments
        .fleet_operation
        .as_ref()
        .and_then(|operation| operation.after);
    move |event| match event {
        HookEvent::PreDelete | HookEvent::PostDelete => is_deleting,
        _ if is_deleting => false,
        HookEvent::Test => is_tested,
        _ => is_changing || last_for_fleet == Some(*event),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_failover_left_and_what_could_not_be_listed_are_no_sign_of_a_restore() {
        let [left, kept]: [ClusterName; 2] = ["left", "kept"].map(|name| name.parse().unwrap());
        let mut assignments = Assignments::default();
        assignments.clusters.insert(
            left.clone(),
            Assignment {
                leaving: true,
                ..Assignment::default()
            },
        );
        assignments
            .clusters
            .insert(kept.clone(), Assignment::default());
        let survey = MemberListing {
            unlisted_groups: ["example.com".into()].into(),
            ..MemberListing::default()
        };
        let evidence = FleetListing {
            listings: [(kept.clone(), survey)].into(),
            ..FleetListing::default()
        };
        let is_usual = |cluster, group, kind| {
            let object = ObjectRef {
                key: ObjectKey::new(group, "Thing", "shop", "web"),
                version: "v1".into(),
            };
            is_usual_after_a_restart(
                &difference(Some(cluster), &object, kind),
                &assignments,
                &evidence,
            )
        };
        assert!(is_usual(&left, "apps", DifferenceKind::WouldRemove));
        assert!(!is_usual(&left, "apps", DifferenceKind::Later));
        assert!(!is_usual(&kept, "apps", DifferenceKind::WouldRemove));
        assert!(is_usual(&kept, "example.com", DifferenceKind::WouldCreate));
        assert!(!is_usual(&kept, "apps", DifferenceKind::WouldCreate));
    }
}
