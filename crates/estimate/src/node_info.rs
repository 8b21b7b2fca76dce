//! Holds one node with the pods that are on it, like kube-scheduler's `NodeInfo`. A pod is either
//! real, or assumed: it has room reserved on the node and does not exist yet.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use skerry_model::{
    ObjectKey,
    inventory::{LivePod, Node, Pod, Resources},
    kubernetes::quantity::Quantity,
};

use crate::requests::{self, COMMON_RESOURCES, CommonRequests, PodRequests};

/// One node and its pods. What every estimate reads is held inline, so that a cluster's nodes are
/// read as one array.
#[derive(Clone, Default)]
pub(crate) struct NodeInfo {
    pub flags: NodeFlags,
    /// In the order of [`COMMON_RESOURCES`].
    pub allocatable: [Quantity; 3],
    /// What its pods request in all.
    pub requested: CommonRequests,
    /// How many of its pods have inter-pod affinity terms. Most nodes have none, and are skipped
    /// when such terms are searched for.
    pub pods_with_affinity: i64,
    /// Whether a pod was ever assumed on it. If not, `details` need not be read to find any.
    may_have_assumed_pods: bool,
    /// Clones share this until one of them changes.
    details: Arc<NodeDetails>,
}

/// The answers to what predicates most often ask of a Node object.
#[derive(Clone, Copy, Default)]
pub(crate) struct NodeFlags {
    /// Whether there is a real Node object. It is false if only the node's pods have been seen, and
    /// for the node that [`NodeInfo::placeholder`] makes.
    pub exists: bool,
    pub schedulable: bool,
    pub tainted: bool,
    pub memory_pressure: bool,
    pub disk_pressure: bool,
}

/// The parts of a [`NodeInfo`] that are large and seldom read.
#[derive(Clone, Default)]
struct NodeDetails {
    node: Option<Arc<Node>>,
    /// What its pods request beyond [`COMMON_RESOURCES`].
    other_requests: Resources,
    pods: Vec<Arc<LivePod>>,
    assumed: Vec<AssumedPods>,
}

/// Some identical pods of one workload that are assumed on a node.
#[derive(Clone)]
struct AssumedPods {
    workload: ObjectKey,
    pod: Arc<Pod>,
    count: u64,
}

impl NodeInfo {
    /// The nameless node that stands for a whole cluster that is described in a file without nodes.
    /// Such a cluster is taken to have room for any number of pods.
    pub fn placeholder() -> Self {
        let mut info = Self::default();
        info.set_node(Arc::default());
        info
    }

    pub fn set_node(&mut self, node: Arc<Node>) {
        let has_condition = |condition| node.condition(condition) == Some("True");
        self.flags = NodeFlags {
            exists: !node.metadata.name.is_empty(),
            schedulable: is_schedulable(&node),
            tainted: !node.spec.taints.is_empty(),
            memory_pressure: has_condition("MemoryPressure"),
            disk_pressure: has_condition("DiskPressure"),
        };
        self.allocatable = COMMON_RESOURCES.map(|name| match node.status.allocatable.get(name) {
            Some(amount) => *amount,
            // Every real node states how many pods it takes, but one written by hand may not.
            None if name == "pods" => Quantity(i64::MAX),
            None => Quantity(0),
        });
        Arc::make_mut(&mut self.details).node = Some(node);
    }

    /// The Node object, or an empty one if only the node's pods have been seen.
    pub fn node(&self) -> &Node {
        static EMPTY: LazyLock<Node> = LazyLock::new(Node::default);
        self.details.node.as_deref().unwrap_or_else(|| &EMPTY)
    }

    pub fn name(&self) -> &str {
        &self.node().metadata.name
    }

    /// The topology domain that the node is in: the value of its label `topology_key`.
    pub fn domain(&self, topology_key: &str) -> Option<&str> {
        self.node().metadata.labels.get(topology_key)
    }

    /// How much is left of the resource at this position in [`COMMON_RESOURCES`].
    pub fn free_common(&self, index: usize) -> Quantity {
        let requested = self.requested.amounts[index];
        Quantity(self.allocatable[index].0.saturating_sub(requested.0))
    }

    /// Whether its pods request more of one of [`COMMON_RESOURCES`] than it has.
    pub fn is_overcommitted(&self) -> bool {
        (0..COMMON_RESOURCES.len()).any(|index| self.free_common(index).0 < 0)
    }

