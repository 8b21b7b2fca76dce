//! A cluster's nodes, on which replicas can be laid without touching the inventory. A copy shares unchanged nodes.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use skerry_model::{
    ObjectKey,
    inventory::{Node, Pod},
    profile::Profile,
    workload::{Reservation, Workload},
};

use super::{FitContext, NodeInfo, WorkloadInfo};
use crate::{
    divide::webster::{self, Bucket},
    fleet::{ClusterSnapshot, Inventory, InventoryState},
    score::EstimateCache,
};

#[derive(Clone)]
pub(crate) struct NodeSnapshot {
    pub nodes: Vec<NodeInfo>,
    /// Promised pods that no quota has counted yet. Kept only where there is a quota.
    pub(super) unborn: BTreeMap<ObjectKey, (Arc<Pod>, u64)>,
    /// Workloads whose promised pods were crowded out by other promises. The gaps that are left may be what a better
    /// packing needs, so nothing is offered until the member's scheduler has done the packing.
    pub(super) crowded_out: BTreeSet<ObjectKey>,
    /// Some pod on it may have terms about other pods.
    pub has_pod_affinity: bool,
    /// Some promised pod did not fit, so room that is given up may be another's.
    pub overbooked: bool,
    /// The workloads that may have something to retract.
    promised: BTreeSet<ObjectKey>,
    /// Holds until the floor changes.
    pub estimate_cache: EstimateCache,
}

impl NodeSnapshot {
    /// Where room is not counted, one nameless node stands for the cluster, so that rules on labels still act.
    pub fn of(site: &ClusterSnapshot) -> Self {
        let hosts: Vec<NodeInfo> = match site.inventory_state {
            InventoryState::Uncounted => vec![NodeInfo::bare(Node::default())],
            InventoryState::Of(_) => site.inventory().hosts().cloned().collect(),
        };
        let (unborn, crowded_out, overbooked, promised, memo) = Default::default();
        Self {
            has_pod_affinity: hosts.iter().any(|host| host.pods_with_affinity > 0),
            nodes: hosts,
            unborn,
            overbooked,
            crowded_out,
            promised,
            estimate_cache: memo,
        }
    }

    pub fn assume_reservation(&mut self, site: &ClusterSnapshot, reservation: &Reservation) {
        let brought = Inventory::default();
        for workload in super::largest_first(reservation) {
            let subject = WorkloadInfo::new(workload, reservation, &brought, Profile::built_in());
            self.assume_reserved_pods(&FitContext::new(site, &subject), workload.replicas.into());
        }
    }

    /// Lays replicas that have been promised already.
    pub fn assume_reserved_pods(&mut self, trial: &FitContext<'_>, count: u64) {
        let laid = self.assume_pods(trial, count);
        self.overbooked |= laid < count;
        if laid < count
            && laid
                < trial
                    .fit(self)
                    .1
                    .elastic_room
                    .min(trial.fit(&Self::of(trial.cluster)).1.room)
        {
            self.crowded_out
                .insert(trial.workload_info.workload.key.clone());
        }
    }

    /// Lays as many of the replicas that are missing from `count` as fit, and returns how many there then are.
    pub fn assume_pods(&mut self, trial: &FitContext<'_>, count: u64) -> u64 {
        let (workload, inventory) = (trial.workload_info.workload, trial.cluster.inventory());
        let running = inventory
            .pods_of(workload)
            .filter(|pod| pod.is_running())
            .count() as u64;
        if running >= count {
            return count;
        }
        let is_new = self.promised.insert(workload.key.clone());
        (self.estimate_cache, self.has_pod_affinity) =
            (EstimateCache::default(), trial.involves_pod_affinity(self));
        // Asking the hosts reads every promise in the cluster.
        let promised = if is_new {
            0
        } else {
            self.nodes
                .iter()
                .map(|host| host.assumed_pods_of(&workload.key))
                .sum()
        };
        let present = running + promised;
        let fit = trial.count(self, &[]);
        // A scheduler spreads pods, and so does this: in proportion to the slots.
        let seats = fit.slots.iter().map(|&high| Bucket {
            weight: high as u32,
            low: 0,
            high,
        });
        let laid = webster::divide(
            count.min(fit.elastic_room).saturating_sub(present),
            &Vec::from_iter(seats),
        );
        for (host, count) in self
            .nodes
            .iter_mut()
            .zip(&laid)
            .filter(|(_, count)| **count > 0)
        {
            host.assume_pod(&workload.key, &trial.pod, &trial.load, *count);
        }
        if trial.quotas().next().is_some() {
            let unborn = count
                .min(fit.elastic_room)
                .saturating_sub(inventory.pods_of(workload).count() as u64);
            self.unborn
                .insert(workload.key.clone(), (trial.pod.clone(), unborn));
        }
        count.min(present + laid.iter().sum::<u64>())
    }

    pub fn has_assumed_pods(&self, workload: &ObjectKey) -> bool {
        self.promised.contains(workload)
    }

    pub fn forget_pods(&mut self, workload: &ObjectKey) {
        self.estimate_cache = EstimateCache::default();
        self.promised.remove(workload);
        let hosts = self
            .nodes
            .iter_mut()
            .filter(|host| host.assumed_pods_of(workload) > 0);
        hosts.for_each(|host| host.forget_pods(workload));
        self.unborn.remove(workload);
        self.crowded_out.remove(workload);
    }

    /// This floor with none of a workload's pods, and how many of them run on each node. It is only for counting on,
    /// since it does not know what else could be retracted.
    pub fn without(
        &self,
        site: &ClusterSnapshot,
        workload: &Workload,
    ) -> (Cow<'_, Self>, Vec<u64>) {
        let (mut floor, mut own) = (Cow::Borrowed(self), vec![0; self.nodes.len()]);
        if self.has_assumed_pods(&workload.key) {
            let (hosts, unborn, crowded_out) = (
                self.nodes.clone(),
                self.unborn.clone(),
                self.crowded_out.clone(),
            );
            let (promised, memo) = Default::default();
            floor = Cow::Owned(Self {
                nodes: hosts,
                unborn,
                crowded_out,
                promised,
                estimate_cache: memo,
                ..*self
            });
            floor.to_mut().forget_pods(&workload.key);
        }
        for pod in site.inventory().pods_of(workload) {
            if let Ok(i) = floor
                .nodes
                .binary_search_by(|host| host.name().cmp(&pod.node))
            {
                floor.to_mut().nodes[i].remove_pod(pod);
                own[i] += u64::from(pod.is_running());
            }
        }
        (floor, own)
    }
}
