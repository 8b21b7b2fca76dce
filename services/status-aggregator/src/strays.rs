//! Finds applications that run in the members and that the planner does not know, as after a restore.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use skerry_model::{
    AppId, ClusterName, ObjectKey,
    observation::{Observed, Sight},
};
use skerry_runtime::board::Views;
use tokio::time::Instant;

/// News of objects can come before their orders, or outlast them, by about this much.
const GRACE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(crate) struct Strays {
    /// When each is to be looked for.
    suspects: BTreeMap<AppId, Instant>,
    pub found: BTreeMap<AppId, BTreeSet<ClusterName>>,
}

impl Strays {
    /// Something has happened to an application that has no orders.
    pub fn suspect(&mut self, id: &AppId) {
        self.suspects.entry(id.clone()).or_insert_with(|| Instant::now() + GRACE);
    }

    /// Looks for the suspects that are due, in one pass, and returns those whose status changes.
    pub fn search(
        &mut self,
        views: &Views<ObjectKey, Observed, Sight>,
        is_known: impl Fn(&AppId) -> bool,
    ) -> Vec<AppId> {
        self.found.retain(|id, _| !is_known(id));
        let due = self.suspects.extract_if(.., |_, time| *time <= Instant::now()).filter(|(id, _)| !is_known(id));
        let mut due = BTreeMap::from_iter(due.map(|(id, _)| (id, BTreeSet::new())));
        for (cluster, view) in views.clusters.iter().take(if due.is_empty() { 0 } else { usize::MAX }) {
            for copy in view.entries.values().filter(|copy| copy.object["metadata"].get("deletionTimestamp").is_none())
            {
                due.get_mut(&copy.marker.application).map(|clusters| clusters.insert(cluster.clone()));
            }
        }
        let changed = due.into_iter().filter(|(id, clusters)| match clusters.is_empty() {
            true => self.found.remove(id).is_some(),
            false => self.found.insert(id.clone(), clusters.clone()).as_ref() != Some(clusters),
        });
        changed.map(|(id, _)| id).collect()
    }
}
