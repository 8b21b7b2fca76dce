//! Holds one cluster's inventory and reservations, and keeps a snapshot of its nodes in step with
//! both.
//!
//! The *inventory* is Skerry's cache of the cluster's objects. A *reservation* lists the replicas
//! that one application has been given in the cluster. Reserved pods that do not run yet are
//! *assumed* on the nodes, as in kube-scheduler, so that their room is not offered twice.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock, OnceLock},
};

use skerry_model::{
    AppId, ClusterName, LabelSet, ObjectKey,
    inventory::{InventoryKind, InventoryKinds, InventoryObject, LivePod},
    plan::{
        sharing::Access,
        workload::{Reservation, Workload},
    },
};

use crate::{
    cluster_view::{ClusterView, InventoryState},
    inventory::Inventory,
    node_snapshot::NodeSnapshot,
    preempt::kept_replicas,
    standby::{StandbyTable, is_protected},
};

/// All that estimates read of one cluster. Clones share the inventory until one changes it.
#[derive(Clone)]
pub struct ClusterState {
    name: ClusterName,
    inventory_state: InventoryState,
    inventory: Arc<Inventory>,
    reservations: BTreeMap<AppId, Reservation>,
    /// The nodes, with the reserved pods that do not exist yet assumed on them. It is built when it
    /// is first needed, and dropped when it is out of date.
    nodes: OnceLock<NodeSnapshot>,
    /// It is built when it is first needed, and dropped at every change.
    standby_table: OnceLock<Arc<StandbyTable>>,
    /// Every estimate asks this, so it is remembered until the reservations change.
    has_protected_workload: OnceLock<bool>,
}

impl ClusterState {
    /// A cluster of which nothing has been read yet.
    pub fn new(name: ClusterName) -> Self {
        Self {
            name,
            inventory_state: InventoryState::Synced(InventoryKinds::new()),
            inventory: Arc::default(),
            reservations: BTreeMap::new(),
            nodes: OnceLock::new(),
            standby_table: OnceLock::new(),
            has_protected_workload: OnceLock::new(),
        }
    }

    #[inline]
    pub fn inventory_state(&self) -> &InventoryState {
        &self.inventory_state
    }

    /// Estimates read some kinds only while they are synced, so a change drops the node snapshot.
    pub fn set_inventory_state(&mut self, state: InventoryState) {
        if self.inventory_state != state {
            self.inventory_state = state;
            self.drop_snapshots();
        }
    }

    #[inline]
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// Gives access to change the inventory. The node snapshot must then be built again.
    pub fn inventory_mut(&mut self) -> &mut Inventory {
        self.drop_snapshots();
        Arc::make_mut(&mut self.inventory)
    }

    /// Replaces all the objects of a kind. Returns whether that changed anything.
    pub fn replace_kind(&mut self, kind: InventoryKind, objects: Vec<InventoryObject>) -> bool {
        let has_changed = Arc::make_mut(&mut self.inventory).replace_kind(kind, objects);
        if has_changed {
            self.drop_snapshots();
        }
        has_changed
    }

    /// Adds or replaces the object with this identity, or removes it if given `None`. Returns
    /// whether that changed anything.
    ///
    /// Pods come and go all the time, and most have nothing to do with any reservation. For such a
    /// pod, the node snapshot is updated and not built again.
    pub fn set_object(
        &mut self,
        identity: (InventoryKind, &str, &str),
        object: Option<InventoryObject>,
    ) -> bool {
        let (kind, namespace, name) = identity;
        let before = self.inventory.get(kind, namespace, name).cloned();
        if before == object {
            return false;
        }
        let nodes = self.nodes.take();
        self.drop_snapshots();
        let inventory = Arc::make_mut(&mut self.inventory);
        match object {
            Some(object) => inventory.insert(object),
            None => inventory.remove(identity),
        }

        let (Some(mut nodes), InventoryKind::Pods) = (nodes, kind) else {
            return true;
        };
        let before = before.as_ref().and_then(InventoryObject::as_pod);
        let after = self.inventory.get(kind, namespace, name);
        let after = after.and_then(InventoryObject::as_pod);
        let mut pods = before.into_iter().chain(after);
        if !pods.any(|pod| self.is_reserved(pod)) && nodes.replace_unrelated_pod(before, after) {
            self.nodes = nodes.into();
        }
        true
    }

    /// Whether a pod belongs to a workload of some reservation.
    fn is_reserved(&self, pod: &LivePod) -> bool {
        let mut workloads = self.reservations.values().flatten();
        workloads.any(|workload| workload.owns(pod))
    }

