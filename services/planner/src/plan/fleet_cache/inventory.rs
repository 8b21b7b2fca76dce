//! Keeps each cluster's inventory, knows which of its topics are current, and says which clusters are worth a wait.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use skerry_api::internal::HurryClustersRequest;
use skerry_model::{
    ClusterName,
    inventory::{InventoryKinds, InventoryObject, InventorySync},
};
use skerry_placement::fleet::{ClusterSnapshot, Inventory, InventoryState};
use skerry_runtime::{Component, board::ReceivedDelta};
use tokio::time::{Instant, timeout};

use super::{
    FleetCache,
    listing_waits::{Listing, RELISTING},
};
use crate::plan::app_state::AppState;

impl FleetCache {
    /// Has these topics gathered in these clusters from now on. Says whether that asks for anything new.
    pub fn follow(&mut self, clusters: &[ClusterName], topics: InventoryKinds) -> bool {
        let mut is_new = false;
        for name in clusters {
            if !self.inventories.requested(name).is_superset(topics) {
                self.waits
                    .expect_first_listing(name.clone(), Instant::now());
                is_new = true;
            }
        }
        self.inventories.request(clusters, topics);
        is_new
    }

    /// Stops asking for any other topic.
    pub fn follow_only(&mut self, topics: BTreeMap<ClusterName, InventoryKinds>) {
        self.inventories.set_requests(topics);
    }

    /// The clusters that can take nothing that needs these topics, since they are unreachable or not listed.
    pub fn unavailable(&self, topics: InventoryKinds) -> Vec<Arc<ClusterSnapshot>> {
        let sites = self.fleet.snapshots.values();
        sites
            .filter(|site| !site.cluster.health.ready || !site.has_synced(topics))
            .cloned()
            .collect()
    }

    /// Whether a listing of these topics is about to arrive from the cluster.
    pub fn is_awaited(&self, name: &ClusterName, topics: InventoryKinds) -> bool {
        self.waits.expected(name, Instant::now()).is_some()
            && self
                .fleet
                .snapshots
                .get(name)
                .is_some_and(|site| site.cluster.health.ready && !site.has_synced(topics))
    }

    /// Those of the `unavailable` clusters that an application's decision should wait for.
    pub fn awaited_by(
        &self,
        app: &AppState,
        unavailable: &[Arc<ClusterSnapshot>],
    ) -> Vec<ClusterName> {
        let now = Instant::now();
        let mut awaited = Vec::new();
        for cluster in unavailable.iter().map(|site| &site.cluster) {
            let is_worth_a_wait = match self.waits.expected(&cluster.name, now) {
                Some(Listing::First) => true,
                // Otherwise watches that break in turn could put a decision off for ever.
                Some(Listing::Again) => !app.has_waited,
                None => false,
            };
            if is_worth_a_wait && cluster.health.ready && app.reads(cluster) {
                awaited.push(cluster.name.clone());
            }
        }
        awaited
    }

    /// Has these clusters listed ahead of the others.
    pub fn list_first(&mut self, clusters: BTreeSet<ClusterName>) {
        self.waits.urgent.extend(clusters);
        self.request_urgent_listings();
    }

    /// A request can be lost, so it is made again for as long as the clusters are awaited.
    fn request_urgent_listings(&mut self) {
        let mut urgent = std::mem::take(&mut self.waits.urgent);
        urgent.retain(|name| self.is_awaited(name, self.inventories.requested(name)));
        if !urgent.is_empty() {
            for watcher in self.peers.each(Component::ClusterWatcher) {
                let request = HurryClustersRequest {
                    clusters: urgent.iter().map(ToString::to_string).collect(),
                };
                tokio::spawn(async move {
                    _ = timeout(RELISTING, watcher.fleet().hurry_clusters(request)).await
                });
            }
        }
        self.waits.urgent = urgent;
    }

