//! The planner's copy of the fleet: its clusters, what is in them, and how far that can be believed.

mod inventory;
mod ledger;
mod listing_waits;
mod outages;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::FutureExt;
pub(super) use ledger::Claim;
use listing_waits::ListingWaits;
use skerry_api::{convert::parse, internal::GetFleetCursorRequest};
use skerry_model::{ClusterName, cluster::Cluster, controls::Controls, feed::Cursor};
use skerry_placement::fleet::{ClusterSnapshot, Fleet, Inventory};
use skerry_runtime::{
    Component, Peers, ServiceError,
    board::InventoryReflector,
    follow::{self, Reflector},
};
use skerry_store::reservations::Versions;
use tokio::{
    task::unconstrained,
    time::{Instant, timeout},
};

use super::events::Events;

/// The longest that a flood of events holds up a batch.
const LONGEST_DRAIN: Duration = Duration::from_millis(50);

pub(super) struct FleetCache {
    pub fleet: Fleet,
    /// Of the reservations in `fleet`. A cluster with none has not had its ledger read.
    pub versions: Versions,
    pub controls: Controls,
    /// Why the region distances cannot be read, if they cannot.
    pub distances_error: Option<String>,
    /// What has happened since the loop last took these.
    pub events: Events,
    peers: Peers,
    started: Instant,
    has_read_ledgers: bool,
    clusters: Reflector<ClusterName, Cluster>,
    inventories: InventoryReflector,
    /// The inventories that arrived before their clusters did.
    early_inventories: BTreeMap<ClusterName, Inventory>,
    waits: ListingWaits,
}

impl FleetCache {
    pub fn new(peers: &Peers) -> Self {
        Self {
            fleet: Fleet::default(),
            versions: Versions::new(),
            controls: Controls::default(),
            distances_error: None,
            events: Events::default(),
            peers: peers.clone(),
            started: Instant::now(),
            has_read_ledgers: false,
            clusters: follow::clusters(peers),
            inventories: InventoryReflector::new(peers),
            early_inventories: BTreeMap::new(),
            waits: ListingWaits::default(),
        }
    }

    /// Until the first listing of clusters is complete, an empty fleet would only mean an unknown one.
    pub fn knows_clusters(&self) -> bool {
        self.clusters.cursor.is_some()
    }

    pub fn set_controls(&mut self, controls: Controls) {
        self.events.freeze_changed |= controls.frozen != self.controls.frozen;
        self.controls = controls;
    }

    /// Waits for one message from a cluster-watcher, and takes it in. Cancelling this loses nothing.
    pub async fn changed(&mut self) {
        let knew_clusters = self.knows_clusters();
        tokio::select! {
            changed = self.clusters.changed() => {
                for (name, before) in changed {
                    self.on_cluster_changed(name, before.as_ref(), knew_clusters);
                }
            }
            arrived = self.inventories.next_delta(), if knew_clusters => self.on_inventory(arrived),
        }
    }

    /// Takes in the messages that have already arrived. Every cluster is confirmed every few seconds, so at one message
    /// between batches a busy planner would fall behind, and take its fleet for unknown.
    pub fn drain_events(&mut self) {
        let until = Instant::now() + LONGEST_DRAIN;
        while Instant::now() < until && unconstrained(self.changed()).now_or_never().is_some() {}
    }

    /// `is_news` is false for the first listing.
    fn on_cluster_changed(&mut self, name: ClusterName, before: Option<&Cluster>, is_news: bool) {
        let after = self.clusters.items.get(&name).cloned();
        if is_news {
            self.events.on_cluster_changed(before, after.as_ref());
        }
        let Some(cluster) = after else {
            self.fleet.snapshots.remove(&name);
            self.versions.remove(&name);
            self.inventories.forget(&name);
            return;
        };
        if before.is_none_or(|before| !before.health.ready) {
            self.waits
                .expect_first_listing(name.clone(), Instant::now());
        }
        if let Some(site) = self.fleet.snapshots.get_mut(&name) {
            Arc::make_mut(site).cluster = cluster;
            return;
        }
        let mut site = ClusterSnapshot::new(cluster);
        *site.inventory_mut() = self.early_inventories.remove(&name).unwrap_or_default();
        self.fleet.snapshots.insert(name.clone(), site.into());
        self.update_known_topics(&name);
    }

    /// Waits for changes to clusters that have been acknowledged but have not arrived here.
    pub async fn catch_up(&mut self) {
        let caught_up = async {
            let mut watcher = self.peers.any(Component::ClusterWatcher).await?.fleet();
            let head = watcher.get_fleet_cursor(GetFleetCursorRequest {}).await?;
            let head: Cursor = parse("cursor", &head.into_inner().cursor)?;
            while self
                .clusters
                .cursor
                .is_none_or(|seen| seen.epoch != head.epoch || seen.revision < head.revision)
            {
                self.changed().await;
            }
            Ok::<_, ServiceError>(())
        };
        // With no cluster-watcher there can be no change, and planning goes on with the fleet as last seen.
        _ = timeout(Duration::from_secs(3), caught_up).await;
    }
}
