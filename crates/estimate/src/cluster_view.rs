//! Defines what an estimate reads of one cluster: its name and labels, its inventory, and how much of that
//! inventory is current.
//!
//! An estimate says how many replicas of a workload fit in the cluster, which is called its room.
//! The inventory is Skerry's cache of the cluster's nodes, pods and other objects. A fleet file
//! describes clusters for planning without a server.

use skerry_model::{ClusterName, LabelSet, inventory::InventoryKinds};

use crate::inventory::Inventory;

/// How far a cluster's inventory can be believed.
#[derive(Clone, Debug, PartialEq)]
pub enum InventoryState {
    /// The objects of these kinds are current. Those of any other kind may be stale or partial.
    Synced(InventoryKinds),
    /// The cluster comes from a fleet file that lists no nodes, so its room is not counted.
    Uncounted,
}

impl InventoryState {
    /// Whether the objects of all these kinds are current.
    #[inline]
    pub fn has_synced(&self, kinds: InventoryKinds) -> bool {
        match self {
            Self::Synced(synced) => synced.is_superset(kinds),
            Self::Uncounted => true,
        }
    }
}

/// One cluster, borrowed from whoever keeps its state.
#[derive(Clone, Copy)]
pub(crate) struct ClusterView<'a> {
    /// It selects a workload's overrides.
    pub name: &'a ClusterName,
    /// They stand in for the labels that a node lacks.
    pub labels: &'a LabelSet,
    pub inventory: &'a Inventory,
    pub inventory_state: &'a InventoryState,
}
