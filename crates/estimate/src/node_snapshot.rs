//! Holds a snapshot of one cluster's nodes. Pods can be assumed on the snapshot and forgotten again
//! without touching the inventory. The code that assumes them is in `assume.rs`.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use skerry_model::{ObjectKey, inventory::Pod, plan::workload::Workload};

use crate::{
    cache::EstimateCache,
    cluster_view::{ClusterView, InventoryState},
    inventory::Inventory,
    node_info::NodeInfo,
};

/// A cluster's nodes, with their real pods and the pods that are assumed on them. A clone shares
/// the nodes that it does not change.
#[derive(Clone)]
pub struct NodeSnapshot {
    /// In order of name.
    pub(crate) nodes: Vec<NodeInfo>,
    /// By workload, the assumed pods that no ResourceQuota has counted yet. They are recorded only
    /// in namespaces that have a quota.
    pub(crate) uncreated_pods: BTreeMap<ObjectKey, UncreatedPods>,
    /// The workloads whose reserved pods did not fit because of other reservations. A better
    /// packing may need the gaps that are left, so no room is offered until the member's scheduler
    /// has placed those pods.
    pub(crate) crowded_out: BTreeSet<ObjectKey>,
    /// Whether some pod on the nodes may have inter-pod affinity terms.
    pub(crate) has_pod_affinity: bool,
    /// Whether some reserved pod did not fit.
    pub(crate) overbooked: bool,
    /// The workloads that may have assumed pods.
    pub(crate) assumed_workloads: BTreeSet<ObjectKey>,
    /// This is emptied whenever the snapshot changes.
    pub(crate) estimate_cache: EstimateCache,
}

/// The pods of one workload that have room reserved and do not exist yet.
#[derive(Clone)]
pub(crate) struct UncreatedPods {
    pub pod: Arc<Pod>,
    pub count: u64,
}

/// A cluster, with the snapshot of its nodes on which a workload is to be estimated.
#[derive(Clone, Copy)]
pub struct ClusterNodes<'a> {
    pub cluster: ClusterView<'a>,
    pub snapshot: &'a NodeSnapshot,
}

/// A snapshot from which one workload's pods were taken off.
pub(crate) struct WithoutWorkload<'a> {
    /// It is only for counting on, because it no longer knows which workloads have assumed pods.
    pub snapshot: Cow<'a, NodeSnapshot>,
    /// By node, how many running pods were taken off.
    pub own_pods: Vec<u64>,
}

impl NodeSnapshot {
    /// The cluster's nodes with their real pods. If its room is not counted, one placeholder node
    /// stands for the cluster, so that predicates on the cluster's labels still apply.
    pub fn new(cluster: ClusterView<'_>) -> Self {
        let nodes: Vec<NodeInfo> = match cluster.inventory_state {
            InventoryState::Uncounted => vec![NodeInfo::placeholder()],
            InventoryState::Of(_) => cluster.inventory.nodes().cloned().collect(),
        };
        Self {
            has_pod_affinity: nodes.iter().any(|node| node.pods_with_affinity > 0),
            nodes,
            uncreated_pods: BTreeMap::new(),
            crowded_out: BTreeSet::new(),
            overbooked: false,
            assumed_workloads: BTreeSet::new(),
            estimate_cache: EstimateCache::default(),
        }
    }

    /// Whether some reserved pod did not fit. If so, room that one workload gives up may belong to
    /// another, and the snapshot must be rebuilt rather than updated.
    #[inline]
    pub fn is_overbooked(&self) -> bool {
        self.overbooked
    }

    /// Whether a workload may have assumed pods. If it has none, forgetting them changes nothing.
    #[inline]
    pub fn has_assumed_pods(&self, workload: &ObjectKey) -> bool {
        self.assumed_workloads.contains(workload)
    }

    /// Removes the assumed pods of a workload from every node.
    pub fn forget_pods(&mut self, workload: &ObjectKey) {
        self.estimate_cache = EstimateCache::default();
        self.assumed_workloads.remove(workload);
        for node in &mut self.nodes {
            if node.assumed_pods_of(workload) > 0 {
                node.forget_pods(workload);
            }
        }
        self.uncreated_pods.remove(workload);
        self.crowded_out.remove(workload);
    }

    pub(crate) fn has_tainted_node(&self) -> bool {
        self.nodes.iter().any(|node| node.flags.tainted)
    }

    /// Takes a workload's real and assumed pods off the nodes. The snapshot is cloned only if the
    /// workload has any.
    pub(crate) fn without(
        &self,
        inventory: &Inventory,
        workload: &Workload,
    ) -> WithoutWorkload<'_> {
        let mut snapshot = Cow::Borrowed(self);
        if self.has_assumed_pods(&workload.key) {
            let mut clone = Self {
                nodes: self.nodes.clone(),
                uncreated_pods: self.uncreated_pods.clone(),
                crowded_out: self.crowded_out.clone(),
                assumed_workloads: BTreeSet::new(),
                estimate_cache: EstimateCache::default(),
                ..*self
            };
            clone.forget_pods(&workload.key);
            snapshot = Cow::Owned(clone);
        }
        let mut own_pods = vec![0; self.nodes.len()];
        for pod in inventory.pods_of(workload) {
            let nodes = &snapshot.nodes;
            let Ok(index) = nodes.binary_search_by(|node| node.name().cmp(&pod.node)) else {
                continue;
            };
            snapshot.to_mut().nodes[index].remove_pod(pod);
            if pod.is_running() {
                own_pods[index] += 1;
            }
        }
        WithoutWorkload { snapshot, own_pods }
    }
}
