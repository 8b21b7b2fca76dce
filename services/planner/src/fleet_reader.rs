//! Lets a call look at the fleet: its clusters, and their inventory, which is the nodes, pods and
//! other objects that placement reads.
//!
//! API calls keep no cache of their own. Each read asks this process's scheduler for a copy of its
//! cache, and fails as unavailable if the scheduler does not answer in time.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use skerry_model::{
    ClusterName, Invalid,
    inventory::{InventoryKind, InventoryKinds},
    spec::cluster::Cluster,
    text,
};
use skerry_placement::fleet::{ClusterSnapshot, Fleet, InventoryState};
use skerry_runtime::ServiceError;
use skerry_store::Store;

use crate::{estimators::Estimators, scheduler::driver::SnapshotClient};

/// The timeout of a call that cannot do without the fleet. It is longer than the scheduler waits
/// for a cluster to be listed, so that one slow cluster does not fail the call.
pub(crate) const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(25);

/// The kinds of inventory that must have been listed in each cluster before the fleet is copied.
pub(crate) type InventoryNeeds = BTreeMap<ClusterName, InventoryKinds>;

/// Reads copies of the scheduler's cache of the fleet.
#[derive(Clone)]
pub(crate) struct FleetReader {
    pub snapshots: SnapshotClient,
    /// The copies have only a summary of each inventory. These have the rest.
    pub estimators: Estimators,
}

impl FleetReader {
    /// The fleet as it is cached now, without waiting for any cluster to be listed.
    pub async fn current(&self) -> Result<Fleet, ServiceError> {
        self.current_within(SNAPSHOT_TIMEOUT).await
    }

    /// The same as `current`, for a caller that cannot wait as long.
    pub async fn current_within(&self, timeout: Duration) -> Result<Fleet, ServiceError> {
        let nothing = InventoryKinds::default();
        self.snapshots.fleet(nothing, timeout).await
    }

    /// The fleet, once every cluster has said which kinds its API server serves.
    pub async fn with_discovery(&self) -> Result<Fleet, ServiceError> {
        let discovery = [InventoryKind::Discovery].into();
        self.snapshots.fleet(discovery, SNAPSHOT_TIMEOUT).await
    }

    /// The fleet, once the inventory in `needs` has been listed.
    pub async fn with_inventory(
        &self,
        needs: &InventoryNeeds,
        timeout: Duration,
    ) -> Result<Fleet, ServiceError> {
        self.snapshots.fleet_with(needs.clone(), timeout).await
    }

    /// The fleet, once every kind of inventory has been listed in every cluster.
    pub async fn with_all_inventory(&self) -> Result<Fleet, ServiceError> {
        let mut needs = InventoryNeeds::new();
        for name in self.current().await?.snapshots.into_keys() {
            needs.insert(name, InventoryKind::all().collect());
        }
        self.with_inventory(&needs, SNAPSHOT_TIMEOUT).await
    }

    /// Fills in a cluster's whole inventory and all its reservations, as a fleet file has them.
    pub async fn complete(
        &self,
        store: &Store,
        mut snapshot: ClusterSnapshot,
    ) -> Result<ClusterSnapshot, ServiceError> {
        let name = snapshot.cluster.name.clone();
        let mut ledgers = store.ledgers(std::slice::from_ref(&name)).await?;
        snapshot.set_reservations(ledgers.remove(&name).unwrap_or_default().reservations);

        let mut synced = InventoryKinds::new();
        if let Some(listing) = self.estimators.inventory(store, &name).await? {
            // The snapshot knows whether the cluster has answered recently.
            let listed = listing.header.synced_kinds.iter();
            synced.extend(listed.filter(|kind| snapshot.has_synced((*kind).into())));
            let objects = listing.changes.into_iter().filter_map(|(_, object)| object);
            *snapshot.state.inventory_mut() = objects.map(Arc::unwrap_or_clone).collect();
        }
        snapshot
            .state
            .set_inventory_state(InventoryState::Synced(synced));
        Ok(snapshot)
    }

    /// The cluster that a request's `cluster` field names. The error suggests a similar name.
    pub async fn cluster(&self, name: &ClusterName) -> Result<Cluster, ServiceError> {
        let fleet = self.current().await?;
        if let Some(snapshot) = fleet.snapshots.get(name) {
            return Ok(snapshot.cluster.clone());
        }
        let known_names = fleet.snapshots.keys().map(ClusterName::as_str);
        let hint = text::suggestion(name.as_str(), known_names);
        Err(Invalid::at("cluster", format!("there is no cluster {name}{hint}")).into())
    }
}
