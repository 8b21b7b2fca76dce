//! The fleet as a decision sees it: each cluster, what is in it, and what it has been promised to.

pub mod file;
mod inventory;
mod vigil;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

pub use inventory::Inventory;
use skerry_model::{
    AppId, ClusterName, ObjectRef,
    assignment::Assignments,
    cluster::Cluster,
    decision::Target,
    distances::Distances,
    inventory::{InventoryKind, InventoryKinds},
    kind_rule::WorkloadPaths,
    workload::{Reservation, Workload},
};

pub use vigil::{FailoverHold, FailoverState};

use crate::fit::NodeSnapshot;

#[derive(Clone, Default)]
pub struct Fleet {
    pub snapshots: BTreeMap<ClusterName, Arc<ClusterSnapshot>>,
    pub distances: Distances,
}

impl Fleet {
    /// Makes a decision's room the application's, and returns what changed. With no `workloads`, its pods are those
    /// already reserved. `None` is no reservation.
    pub fn claim(
        &mut self,
        id: &AppId,
        [before, target]: [&Target; 2],
        workloads: Option<&[Workload]>,
        assignments: &Assignments,
    ) -> Vec<(ClusterName, Option<Reservation>)> {
        let (left, mut claims) = (before.clusters.iter(), Vec::new());
        for name in BTreeSet::from_iter(left.chain(&target.clusters)) {
            let Some(site) = self.snapshots.get_mut(name) else {
                claims.extend((!target.clusters.contains(name)).then(|| (name.clone(), None)));
                continue;
            };
            let (held, there) = (site.reservations.get(id), assignments.clusters.get(name));
            let workloads = workloads.or(held.map(Vec::as_slice)).unwrap_or_default();
            let wanted = reservation(target, workloads, name, |it| {
                there.is_some_and(|there| there.started.contains(&it.key))
            });
            if wanted.as_ref() != held {
                Arc::make_mut(site).reserve(id, wanted.clone());
                claims.push((name.clone(), wanted));
            }
        }
        claims
    }

    /// How many replicas all applications together have been promised.
    pub fn replicas(&self) -> u64 {
        self.snapshots
            .values()
            .flat_map(|site| site.reservations.values())
            .flatten()
            .map(|it| u64::from(it.replicas))
            .sum()
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        self.snapshots.values().map(|site| &site.cluster)
    }

    /// Whether an object's kind is namespaced in every cluster that serves it. `None` if none does.
    pub fn is_namespaced(&self, object: &ObjectRef) -> Option<bool> {
        let kind = object.api_kind();
        self.snapshots
            .values()
            .filter_map(|site| Some(site.inventory.served(&kind)?.namespaced))
            .min()
    }

    /// What the clusters that serve an object's kind say of its count. `None` if none serves it.
    pub fn shape(&self, object: &ObjectRef) -> Option<Result<Option<WorkloadPaths>, String>> {
        let kind = object.api_kind();
        let mut shapes = self
            .snapshots
            .iter()
            .filter_map(|(name, site)| Some((name, &site.inventory.served(&kind)?.workload_paths)));
        let (first, shape) = shapes.next()?;
        Some(match shapes.find(|(_, other)| *other != shape) {
            Some((other, _)) => Err(format!(
                "its CRD scales differently in {first} and {other}; state replicasPath in a KindRule"
            )),
            None => Ok(shape.clone()),
        })
    }
}

/// How far a cluster's inventory can be believed.
#[derive(Clone, Debug, PartialEq)]
pub enum InventoryState {
    /// These topics are current. Of any other, what is held may be stale or partial.
    Of(InventoryKinds),
    /// A fleet file that lists no nodes, so that room is not counted.
    Uncounted,
}

#[derive(Clone)]
pub struct ClusterSnapshot {
    pub cluster: Cluster,
    pub inventory_state: InventoryState,
    /// Set while it is unreachable.
    pub failover_state: Option<FailoverState>,
    /// Applications that a fleet file counts and does not name.
    unnamed: u32,
    inventory: Inventory,
    reservations: BTreeMap<AppId, Reservation>,
    /// The nodes, with the promised pods that do not exist yet laid onto them.
    floor: OnceLock<NodeSnapshot>,
}

impl ClusterSnapshot {
    pub fn new(cluster: Cluster) -> Self {
        let (unnamed, inventory, reservations, floor) = Default::default();
        Self {
            cluster,
            failover_state: None,
            inventory_state: InventoryState::Of(InventoryKinds::new()),
            unnamed,
            inventory,
            reservations,
            floor,
        }
    }

    pub fn has_synced(&self, topics: InventoryKinds) -> bool {
        !matches!(&self.inventory_state, InventoryState::Of(known) if !known.is_superset(topics))
    }

    pub(crate) fn unread(&self) -> impl Iterator<Item = InventoryKind> {
        InventoryKind::all().filter(|topic| !self.has_synced((*topic).into()))
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    pub fn inventory_mut(&mut self) -> &mut Inventory {
        self.floor.take();
        &mut self.inventory
    }

    pub fn reservations(&self) -> &BTreeMap<AppId, Reservation> {
        &self.reservations
    }

    pub fn set_reservations(&mut self, reservations: BTreeMap<AppId, Reservation>) {
        (self.reservations, self.floor) = (reservations, OnceLock::new());
    }

    pub fn reserve(&mut self, application: &AppId, reservation: Option<Reservation>) {
        let former = self.reservations.remove(application).unwrap_or_default();
        // Promises are known by their workloads, which two applications in conflict can have in common.
        let is_shared = |it: &Workload| {
            self.reservations
                .values()
                .flatten()
                .any(|other| other.key == it.key)
        };
        let is_mendable = |floor: &NodeSnapshot| {
            former.is_empty() || !floor.overbooked && !former.iter().any(is_shared)
        };
        if let Some(mut floor) = self.floor.take().filter(is_mendable) {
            former
                .iter()
                .for_each(|workload| floor.forget_pods(&workload.key));
            reservation
                .iter()
                .for_each(|reservation| floor.assume_reservation(self, reservation));
            self.floor = floor.into();
        }
        self.reservations
            .extend(reservation.map(|reservation| (application.clone(), reservation)));
    }

    pub(crate) fn other_applications(&self, application: &AppId) -> u32 {
        let named =
            self.reservations.len() - usize::from(self.reservations.contains_key(application));
        self.unnamed.saturating_add(named as u32)
    }

    pub(crate) fn floor(&self) -> &NodeSnapshot {
        self.floor.get_or_init(|| {
            let mut floor = NodeSnapshot::of(self);
            self.reservations
                .values()
                .for_each(|reservation| floor.assume_reservation(self, reservation));
            floor
        })
    }
}

/// What a target takes in one cluster. `has_started` tells of a Job or a Pod that needs no more room than it has.
pub fn reservation(
    target: &Target,
    workloads: &[Workload],
    cluster: &ClusterName,
    has_started: impl Fn(&Workload) -> bool,
) -> Option<Reservation> {
    let share = |workload: &Workload| {
        let replicas = target.workloads.get(&workload.key)?.replicas_in(cluster);
        (replicas > 0 && holds_room(workload) && !has_started(workload))
            .then(|| workload.part_in(cluster, replicas))
    };
    let mut reservation = target
        .clusters
        .contains(cluster)
        .then(|| Vec::from_iter(workloads.iter().filter_map(share)))?;
    reservation.shrink_to_fit();
    Some(reservation)
}

/// A CronJob has no pods most of the time.
pub(crate) fn holds_room(workload: &Workload) -> bool {
    !workload.key.is("batch", "CronJob")
}