    /// The room that each application has reserved in this cluster.
    #[inline]
    pub fn reservations(&self) -> &BTreeMap<AppId, Reservation> {
        &self.reservations
    }

    /// One workload of an application's reservation.
    pub(crate) fn reserved(&self, application: &AppId, key: &ObjectKey) -> Option<&Workload> {
        let reservation = self.reservations.get(application)?;
        reservation.iter().find(|workload| workload.key == *key)
    }

    /// Whether the replicas that a workload was given here may still need new pods. Those of a Job
    /// or a bare Pod do only for as long as they are reserved.
    pub(crate) fn needs_room(&self, application: &AppId, workload: &Workload) -> bool {
        workload.class.has_count() || self.reserved(application, &workload.key).is_some()
    }

    /// Whether some application in this cluster keeps room for failover.
    pub(crate) fn has_protected_workload(&self) -> bool {
        let find = || self.reservations.values().flatten().any(is_protected);
        *self.has_protected_workload.get_or_init(find)
    }

    /// Gives access to change the reservations. The node snapshot must then be built again.
    pub fn reservations_mut(&mut self) -> &mut BTreeMap<AppId, Reservation> {
        self.drop_snapshots();
        self.has_protected_workload = OnceLock::new();
        &mut self.reservations
    }

    /// Replaces one application's reservation, or removes it if given `None`.
    pub fn reserve(&mut self, application: &AppId, reservation: Option<Reservation>) {
        self.standby_table = OnceLock::new();
        self.has_protected_workload = OnceLock::new();
        let former = self.reservations.remove(application).unwrap_or_default();
        // Preempted pods are taken off the nodes, and put back, only as the snapshot is built.
        let mut workloads = former.iter().chain(reservation.iter().flatten());
        let concerns_a_preemption = workloads.any(|workload| workload.sharing.is_preempted);
        if let Some(mut nodes) = self.nodes.take()
            && !concerns_a_preemption
            && self.can_release_in_place(&nodes, &former)
        {
            for workload in &former {
                nodes.forget_pods(&workload.key);
            }
            if let Some(reservation) = &reservation {
                nodes.assume_reservation(self.view(), reservation, |workload| workload.replicas);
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

    /// The view has no labels. Reserved pods are assumed by the built-in profile, which reads none.
    pub(crate) fn view(&self) -> ClusterView<'_> {
        static NO_LABELS: LazyLock<LabelSet> = LazyLock::new(LabelSet::default);
        ClusterView {
            name: &self.name,
            labels: &NO_LABELS,
            inventory: &self.inventory,
            inventory_state: &self.inventory_state,
        }
    }

    /// The cluster's nodes, with every application's reserved pods assumed on them.
    pub(crate) fn nodes(&self) -> &NodeSnapshot {
        let build = || self.with_reservations(NodeSnapshot::new(self.view()), &Access::default());
        self.nodes.get_or_init(build)
    }

    /// The room that applications keep in this cluster for a failover.
    pub(crate) fn standby_table(&self) -> &StandbyTable {
        self.standby_table
            .get_or_init(|| Arc::new(StandbyTable::new(self)))
    }

    fn drop_snapshots(&mut self) {
        self.nodes = OnceLock::new();
        self.standby_table = OnceLock::new();
    }

    /// A copy in which to suppose other reservations. The node snapshot is built first, so that the
    /// next copy need not build it again.
    pub(crate) fn copy_with_nodes(&self) -> Self {
        self.nodes();
        self.clone()
    }

    /// Takes the preempted pods off these nodes, with those that `access` supposes gone, and then
    /// assumes every application's reserved pods on them.
    pub(crate) fn with_reservations(&self, nodes: NodeSnapshot, access: &Access) -> NodeSnapshot {
        let mut nodes = self.without_preempted(nodes, access);
        for (application, reservation) in &self.reservations {
            let kept = |workload: &Workload| kept_replicas(access, application, workload);
            nodes.assume_reservation(self.view(), reservation, kept);
        }
        nodes
    }

    /// Takes the preempted pods off these nodes, with those that `access` supposes gone.
    pub(crate) fn without_preempted(
        &self,
        mut nodes: NodeSnapshot,
        access: &Access,
    ) -> NodeSnapshot {
        for (application, reservation) in &self.reservations {
            for workload in reservation {
                let kept = kept_replicas(access, application, workload);
                if workload.sharing.is_preempted || kept < workload.replicas {
                    nodes.remove_surplus_pods(&self.inventory, workload, kept.into());
                }
            }
        }
        nodes
    }
}
