//! The planner's copy of the fleet: its clusters, summaries of their inventories and reservations,
//! and how far each of these can be trusted. It does not grow with the clusters' nodes and pods.
//!
//! The cache does no I/O and reads no clock. The scheduler feeds it what the cluster-watchers and
//! the database send, and takes from it what has changed and what to ask the cluster-watchers for.
//!
//! A cluster's *inventory* is its nodes, pods and other objects that placement reads. A
//! *reservation* is the space for pods that one application holds in a cluster, and a cluster's
//! *ledger* is all its stored reservations, with a version.

mod changes;
mod inventory;
mod ledger;
mod listing_waits;
mod outages;
mod served_kinds;
mod subscriptions;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use changes::FleetChanges;
use inventory::Unanswered;
pub(crate) use ledger::ReservationChange;
pub(crate) use listing_waits::Listing;
use listing_waits::ListingWaits;
use served_kinds::ServedKinds;
use skerry_model::{
    ClusterName,
    feed::Cursor,
    inventory::{InventoryObject, InventorySync},
    spec::{cluster::Cluster, controls::Controls, setting::SettingValue},
};
use skerry_placement::fleet::{ClusterSnapshot, Fleet, Inventory};
use skerry_runtime::{
    Now,
    watch::{ClusterViews, FeedCache, FeedEvent},
};
use skerry_store::planner::reservations::Versions;
use subscriptions::Subscriptions;
use tokio::time::Instant;

/// Everything about the fleet that a placement decision reads.
pub(crate) struct FleetCache {
    pub fleet: Fleet,
    /// The version of each cluster's ledger whose summary `fleet` has. A cluster
    /// with no entry has not had its ledger read.
    pub ledger_versions: Arc<Versions>,
    /// The fleet-wide switches, such as the freeze, as they were last read.
    pub controls: Controls,
    /// Why the region distances cannot be read, if they cannot.
    pub distances_error: Option<String>,
    /// What has changed since the scheduler last took these.
    pub changes: FleetChanges,
    /// The kinds of inventory that the cluster-watchers are asked to gather.
    pub subscriptions: Subscriptions,
    start_time: Instant,
    has_read_ledgers: bool,
    clusters: FeedCache<ClusterName, Cluster>,
    /// How fresh and complete each cluster's inventory is. The objects themselves are in `fleet`.
    inventory_views: ClusterViews<String, InventoryObject, InventorySync>,
    /// The inventories that arrived before their clusters did.
    early_inventories: BTreeMap<ClusterName, Inventory>,
    served_kinds: ServedKinds,
    waits: ListingWaits,
    /// The clusters for which the last request to estimate had no answer.
    unanswered: BTreeMap<ClusterName, Unanswered>,
}

impl FleetCache {
    pub fn new(now: Now) -> Self {
        Self {
            fleet: Fleet::default(),
            ledger_versions: Arc::default(),
            controls: Controls::default(),
            distances_error: None,
            changes: FleetChanges::default(),
            subscriptions: Subscriptions::default(),
            start_time: now.instant,
            has_read_ledgers: false,
            clusters: FeedCache::default(),
            inventory_views: ClusterViews::default(),
            early_inventories: BTreeMap::new(),
            served_kinds: ServedKinds::default(),
            waits: ListingWaits::default(),
            unanswered: BTreeMap::new(),
        }
    }

    /// Whether the first listing of clusters is complete. Until then, an empty fleet would only
    /// mean an unknown one.
    pub fn knows_clusters(&self) -> bool {
        self.clusters.cursor.is_some()
    }

    /// Whether every change to clusters up to `head` has arrived.
    pub fn has_clusters_up_to(&self, head: Cursor) -> bool {
        self.clusters
            .cursor
            .is_some_and(|seen| seen.epoch == head.epoch && seen.revision >= head.revision)
    }

    pub fn set_controls(&mut self, controls: Controls) {
        self.changes.freeze_changed |= controls.frozen != self.controls.frozen;
        if controls.host_grants != self.fleet.host_grants {
            self.fleet.host_grants = controls.host_grants.clone();
            let key = SettingValue::CONTROLS_KEY.into();
            self.changes.settings.insert(key);
        }
        self.controls = controls;
    }

    /// Applies one event from the watch of clusters.
    pub fn on_clusters(&mut self, event: FeedEvent<ClusterName, Cluster>, now: Now) {
        let is_first_listing = !self.knows_clusters();
        for change in self.clusters.apply(event) {
            let before = change.former.as_ref();
            let after = self.clusters.items.get(&change.key).cloned();
            if !is_first_listing {
                self.changes.on_cluster_changed(before, after.as_ref());
            }
            match after {
                Some(cluster) => self.put_cluster(change.key, before, cluster, now),
                None => self.remove_cluster(&change.key),
            }
        }
    }

    fn put_cluster(
        &mut self,
        name: ClusterName,
        before: Option<&Cluster>,
        cluster: Cluster,
        now: Now,
    ) {
        if before.is_none_or(|before| !before.health.ready) {
            self.waits.expect_first_listing(name.clone(), now.instant);
        }
        if let Some(snapshot) = self.fleet.snapshots.get_mut(&name) {
            Arc::make_mut(snapshot).cluster = cluster;
            return;
        }
        let mut snapshot = ClusterSnapshot::new(cluster);
        *snapshot.state.inventory_mut() = self.early_inventories.remove(&name).unwrap_or_default();
        self.fleet.snapshots.insert(name.clone(), snapshot.into());
        self.update_synced_kinds(&name, now);
    }

    fn remove_cluster(&mut self, name: &ClusterName) {
        self.fleet.snapshots.remove(name);
        Arc::make_mut(&mut self.ledger_versions).remove(name);
        self.inventory_views.clusters.remove(name);
        self.subscriptions.remove(name);
        self.unanswered.remove(name);
    }
}
