//! Keeps the summary of each cluster's inventory, knows which of its kinds are synced, and says
//! which clusters' listings are about to arrive.
//!
//! The inventory is the nodes, pods and other objects that placement reads. The cluster-watcher
//! service holds it, and sends a full *listing* of the few objects that a planner follows, and then
//! *deltas*. A kind is *synced* once it is fully listed and watched.

use std::{collections::BTreeSet, sync::Arc};

use skerry_api::convert::InventoryDelta;
use skerry_model::{
    ClusterName,
    inventory::{InventoryKinds, InventoryObject, InventorySync},
};
use skerry_placement::fleet::{ClusterSnapshot, Inventory, InventoryState};
use skerry_runtime::{
    Now,
    watch::{Received, ReceivedDelta},
};

use super::{FleetCache, Listing};

/// What has happened since a cluster-watcher gave no estimate for a cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unanswered {
    /// Nothing, so none of the cluster's kinds counts as synced.
    Silent,
    /// A delta has come, so the cluster may be asked again.
    HeardFrom,
}

impl FleetCache {
    /// Stops asking about a cluster until its next delta. Decisions wait for that as for a first
    /// listing, since the cluster is likely being handed to another cluster-watcher. They do not
    /// wait again unless it has answered in between.
    pub fn on_unanswered(&mut self, cluster: &ClusterName, now: Now) {
        if self
            .unanswered
            .insert(cluster.clone(), Unanswered::Silent)
            .is_none()
        {
            self.waits
                .expect_first_listing(cluster.clone(), now.instant);
        }
        self.update_synced_kinds(cluster, now);
    }

    pub fn on_answered(&mut self, cluster: &ClusterName) {
        if self.unanswered.get(cluster) == Some(&Unanswered::HeardFrom) {
            self.unanswered.remove(cluster);
        }
    }

    fn is_silent(&self, cluster: &ClusterName) -> bool {
        self.unanswered.get(cluster) == Some(&Unanswered::Silent)
    }

    /// Has these kinds gathered in the cluster from now on. Returns whether any of them is new.
    pub fn subscribe(&mut self, cluster: &ClusterName, kinds: InventoryKinds, now: Now) -> bool {
        let is_new = self.subscriptions.add(cluster, kinds);
        if is_new {
            self.waits
                .expect_first_listing(cluster.clone(), now.instant);
        }
        is_new
    }

    /// The clusters that can take nothing that needs these kinds, because they are unreachable or
    /// have not listed them.
    pub fn unavailable(&self, kinds: InventoryKinds) -> Vec<Arc<ClusterSnapshot>> {
        let snapshots = self.fleet.snapshots.values();
        snapshots
            .filter(|snapshot| !snapshot.cluster.health.ready || !snapshot.has_synced(kinds))
            .cloned()
            .collect()
    }

    /// The listing that the cluster is expected to send soon, if there is one.
    pub fn expected_listing(&self, cluster: &ClusterName, now: Now) -> Option<Listing> {
        self.waits.expected(cluster, now.instant)
    }

    /// Whether a listing of these kinds is about to arrive from the cluster.
    pub fn is_awaited(&self, cluster: &ClusterName, kinds: InventoryKinds, now: Now) -> bool {
        if self.expected_listing(cluster, now).is_none() {
            return false;
        }
        let snapshot = self.fleet.snapshots.get(cluster);
        snapshot
            .is_some_and(|snapshot| snapshot.cluster.health.ready && !snapshot.has_synced(kinds))
    }

    /// Adds to the clusters that should be listed ahead of the others.
    pub fn mark_urgent(&mut self, clusters: BTreeSet<ClusterName>) {
        self.waits.urgent.extend(clusters);
    }

    /// Drops the urgent clusters that are no longer awaited, and returns the rest.
    pub fn urgent_clusters(&mut self, now: Now) -> BTreeSet<ClusterName> {
        let mut urgent = std::mem::take(&mut self.waits.urgent);
        urgent.retain(|name| self.is_awaited(name, self.subscriptions.requested(name), now));
        self.waits.urgent.clone_from(&urgent);
        urgent
    }

    /// Applies one delta from a cluster-watcher, and says what became of it.
    pub fn on_inventory(&mut self, delta: InventoryDelta, now: Now) -> Received<()> {
        match self.inventory_views.apply_header(delta, now.instant) {
            Received::Applied(delta) => {
                self.apply_objects(delta, now);
                Received::Applied(())
            }
            Received::Ignored => Received::Ignored,
            Received::NeedsListing => Received::NeedsListing,
        }
    }

