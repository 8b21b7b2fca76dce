//! Finds orphans: objects in the member clusters that were written for an assignment that the
//! planner does not know, as happens after the database is restored from a backup.
//!
//! An assignment is what one cluster must hold of an application now. Its serial is its version
//! number, and each object's marker, or ownership annotations, names the serial that wrote it. A
//! desired state is all of an application's assignments.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use skerry_model::{AppId, ClusterName, observed::observation::ObservedObject};
use skerry_runtime::Timers;
use tokio::time::Instant;

use super::caches::Caches;

/// An object can be observed about this long before its desired state arrives, or after its desired
/// state is gone. A check waits this long, so that it does not take such an object for an orphan.
const CHECK_DELAY: Duration = Duration::from_secs(8);

/// The applications that have orphans, and those that are to be checked for them.
#[derive(Default)]
pub(super) struct Orphans {
    /// When each application is to be checked.
    checks: Timers<AppId, Instant>,
    /// The clusters in which each application's last check found orphans. No set is empty.
    found: BTreeMap<AppId, BTreeSet<ClusterName>>,
}

impl Orphans {
    /// The clusters that hold orphans of the application, if any do.
    pub fn clusters_of(&self, id: &AppId) -> Option<&BTreeSet<ClusterName>> {
        self.found.get(id)
    }

    /// Schedules a check of the application. One that is already scheduled is not put off.
    pub fn schedule_check(&mut self, id: &AppId, now: Instant) {
        if self.checks.get(id).is_none() {
            self.checks.set(id.clone(), now + CHECK_DELAY);
        }
    }

    /// Runs the checks that are due, in one pass over all observed objects. Returns the
    /// applications for which the result differs from the last one.
    pub fn run_due_checks(&mut self, caches: &Caches, now: Instant) -> Vec<AppId> {
        let mut results = BTreeMap::new();
        while let Some(id) = self.checks.pop_due(now) {
            results.insert(id, BTreeSet::new());
        }
        if results.is_empty() {
            return Vec::new();
        }

        for (cluster, view) in &caches.observations.clusters {
            for object in view.entries.values() {
                if let Some(clusters) = results.get_mut(&object.marker.application)
                    && is_orphan(object, cluster, caches)
                {
                    clusters.insert(cluster.clone());
                }
            }
        }

        let mut changed = Vec::new();
        for (id, clusters) in results {
            if clusters.is_empty() {
                if self.found.remove(&id).is_some() {
                    changed.push(id);
                }
            } else if self.found.get(&id) != Some(&clusters) {
                self.found.insert(id.clone(), clusters);
                changed.push(id);
            }
        }
        changed
    }
}

/// Whether the object is an orphan. An object that is being deleted never counts.
fn is_orphan(observed: &ObservedObject, cluster: &ClusterName, caches: &Caches) -> bool {
    let marker = &observed.marker;
    if let Some(desired) = caches.desired_states.items.get(&marker.application) {
        // Where the application has an assignment, the reconciler checks the serials itself.
        if desired.assignments.clusters.contains_key(cluster) {
            return false;
        }
        // What a known assignment or an earlier application of this name left behind is no orphan.
        let history = &desired.assignments.serial_history;
        if history.knows(marker.serial) || marker.serial < history.first {
            return false;
        }
    }
    let object = observed.object.parse();
    object["metadata"].get("deletionTimestamp").is_none()
}
