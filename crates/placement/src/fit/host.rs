//! One node and what is on it, real or promised.

use std::sync::Arc;

use jiff::Timestamp;
use skerry_model::{
    ObjectKey,
    inventory::{LivePod, Node, Pod},
    quantity::Quantity,
};

use super::{
    nodes,
    requests::{COMMON, Load},
};

#[derive(Clone, Default)]
pub(crate) struct Host {
    pub node: Arc<Node>,
    pub traits: Traits,
    pub load: Load,
    /// How many of its pods have terms about other pods, so that most nodes need not be searched for any.
    pub opinionated: i64,
    pods: Vec<Arc<LivePod>>,
    promised: Vec<(ObjectKey, Arc<Pod>, u64)>,
}

/// What every decision asks of a node, kept at hand since it is asked of every node in the fleet.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traits {
    pub named: bool,
    pub schedulable: bool,
    pub tainted: bool,
    pub short_of_memory: bool,
    pub short_of_disk: bool,
    /// In the order of `COMMON`.
    pub allocatable: [Option<Quantity>; 3],
}

impl Host {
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
            allocatable: COMMON.map(|name| node.status.allocatable.get(name).copied()),
        };
        self.node = node;
    }

    pub fn name(&self) -> &str {
        &self.node.metadata.name
    }

    /// Each pod, with how many of it there are.
    pub fn residents(&self) -> impl Iterator<Item = (&Pod, u64)> {
        self.pods.iter().map(|pod| (&*pod.form, 1)).chain(self.promised.iter().map(|(_, pod, count)| (&**pod, *count)))
    }

    pub fn count(&self, matches: impl Fn(&Pod) -> bool) -> u64 {
        self.residents().filter(|(pod, _)| matches(pod)).map(|(_, count)| count).sum()
    }

    /// When the first of the pods that match was made. One that is only promised comes after any other.
    pub fn oldest(&self, matches: impl Fn(&Pod) -> bool) -> Option<Timestamp> {
        let live = self.pods.iter().filter(|pod| matches(&pod.form)).filter_map(|pod| pod.created);
        live.min().or_else(|| (self.count(&matches) > 0).then_some(Timestamp::MAX))
    }

    pub fn admit(&mut self, pod: &Arc<LivePod>) {
        self.tally(&pod.form, 1);
        self.pods.push(pod.clone());
    }

    pub fn dismiss(&mut self, pod: &Arc<LivePod>) {
        if let Some(position) = self.pods.iter().position(|held| Arc::ptr_eq(held, pod)) {
            self.pods.swap_remove(position);
            self.tally(&pod.form, -1);
        }
    }

    pub fn promise(&mut self, workload: &ObjectKey, pod: &Arc<Pod>, count: u64) {
        self.tally(pod, count as i64);
        self.promised.push((workload.clone(), pod.clone(), count));
    }

    pub fn promised_to(&self, workload: &ObjectKey) -> u64 {
        self.promised.iter().filter(|(key, ..)| key == workload).map(|(.., count)| count).sum()
    }

    pub fn retract(&mut self, workload: &ObjectKey) {
        for (_, pod, count) in Vec::from_iter(self.promised.extract_if(.., |(key, ..)| key == workload)) {
            self.tally(&pod, -(count as i64));
        }
    }

    fn tally(&mut self, pod: &Pod, count: i64) {
        self.load.add(&Load::of(pod), count);
        if pod.is_opinionated() {
            self.opinionated += count;
        }
    }
}
