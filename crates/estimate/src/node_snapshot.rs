//! Holds a snapshot of one cluster's nodes, on which replicas are counted without touching the
//! inventory, which is Skerry's cache of the cluster's objects.
//!
//! When a decision gives replicas to a cluster, their pods are *reserved* there. A reserved pod
//! that does not run yet is *assumed*: it is put on a node of the snapshot, as kube-scheduler
//! assumes a pod, so that its room is not offered twice. A reserved pod is *uncreated* if it does
//! not even exist as a pending Pod. The code that assumes pods is in `assume.rs`.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use skerry_model::{
    ObjectKey,
    inventory::{LivePod, Pod},
    plan::workload::Workload,
};

use crate::{
    cache::EstimateCache,
    cluster_view::{ClusterView, InventoryState},
    inventory::Inventory,
    node_info::NodeInfo,
    preempt::in_order_of_keeping,
    requests::PodRequests,
};

/// A cluster's nodes, with their real pods and the pods that are assumed on them. A clone shares
/// each node's list of pods with the original until that node changes.
#[derive(Clone)]
pub(crate) struct NodeSnapshot {
    /// In order of name.
    pub(crate) nodes: Vec<NodeInfo>,
    /// By workload, the reserved pods that have no Pod object, so that no ResourceQuota has counted
    /// them yet. They are recorded only in namespaces that have a quota.
    pub(crate) uncreated_pods: BTreeMap<ObjectKey, UncreatedPods>,
    /// The workloads whose reserved pods did not all fit, although more would fit if no other pods
    /// were assumed. The cluster's scheduler may pack the pods better and use the gaps that are
    /// left, so other workloads get no room for new pods while a workload is listed here.
    pub(crate) crowded_out: BTreeSet<ObjectKey>,
    /// Whether some pod on the nodes may have inter-pod affinity terms.
    pub(crate) has_pod_affinity: bool,
    /// Whether some reserved pod did not fit, for any reason. This is true whenever `crowded_out`
    /// has an entry, and also if a quota or the real pods are in the way. It is never reset.
    pub(crate) overbooked: bool,
    /// By workload, how many running pods were taken off the nodes as surplus.
    pub(crate) removed_pods: BTreeMap<ObjectKey, u64>,
    /// The workloads that may have assumed pods.
    pub(crate) assumed_workloads: BTreeSet<ObjectKey>,
    /// The latest estimates on this snapshot. The cache is emptied when pods are assumed or
    /// forgotten. A clone of the snapshot starts with an empty cache, and the original keeps its
    /// own.
    pub(crate) estimate_cache: EstimateCache,
}

/// The reserved pods of one workload that have no Pod object yet: their template and their number.
#[derive(Clone)]
pub(crate) struct UncreatedPods {
    pub pod: Arc<Pod>,
    pub count: u64,
}

/// A snapshot from which one workload's pods were taken off.
pub(crate) struct WithoutWorkload<'a> {
    /// The remaining nodes and pods. Use this only to count room, and do not assume pods on it,
    /// because its `assumed_workloads` may have been emptied.
    pub snapshot: Cow<'a, NodeSnapshot>,
    /// By node, how many running pods were taken off.
    pub own_pods: Vec<u64>,
}

impl NodeSnapshot {
    /// The cluster's nodes with their real pods. A cluster that is described in a file without
    /// nodes gets one nameless placeholder node, so that predicates on the cluster's labels still
    /// apply.
    pub fn new(cluster: ClusterView<'_>) -> Self {
        let nodes: Vec<NodeInfo> = match cluster.inventory_state {
            InventoryState::Uncounted => vec![NodeInfo::placeholder()],
            InventoryState::Synced(_) => cluster.inventory.nodes().cloned().collect(),
        };
        Self {
            has_pod_affinity: nodes.iter().any(|node| node.pods_with_affinity > 0),
            nodes,
            uncreated_pods: BTreeMap::new(),
            crowded_out: BTreeSet::new(),
            overbooked: false,
            removed_pods: BTreeMap::new(),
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

    /// How many of a workload's running pods are still on the nodes.
    pub fn count_running_pods(&self, inventory: &Inventory, workload: &Workload) -> u64 {
        let removed = self.removed_pods.get(&workload.key).copied().unwrap_or(0);
        let running = inventory.count_running_pods(workload);
        running.saturating_sub(removed)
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

    /// Takes a workload's running pods off the nodes, except for `keep` of them.
    pub fn remove_surplus_pods(&mut self, inventory: &Inventory, workload: &Workload, keep: u64) {
        self.estimate_cache = EstimateCache::default();
        let running = in_order_of_keeping(inventory, workload);
        for pod in running.into_iter().skip(keep as usize) {
            if let Some(index) = self.node_index(&pod.node)
                && self.nodes[index].remove_pod(pod)
            {
                *self.removed_pods.entry(workload.key.clone()).or_default() += 1;
            }
        }
    }

    /// Follows a change to a real pod that belongs to no reservation. Returns false if the change
    /// could move an assumed pod or make room for one, and the snapshot is then of no further use.
    pub fn replace_unrelated_pod(
        &mut self,
        before: Option<&Arc<LivePod>>,
        after: Option<&Arc<LivePod>>,
    ) -> bool {
        if self.overbooked || self.has_pod_affinity {
            return false;
        }
        if let Some(pod) = before
            && let Some(index) = self.node_index(&pod.node)
        {
            self.estimate_cache = EstimateCache::default();
            self.nodes[index].remove_pod(pod);
        }
        let Some(pod) = after else {
            return true;
        };
        let Some(index) = self.node_index(&pod.node) else {
            return true;
        };
        let template = &pod.template;
        let requests = PodRequests::of(template);
        let needs_only_common_resources = requests.others.is_empty()
            && !template.has_pod_affinity()
            && template.host_ports().next().is_none()
            && template.spec.volumes.is_empty();
        self.estimate_cache = EstimateCache::default();
        self.nodes[index].add_pod(pod, &requests);
        needs_only_common_resources && !self.nodes[index].is_overcommitted()
    }

    fn node_index(&self, name: &str) -> Option<usize> {
        self.nodes
            .binary_search_by(|node| node.name().cmp(name))
            .ok()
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
                removed_pods: self.removed_pods.clone(),
                assumed_workloads: BTreeSet::new(),
                estimate_cache: EstimateCache::default(),
                ..*self
            };
            clone.forget_pods(&workload.key);
            snapshot = Cow::Owned(clone);
        }
        let mut own_pods = vec![0; self.nodes.len()];
        for pod in inventory.pods_of(workload) {
            let Some(index) = snapshot.node_index(&pod.node) else {
                continue;
            };
            let was_on_node = snapshot.to_mut().nodes[index].remove_pod(pod);
            if was_on_node && pod.is_running() {
                own_pods[index] += 1;
            }
        }
        WithoutWorkload { snapshot, own_pods }
    }
}
