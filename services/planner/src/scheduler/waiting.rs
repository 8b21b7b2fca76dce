//! Holds back the applications whose decision must wait until a cluster has listed its inventory,
//! which is the nodes, pods and other objects that placement reads.
//!
//! Replicas stay where they are placed, so a decision that is made a moment before a cluster can be
//! read would pass that cluster over for good.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use skerry_model::{AppId, ClusterName, inventory::InventoryKinds, spec::cluster::Cluster};
use skerry_placement::fleet::ClusterSnapshot;

use super::{
    Action, Scheduler,
    app_state::AppState,
    queue::{Entry, Priority},
};
use crate::fleet_cache::Listing;

/// The applications that wait for a listing. Each waits for one cluster at a time, and keeps the
/// priority that it was queued at.
#[derive(Default)]
pub(super) struct WaitingForClusters {
    by_listing: HashMap<AwaitedListing, BTreeMap<AppId, Priority>>,
}

/// A listing of some kinds of inventory in one cluster.
#[derive(PartialEq, Eq, Hash)]
struct AwaitedListing {
    cluster: ClusterName,
    kinds: InventoryKinds,
}

impl WaitingForClusters {
    pub fn add(&mut self, entry: Entry, cluster: ClusterName, kinds: InventoryKinds) {
        let listing = AwaitedListing { cluster, kinds };
        let waiters = self.by_listing.entry(listing).or_default();
        let priority = waiters.entry(entry.id).or_insert(entry.priority);
        *priority = entry.priority.min(*priority);
    }

    /// Removes and returns, in the order of their names, those whose listing is no longer awaited.
    fn take_released(
        &mut self,
        is_awaited: impl Fn(&ClusterName, InventoryKinds) -> bool,
    ) -> Vec<Entry> {
        let mut released = Vec::new();
        let ended = self
            .by_listing
            .extract_if(|listing, _| !is_awaited(&listing.cluster, listing.kinds));
        for (_, waiters) in ended {
            for (id, priority) in waiters {
                released.push(Entry { id, priority });
            }
        }
        released.sort();
        released
    }
}

impl Scheduler {
    /// Those of the `unavailable` clusters that the application's decision should wait for.
    pub(super) fn clusters_to_wait_for(
        &self,
        app: &AppState,
        unavailable: &[Arc<ClusterSnapshot>],
    ) -> Vec<ClusterName> {
        let mut awaited = Vec::new();
        for snapshot in unavailable {
            if self.should_wait_for(app, &snapshot.cluster) {
                awaited.push(snapshot.cluster.name.clone());
            }
        }
        awaited
    }

    /// Whether the application's decision should wait for a cluster that is unavailable.
    fn should_wait_for(&self, app: &AppState, cluster: &Cluster) -> bool {
        if !cluster.health.ready || !app.reads(cluster) {
            return false;
        }
        match self.cache.expected_listing(&cluster.name, self.now) {
            Some(Listing::First) => true,
            // A decision waits for a broken watch only once. Otherwise watches that break in turn
            // could put it off for ever.
            Some(Listing::Again) => !app.has_waited,
            None => false,
        }
    }

    /// Queues the applications whose clusters have been listed, or waited for long enough.
    pub(super) fn release_waiting(&mut self) {
        let released = self
            .waiting
            .take_released(|cluster, kinds| self.cache.is_awaited(cluster, kinds, self.now));
        let mut unavailable_by_kinds = HashMap::new();
        for entry in released {
            let Some(app) = self.apps.get_mut(&entry.id) else {
                continue;
            };
            app.has_waited = true;
            let app = &self.apps[&entry.id];
            let kinds = app.dependencies.inventory_kinds;
            let unavailable = unavailable_by_kinds
                .entry(kinds)
                .or_insert_with(|| self.cache.unavailable(kinds));
            let mut clusters = unavailable.iter().map(|snapshot| &snapshot.cluster);
            match clusters.rfind(|cluster| self.should_wait_for(app, cluster)) {
                Some(cluster) => self.waiting.add(entry, cluster.name.clone(), kinds),
                None => self.queue.push(entry.id, entry.priority),
            }
        }
    }

    /// Asks for the clusters that a user's change or a failover waits for to be listed first. The
    /// request can be lost, so each tick repeats it for as long as they are awaited.
    pub(super) fn prioritize_urgent_listings(&mut self) {
        let clusters = self.cache.urgent_clusters(self.now);
        if !clusters.is_empty() {
            self.actions.push(Action::PrioritizeListing(clusters));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failover_waits_only_for_its_own_cluster_and_keeps_its_priority() {
        let entry = |name: &str, priority| Entry {
            id: name.parse().unwrap(),
            priority,
        };
        let mut waiting = WaitingForClusters::default();
        waiting.add(
            entry("n/web", Priority::Timer),
            "a".parse().unwrap(),
            InventoryKinds::new(),
        );
        waiting.add(
            entry("n/web", Priority::Resync),
            "a".parse().unwrap(),
            InventoryKinds::new(),
        );
        waiting.add(
            entry("n/api", Priority::Resync),
            "x".parse().unwrap(),
            InventoryKinds::new(),
        );

        assert_eq!(waiting.take_released(|_, _| true), []);
        assert_eq!(
            waiting.take_released(|cluster, _| cluster.as_str() == "x"),
            [entry("n/web", Priority::Timer)]
        );
        assert_eq!(
            waiting.take_released(|_, _| false),
            [entry("n/api", Priority::Resync)]
        );
    }
}
