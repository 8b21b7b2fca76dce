//! One node and what is on it, real or promised.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use skerry_model::{
    ObjectKey,
    inventory::{LivePod, Node, Pod, Resources},
    quantity::Quantity,
};

use super::{
    nodes,
    requests::{self, COMMON, Load, Totals},
};

/// What every decision asks of a node is held inline, so that a cluster's hosts are read as one array.
#[derive(Clone, Default)]
pub(crate) struct NodeInfo {
    pub traits: Traits,
    /// In the order of `COMMON`.
    pub allocatable: [Quantity; 3],
    pub load: Totals,
    /// How many of its pods have terms about other pods, so that most nodes need not be searched for any.
    pub pods_with_affinity: i64,
    has_promises: bool,
    /// Copies share this until one of them changes.
    detail: Arc<Detail>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Traits {
    pub named: bool,
    pub schedulable: bool,
    pub tainted: bool,
    pub short_of_memory: bool,
    pub short_of_disk: bool,
}

#[derive(Clone, Default)]
struct Detail {
    node: Option<Arc<Node>>,
    /// What its pods request beyond `COMMON`.
    others: Resources,
    pods: Vec<Arc<LivePod>>,
    promised: Vec<(ObjectKey, Arc<Pod>, u64)>,
}

impl NodeInfo {
    pub fn bare(node: Node) -> Self {
        let mut host = Self::default();
        host.set_node(node.into());
        host
    }

    pub fn set_node(&mut self, node: Arc<Node>) {
        let reports = |condition| node.condition(condition) == Some("True");
        self.traits = Traits {
            named: !node.metadata.name.is_empty(),
            schedulable: nodes::is_schedulable(&node),
            tainted: !node.spec.taints.is_empty(),
            short_of_memory: reports("MemoryPressure"),
            short_of_disk: reports("DiskPressure"),
        };
        // Every real node states its pods; one written by hand may not.
        let unstated = |name| Quantity(if name == "pods" { i64::MAX } else { 0 });
        self.allocatable = COMMON.map(|name| {
            node.status
                .allocatable
                .get(name)
                .copied()
                .unwrap_or(unstated(name))
        });
        Arc::make_mut(&mut self.detail).node = Some(node);
    }

    pub fn node(&self) -> &Node {
        static UNHEARD_OF: LazyLock<Node> = LazyLock::new(Node::default);
        self.detail.node.as_deref().unwrap_or_else(|| &UNHEARD_OF)
    }

    pub fn name(&self) -> &str {
        &self.node().metadata.name
    }

    /// What is left of a resource that is not among `COMMON`.
    pub(super) fn spare(&self, name: &str) -> Quantity {
        let amounts = [
            self.node().status.allocatable.get(name),
            self.detail.others.get(name),
        ];
        let [all, used] = amounts.map(|amount| amount.map_or(0, |it| it.0));
        Quantity(all.saturating_sub(used))
    }

    /// Each pod, with how many of it there are.
    pub fn pods(&self) -> impl Iterator<Item = (&Pod, u64)> {
        let Detail { pods, promised, .. } = &*self.detail;
        pods.iter()
            .map(|pod| (&*pod.template, 1))
            .chain(promised.iter().map(|(_, pod, count)| (&**pod, *count)))
    }

    pub fn count(&self, matches: impl Fn(&Pod) -> bool) -> u64 {
        self.pods()
            .filter(|(pod, _)| matches(pod))
            .map(|(_, count)| count)
            .sum()
    }

    /// When the first of the pods that match was made. One that is only promised comes after any other.
    pub fn oldest(&self, matches: impl Fn(&Pod) -> bool) -> Option<Timestamp> {
        let live = self
            .detail
            .pods
            .iter()
            .filter(|pod| matches(&pod.template))
            .filter_map(|pod| pod.created);
        live.min()
            .or_else(|| (self.count(&matches) > 0).then_some(Timestamp::MAX))
    }

    /// `load` is that of the pod.
    pub fn add_pod(&mut self, pod: &Arc<LivePod>, load: &Load) {
        self.tally(&pod.template, load, 1).pods.push(pod.clone());
    }

    pub fn remove_pod(&mut self, pod: &Arc<LivePod>) {
        if let Some(position) = self
            .detail
            .pods
            .iter()
            .position(|held| Arc::ptr_eq(held, pod))
        {
            self.tally(&pod.template, &Load::of(&pod.template), -1)
                .pods
                .swap_remove(position);
        }
    }

    pub fn assume_pod(&mut self, workload: &ObjectKey, pod: &Arc<Pod>, load: &Load, count: u64) {
        self.has_promises = true;
        self.tally(pod, load, count as i64)
            .promised
            .push((workload.clone(), pod.clone(), count));
    }

    pub fn assumed_pods_of(&self, workload: &ObjectKey) -> u64 {
        let promised = if self.has_promises {
            &self.detail.promised[..]
        } else {
            &[]
        };
        promised
            .iter()
            .filter(|(key, ..)| key == workload)
            .map(|(.., count)| count)
            .sum()
    }

    pub fn forget_pods(&mut self, workload: &ObjectKey) {
        let promised = &mut Arc::make_mut(&mut self.detail).promised;
        for (_, pod, count) in Vec::from_iter(promised.extract_if(.., |(key, ..)| key == workload))
        {
            self.tally(&pod, &Load::of(&pod), -(count as i64));
        }
    }

    fn tally(&mut self, pod: &Pod, load: &Load, count: i64) -> &mut Detail {
        self.load.add(&load.totals, count);
        if pod.has_pod_affinity() {
            self.pods_with_affinity += count;
        }
        let detail = Arc::make_mut(&mut self.detail);
        requests::add(&mut detail.others, &load.others, count);
        detail
    }
}