    pub(super) fn on_inventory(
        &mut self,
        arrived: ReceivedDelta<String, InventoryObject, InventorySync>,
    ) {
        let ReceivedDelta {
            cluster,
            former_header,
            reset,
            changes,
        } = arrived;
        let Some(site) = self.fleet.snapshots.get_mut(&cluster) else {
            let inventory = self.early_inventories.entry(cluster).or_default();
            for change in differences(inventory, reset, changes) {
                change.apply_to(inventory);
            }
            return;
        };
        if reset && site.inventory().facts().next().is_none() {
            let facts = changes.into_iter().filter_map(|(_, fact)| fact);
            *Arc::make_mut(site).inventory_mut() = facts.map(Arc::unwrap_or_clone).collect();
        } else {
            for change in differences(site.inventory(), reset, changes) {
                self.events
                    .on_object_changed(site, change.before.as_ref(), change.after.as_ref());
                change.apply_to(Arc::make_mut(site).inventory_mut());
            }
        }
        if former_header.is_none() {
            self.waits
                .extend_for_unlisted(|name| self.inventories.has_view(name), Instant::now());
        }
        self.update_known_topics(&cluster);
    }

    pub(super) fn update_known_topics(&mut self, name: &ClusterName) {
        let Some(site) = self.fleet.snapshots.get_mut(name) else {
            return;
        };
        let known = self.inventories.known(name);
        if site.inventory_state == InventoryState::Of(known) {
            return;
        }
        if !site.has_synced(known) {
            self.events.became_available.insert(name.clone());
        }
        let requested = self.inventories.requested(name);
        let has_broken_watch = (requested - known)
            .iter()
            .any(|topic| site.has_synced(topic.into()));
        if has_broken_watch && self.inventories.is_fresh(name) {
            self.waits.expect_relisting(name.clone(), Instant::now());
        }
        Arc::make_mut(site).inventory_state = InventoryState::Of(known);
    }

    /// Stops believing what has not been confirmed for a while.
    pub fn expire_stale(&mut self) {
        let now = Instant::now();
        self.waits.forget_expired(now);
        self.request_urgent_listings();
        self.early_inventories.retain(|name, _| {
            let is_watched = self.inventories.is_fresh(name);
            if !is_watched {
                self.inventories.forget(name);
            }
            is_watched
        });
        // With no word of any cluster it is the cluster-watcher that is away, and all of them will be back together.
        let is_blind = !self.inventories.is_any_fresh();
        for name in Vec::from_iter(self.fleet.snapshots.keys().cloned()) {
            self.update_known_topics(&name);
            if is_blind {
                self.waits.expect_first_listing(name, now);
            }
        }
        self.update_outages();
    }
}

struct ObjectChange {
    before: Option<InventoryObject>,
    after: Option<InventoryObject>,
}

impl ObjectChange {
    fn apply_to(self, inventory: &mut Inventory) {
        if let Some(fact) = &self.before {
            inventory.remove(fact.identity());
        }
        if let Some(fact) = self.after {
            inventory.insert(fact);
        }
    }
}

/// What a message changes in an inventory. With `reset` it is a full listing, and whatever it lacks has gone.
fn differences(
    inventory: &Inventory,
    reset: bool,
    entries: Vec<(String, Option<Arc<InventoryObject>>)>,
) -> Vec<ObjectChange> {
    let mut changes = Vec::new();
    if reset {
        let listed: BTreeSet<_> = entries
            .iter()
            .filter_map(|(key, _)| InventoryObject::identify(key))
            .collect();
        for fact in inventory
            .facts()
            .filter(|fact| !listed.contains(&fact.identity()))
        {
            changes.push(ObjectChange {
                before: Some(fact.clone()),
                after: None,
            });
        }
    }
    for (key, after) in &entries {
        let Some((topic, namespace, name)) = InventoryObject::identify(key) else {
            continue;
        };
        let before = inventory.get(topic, namespace, name);
        if before != after.as_deref() {
            changes.push(ObjectChange {
                before: before.cloned(),
                after: after.as_deref().cloned(),
            });
        }
    }
    changes
}