    /// Puts a delta's objects into the cluster's inventory, and records what changed. A first
    /// listing is taken whole, with no change recorded for each object. If the cluster itself is
    /// not known yet, the objects are kept aside until it is.
    fn apply_objects(
        &mut self,
        delta: ReceivedDelta<String, InventoryObject, InventorySync>,
        now: Now,
    ) {
        let ReceivedDelta {
            cluster,
            former_header,
            reset,
            mut changes,
        } = delta;
        for (_, object) in &mut changes {
            if let Some(object) = object {
                self.served_kinds.share(object);
            }
        }
        let Some(snapshot) = self.fleet.snapshots.get_mut(&cluster) else {
            let inventory = self.early_inventories.entry(cluster).or_default();
            for change in differences(inventory, reset, changes) {
                change.apply_to(inventory);
            }
            return;
        };
        let is_first_listing =
            reset && former_header.is_none() && snapshot.inventory().objects().next().is_none();
        if is_first_listing {
            let objects = changes.into_iter().filter_map(|(_, object)| object);
            *Arc::make_mut(snapshot).state.inventory_mut() =
                objects.map(Arc::unwrap_or_clone).collect();
        } else {
            for change in differences(snapshot.inventory(), reset, changes) {
                self.changes.on_object_changed(
                    snapshot,
                    change.before.as_ref(),
                    change.after.as_ref(),
                );
                change.apply_to(Arc::make_mut(snapshot).state.inventory_mut());
            }
        }
        let views = &self.inventory_views.clusters;
        if let Some(former) = &former_header
            && (reset || former.revision != views[&cluster].header.revision)
        {
            self.changes.room_changed.insert(cluster.clone());
        }
        let was_silent = self.is_silent(&cluster);
        if let Some(unanswered) = self.unanswered.get_mut(&cluster) {
            *unanswered = Unanswered::HeardFrom;
        }
        if former_header.is_none() || (reset && was_silent) {
            let is_listed = |name: &ClusterName| {
                views.contains_key(name) && self.unanswered.get(name) != Some(&Unanswered::Silent)
            };
            self.waits.extend_for_unlisted(is_listed, now.instant);
        }
        self.update_synced_kinds(&cluster, now);
    }

    /// Records in the cluster's snapshot which kinds are fully listed and watched. There are none
    /// if the cluster has not answered recently.
    pub(super) fn update_synced_kinds(&mut self, name: &ClusterName, now: Now) {
        let is_silent = self.is_silent(name);
        let Some(snapshot) = self.fleet.snapshots.get_mut(name) else {
            return;
        };
        let view = self.inventory_views.clusters.get(name);
        let fresh_view = view.filter(|view| view.is_fresh(now.instant) && !is_silent);
        let synced = fresh_view.map_or(InventoryKinds::new(), |view| view.header.synced_kinds);
        if *snapshot.state.inventory_state() == InventoryState::Synced(synced) {
            return;
        }
        if !snapshot.has_synced(synced) {
            self.changes.became_available.insert(name.clone());
        }
        let missing = self.subscriptions.requested(name) - synced;
        let has_broken_watch = missing.iter().any(|kind| snapshot.has_synced(kind.into()));
        if has_broken_watch && fresh_view.is_some() {
            self.waits.expect_relisting(name.clone(), now.instant);
        }
        Arc::make_mut(snapshot)
            .state
            .set_inventory_state(InventoryState::Synced(synced));
    }

    /// Whether any cluster has been heard from recently.
    pub(super) fn sees_any_cluster(&self, now: Now) -> bool {
        let mut views = self.inventory_views.clusters.values();
        views.any(|view| view.is_fresh(now.instant))
    }

    /// Stops trusting the inventories that have not been confirmed for a while.
    pub fn expire_stale(&mut self, now: Now) {
        self.waits.forget_expired(now.instant);
        self.early_inventories.retain(|name, _| {
            let is_watched = self.inventory_views.is_fresh(name, now.instant);
            if !is_watched {
                self.inventory_views.clusters.remove(name);
                self.subscriptions.remove(name);
            }
            is_watched
        });
        // If no cluster is heard from, it is the cluster-watcher that is down, and all the clusters
        // will be listed again together when it is back.
        let is_watcher_down = !self.sees_any_cluster(now);
        let names: Vec<ClusterName> = self.fleet.snapshots.keys().cloned().collect();
        for name in names {
            self.update_synced_kinds(&name, now);
            if is_watcher_down {
                self.waits.expect_first_listing(name, now.instant);
            }
        }
        self.update_outages(now);
    }
}

/// One inventory object that was added, changed or removed.
struct ObjectChange {
    before: Option<InventoryObject>,
    after: Option<InventoryObject>,
}

impl ObjectChange {
    fn apply_to(self, inventory: &mut Inventory) {
        if let Some(object) = &self.before {
            inventory.remove(object.identity());
        }
        if let Some(object) = self.after {
            inventory.insert(object);
        }
    }
}

/// What a delta's entries change in an inventory. Whatever a full listing lacks has been removed.
fn differences(
    inventory: &Inventory,
    is_full_listing: bool,
    entries: Vec<(String, Option<Arc<InventoryObject>>)>,
) -> Vec<ObjectChange> {
    let mut changes = Vec::new();
    if is_full_listing {
        let listed: BTreeSet<_> = entries
            .iter()
            .filter_map(|(key, _)| InventoryObject::identify(key))
            .collect();
        for object in inventory.objects() {
            if !listed.contains(&object.identity()) {
                changes.push(ObjectChange {
                    before: Some(object.clone()),
                    after: None,
                });
            }
        }
    }
    for (key, after) in &entries {
        let Some((kind, namespace, name)) = InventoryObject::identify(key) else {
            continue;
        };
        let before = inventory.get(kind, namespace, name);
        if before != after.as_deref() {
            changes.push(ObjectChange {
                before: before.cloned(),
                after: after.as_deref().cloned(),
            });
        }
    }
    changes
}