    /// How much is left of a resource that is not among [`COMMON_RESOURCES`].
    pub fn free_other(&self, name: &str) -> Quantity {
        let amount = |found: Option<&Quantity>| found.map_or(0, |quantity| quantity.0);
        let allocatable = amount(self.node().status.allocatable.get(name));
        let requested = amount(self.details.other_requests.get(name));
        Quantity(allocatable.saturating_sub(requested))
    }

    /// Each real or assumed pod, with how many of it there are.
    pub fn pods(&self) -> impl Iterator<Item = (&Pod, u64)> {
        let NodeDetails { pods, assumed, .. } = &*self.details;
        let real = pods.iter().map(|pod| (&*pod.template, 1));
        real.chain(assumed.iter().map(|pods| (&*pods.pod, pods.count)))
    }

    /// How many real or assumed pods match.
    pub fn count_pods(&self, matches: impl Fn(&Pod) -> bool) -> u64 {
        self.pods()
            .filter(|(pod, _)| matches(pod))
            .map(|(_, count)| count)
            .sum()
    }

    /// When the oldest matching pod was created. An assumed pod is newer than any real one.
    pub fn oldest_pod_time(&self, matches: impl Fn(&Pod) -> bool) -> Option<Timestamp> {
        let real = self.details.pods.iter();
        let oldest = real
            .filter(|pod| matches(&pod.template))
            .filter_map(|pod| pod.created)
            .min();
        if oldest.is_none() && self.count_pods(&matches) > 0 {
            return Some(Timestamp::MAX);
        }
        oldest
    }

    /// Adds a real pod. `requests` must be those of that pod.
    pub fn add_pod(&mut self, pod: &Arc<LivePod>, requests: &PodRequests) {
        let details = self.update_totals(&pod.template, requests, 1);
        details.pods.push(pod.clone());
    }

    /// Returns whether the pod was on the node.
    pub fn remove_pod(&mut self, pod: &Arc<LivePod>) -> bool {
        let mut pods = self.details.pods.iter();
        let Some(position) = pods.position(|other| Arc::ptr_eq(other, pod)) else {
            return false;
        };
        let details = self.update_totals(&pod.template, &PodRequests::of(&pod.template), -1);
        details.pods.swap_remove(position);
        true
    }

    /// Assumes `count` pods of a workload. `requests` must be those of one such pod.
    pub fn assume_pods(
        &mut self,
        workload: &ObjectKey,
        pod: &Arc<Pod>,
        requests: &PodRequests,
        count: u64,
    ) {
        self.may_have_assumed_pods = true;
        let details = self.update_totals(pod, requests, count as i64);
        details.assumed.push(AssumedPods {
            workload: workload.clone(),
            pod: pod.clone(),
            count,
        });
    }

    /// How many pods of a workload are assumed on this node.
    pub fn assumed_pods_of(&self, workload: &ObjectKey) -> u64 {
        if !self.may_have_assumed_pods {
            return 0;
        }
        let assumed = self.details.assumed.iter();
        assumed
            .filter(|pods| pods.workload == *workload)
            .map(|pods| pods.count)
            .sum()
    }

    /// Removes the assumed pods of a workload.
    pub fn forget_pods(&mut self, workload: &ObjectKey) {
        let forgotten: Vec<AssumedPods> = Arc::make_mut(&mut self.details)
            .assumed
            .extract_if(.., |pods| pods.workload == *workload)
            .collect();
        for AssumedPods { pod, count, .. } in forgotten {
            self.update_totals(&pod, &PodRequests::of(&pod), -(count as i64));
        }
    }

    /// Adds `count` pods to the node's totals, or subtracts them if it is negative. Returns the
    /// details, in which the caller must record the same change.
    fn update_totals(&mut self, pod: &Pod, requests: &PodRequests, count: i64) -> &mut NodeDetails {
        self.requested.add(&requests.common, count);
        if pod.has_pod_affinity() {
            self.pods_with_affinity += count;
        }
        let details = Arc::make_mut(&mut self.details);
        requests::add(&mut details.other_requests, &requests.others, count);
        details
    }
}

/// Whether a node is neither cordoned nor unhealthy. A condition that it does not report passes.
fn is_schedulable(node: &Node) -> bool {
    let is_unset_or = |condition, healthy| {
        node.condition(condition)
            .is_none_or(|status| status == healthy)
    };
    !node.spec.unschedulable
        && is_unset_or("Ready", "True")
        && is_unset_or("OutOfDisk", "False")
        && is_unset_or("NetworkUnavailable", "False")
}
