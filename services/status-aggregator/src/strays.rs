//! Finds objects in the members whose assignment the planner does not know, as after a restore.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use skerry_model::{
    AppId, ClusterName, ObjectKey,
    assignment::DesiredState,
    observation::{ObservedObject, WatchSync},
};
use skerry_runtime::board::ClusterReflector;
use tokio::time::Instant;

/// News of objects can come before their orders, or outlast them, by about this much.
const GRACE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(crate) struct Orphans {
    /// When each is to be looked for.
    suspects: BTreeMap<AppId, Instant>,
    pub found: BTreeMap<AppId, BTreeSet<ClusterName>>,
}

impl Orphans {
    /// Something has happened to an application's objects in a cluster for which it has no orders.
    pub fn suspect(&mut self, id: &AppId) {
        self.suspects
            .entry(id.clone())
            .or_insert_with(|| Instant::now() + GRACE);
    }

    /// Looks for the suspects that are due, in one pass, and returns those whose status changes.
    pub fn search(
        &mut self,
        views: &ClusterReflector<ObjectKey, ObservedObject, WatchSync>,
        orders: &BTreeMap<AppId, Arc<DesiredState>>,
    ) -> Vec<AppId> {
        let due = self
            .suspects
            .extract_if(.., |_, time| *time <= Instant::now());
        let mut due = BTreeMap::from_iter(due.map(|(id, _)| (id, BTreeSet::new())));
        for (cluster, view) in
            views
                .clusters
                .iter()
                .take(if due.is_empty() { 0 } else { usize::MAX })
        {
            for copy in view.entries.values() {
                let Some(clusters) = due.get_mut(&copy.marker.application) else {
                    continue;
                };
                // Where it has an assignment, the reconciler looks. What an earlier one left behind is no news.
                let is_known = orders
                    .get(&copy.marker.application)
                    .map(|it| &it.assignments)
                    .is_some_and(|it| {
                        it.clusters.contains_key(cluster)
                            || it.serial_history.knows(copy.marker.serial)
                            || copy.marker.serial < it.serial_history.first
                    });
                if !is_known
                    && copy.object.parse()["metadata"]
                        .get("deletionTimestamp")
                        .is_none()
                {
                    clusters.insert(cluster.clone());
                }
            }
        }
        let changed = due
            .into_iter()
            .filter(|(id, clusters)| match clusters.is_empty() {
                true => self.found.remove(id).is_some(),
                false => self.found.insert(id.clone(), clusters.clone()).as_ref() != Some(clusters),
            });
        changed.map(|(id, _)| id).collect()
    }
}
