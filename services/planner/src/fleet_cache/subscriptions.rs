//! Which kinds of inventory the planner asks the cluster-watchers to gather in each cluster.
//!
//! Inventory is the objects, such as nodes and pods, that placement reads from a cluster. Some
//! kinds are always gathered, and the rest only on request.

use std::collections::BTreeMap;

use skerry_model::{
    ClusterName,
    inventory::{InventoryKind, InventoryKinds},
};

/// The kinds that are requested in each cluster, beside those that are gathered everywhere.
#[derive(Default)]
pub(crate) struct Subscriptions {
    extra_kinds: BTreeMap<ClusterName, InventoryKinds>,
    /// The cluster-watchers have not been told of the latest change.
    is_unsent: bool,
}

impl Subscriptions {
    /// All the kinds that the cluster's inventory should have.
    pub fn requested(&self, cluster: &ClusterName) -> InventoryKinds {
        let extra = self.extra_kinds.get(cluster).copied().unwrap_or_default();
        extra | always_gathered()
    }

    /// Requests these kinds too. Returns whether any of them is new.
    pub(super) fn add(&mut self, cluster: &ClusterName, kinds: InventoryKinds) -> bool {
        if self.requested(cluster).is_superset(kinds) {
            return false;
        }
        *self.extra_kinds.entry(cluster.clone()).or_default() |= kinds - always_gathered();
        self.is_unsent = true;
        true
    }

    pub(super) fn remove(&mut self, cluster: &ClusterName) {
        self.is_unsent |= self.extra_kinds.remove(cluster).is_some();
    }

    /// Requests these kinds, and no others.
    pub fn replace(&mut self, mut requests: BTreeMap<ClusterName, InventoryKinds>) {
        requests.retain(|_, kinds| {
            *kinds -= always_gathered();
            !kinds.is_empty()
        });
        self.is_unsent |= self.extra_kinds != requests;
        self.extra_kinds = requests;
    }

    /// All the requests, if they have changed since this was last called.
    pub fn take_if_changed(&mut self) -> Option<BTreeMap<ClusterName, InventoryKinds>> {
        if !self.is_unsent {
            return None;
        }
        self.is_unsent = false;
        Some(self.extra_kinds.clone())
    }
}

fn always_gathered() -> InventoryKinds {
    InventoryKinds::from(InventoryKind::ALWAYS)
}
