//! Holds the state of one cluster, and keeps a snapshot of its nodes in step with its inventory and
//! its reservations.
//!
//! The *inventory* is Skerry's cache of the cluster's objects. A *reservation* lists the replicas
//! that one application has been given in the cluster. Reserved pods that do not run yet are
//! *assumed* on the nodes, as in kube-scheduler, so that their room is not offered twice.

use std::{collections::BTreeMap, sync::OnceLock};

use skerry_estimate::{ClusterView, Inventory, InventoryState, NodeSnapshot};
use skerry_model::{
    AppId,
    inventory::{InventoryKind, InventoryKinds},
    plan::workload::{Reservation, Workload},
    spec::cluster::Cluster,
};

use super::FailoverState;

/// Everything that a decision knows about one cluster.
#[derive(Clone)]
pub struct ClusterSnapshot {
    pub cluster: Cluster,
    pub inventory_state: InventoryState,
    /// Set while the cluster is unreachable.
    pub failover_state: Option<FailoverState>,
    /// How many applications a fleet file counts in the cluster without listing their reservations.
    pub(super) unlisted_applications: u32,
    inventory: Inventory,
    reservations: BTreeMap<AppId, Reservation>,
    /// The nodes, with the reserved pods that do not exist yet assumed on them. It is built when it
    /// is first needed, and dropped when it is out of date.
    nodes: OnceLock<NodeSnapshot>,
}

impl ClusterSnapshot {
    /// A cluster of which nothing has been read yet.
    pub fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            inventory_state: InventoryState::Synced(InventoryKinds::new()),
            failover_state: None,
            unlisted_applications: 0,
            inventory: Inventory::default(),
            reservations: BTreeMap::new(),
            nodes: OnceLock::new(),
        }
    }

    /// Whether the inventory is current for all these kinds.
    pub fn has_synced(&self, kinds: InventoryKinds) -> bool {
        self.inventory_state.has_synced(kinds)
    }

    pub(crate) fn unsynced_kinds(&self) -> impl Iterator<Item = InventoryKind> {
        InventoryKind::all().filter(|kind| !self.has_synced((*kind).into()))
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// Gives access to change the inventory. The node snapshot must then be built again.
    pub fn inventory_mut(&mut self) -> &mut Inventory {
        self.nodes = OnceLock::new();
        &mut self.inventory
    }

    /// The room that each application has reserved in this cluster.
    pub fn reservations(&self) -> &BTreeMap<AppId, Reservation> {
        &self.reservations
    }

    /// Replaces the reservations of all applications.
    pub fn set_reservations(&mut self, reservations: BTreeMap<AppId, Reservation>) {
        self.reservations = reservations;
        self.nodes = OnceLock::new();
    }

    /// Replaces one application's reservation, or removes it if given `None`.
    pub fn reserve(&mut self, application: &AppId, reservation: Option<Reservation>) {
        let former = self.reservations.remove(application).unwrap_or_default();
        if let Some(mut nodes) = self.nodes.take()
            && self.can_release_in_place(&nodes, &former)
        {
            for workload in &former {
                nodes.forget_pods(&workload.key);
            }
            if let Some(reservation) = &reservation {
                nodes.assume_reservation(self.view(), reservation);
            }
            self.nodes = nodes.into();
        }
        if let Some(reservation) = reservation {
            self.reservations.insert(application.clone(), reservation);
        }
    }

    /// Whether a reservation's pods can be taken off the node snapshot without building it again.
    ///
    /// The pods cannot be taken off if other reserved pods are waiting for their room. Nor can they
    /// if another application, in conflict with this one, has a workload of the same key, because
    /// assumed pods are known only by that key.
    fn can_release_in_place(&self, nodes: &NodeSnapshot, released: &Reservation) -> bool {
        if released.is_empty() {
            return true;
        }
        let is_also_reserved_by_another = |workload: &Workload| {
            let mut others = self.reservations.values().flatten();
            others.any(|other| other.key == workload.key)
        };
        !nodes.is_overbooked() && !released.iter().any(is_also_reserved_by_another)
    }

    /// How many applications are in the cluster, apart from this one.
    pub(crate) fn other_applications(&self, application: &AppId) -> u32 {
        let mut listed = self.reservations.len();
        if self.reservations.contains_key(application) {
            listed -= 1;
        }
        self.unlisted_applications.saturating_add(listed as u32)
    }

    /// The parts of the cluster that an estimate reads.
    pub(crate) fn view(&self) -> ClusterView<'_> {
        ClusterView {
            cluster: &self.cluster,
            inventory: &self.inventory,
            inventory_state: &self.inventory_state,
        }
    }

    /// The cluster's nodes, with every application's reserved pods assumed on them.
    pub(crate) fn nodes(&self) -> &NodeSnapshot {
        self.nodes
            .get_or_init(|| self.with_reservations(NodeSnapshot::new(self.view())))
    }

    /// Assumes every application's reserved pods on these nodes.
    pub(crate) fn with_reservations(&self, mut nodes: NodeSnapshot) -> NodeSnapshot {
        for reservation in self.reservations.values() {
            nodes.assume_reservation(self.view(), reservation);
        }
        nodes
    }
}
