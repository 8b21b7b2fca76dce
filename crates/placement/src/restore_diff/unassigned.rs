//! Finds the work that a restored database has not assigned to any cluster yet.
//!
//! The planner may have assigned that work after the backup was taken, so it may have been done.
//!
//! An *assignment* is what one cluster must hold now, and an *operation* is its list of steps
//! through hooks. A *difference* is an object about which the database and the clusters may
//! disagree.

use std::collections::BTreeSet;

use skerry_model::{
    ObjectKey,
    plan::{placement::Assignments, rollout::RolloutPhase},
    spec::{
        hook::HookEvent,
        restore::{Difference, DifferenceKind},
    },
};

use super::{StoredApplication, difference, runs_once};

/// Returns a difference, with no cluster, for each object that is still to be created or run and
/// that the planner has not given to any cluster.
pub fn not_yet_assigned(stored: StoredApplication<'_>) -> Vec<Difference> {
    let StoredApplication {
        application,
        revision,
        placement,
    } = stored;
    let empty = Assignments::default();
    let assignments = placement.map_or(&empty, |placement| &placement.assignments);
    let is_rolled_back = assignments.rollout.as_ref().is_some_and(|rollout| {
        rollout.status.phase == RolloutPhase::RolledBack
            && rollout.status.revision == revision.number
    });
    if is_rolled_back || placement.is_some_and(|placement| placement.deleting) {
        return Vec::new();
    }

    let mut differences = Vec::new();
    let upcoming = UpcomingHooks::of(stored, assignments);
    for entry in revision.hooks() {
        if let Some(hook) = &entry.hook
            && runs_once(entry)
            && hook.events.iter().any(|event| upcoming.includes(*event))
        {
            differences.push(difference(None, &entry.object, DifferenceKind::WouldRun));
        }
    }
    if application.delete_time.is_some() {
        return differences;
    }

    let assigned: BTreeSet<&ObjectKey> = assignments
        .clusters
        .values()
        .flat_map(|assignment| assignments.objects(assignment))
        .map(|entry| &entry.object.key)
        .collect();
    for entry in revision.regular_objects() {
        let key = &entry.object.key;
        if runs_once(entry) {
            let has_run = assignments
                .jobs
                .iter()
                .any(|run| run.key == *key && run.digest == entry.digest);
            if !has_run {
                differences.push(difference(None, &entry.object, DifferenceKind::WouldRun));
            }
        } else if !assigned.contains(key) {
            differences.push(difference(None, &entry.object, DifferenceKind::WouldCreate));
        }
    }
    differences
}

/// Says which hooks are in no cluster's operation yet, and will run without a further request.
struct UpcomingHooks {
    is_deleting: bool,
    /// A user has asked for a test, which has not been planned yet.
    is_test_requested: bool,
    /// Some cluster has yet to get the latest revision.
    is_revision_pending: bool,
    /// The event of the fleet's post- hooks, if they are still to run.
    fleet_post_event: Option<HookEvent>,
}

impl UpcomingHooks {
    fn of(stored: StoredApplication<'_>, assignments: &Assignments) -> Self {
        let planned = stored
            .placement
            .map(|placement| placement.generation)
            .unwrap_or_default();
        let is_any_cluster_behind = assignments.clusters.values().any(|assignment| {
            !assignment.leaving && assignment.revision != Some(stored.revision.number)
        });
        let fleet_operation = assignments.fleet_operation.as_ref();
        Self {
            is_deleting: stored.application.delete_time.is_some(),
            is_test_requested: stored.application.tested > planned,
            is_revision_pending: assignments.clusters.is_empty() || is_any_cluster_behind,
            fleet_post_event: fleet_operation.and_then(|operation| operation.after),
        }
    }

    fn includes(&self, event: HookEvent) -> bool {
        match event {
            HookEvent::PreDelete | HookEvent::PostDelete => self.is_deleting,
            _ if self.is_deleting => false,
            HookEvent::Test => self.is_test_requested,
            _ => self.is_revision_pending || self.fleet_post_event == Some(event),
        }
    }
}
