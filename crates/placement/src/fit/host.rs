//! One node and what is on it, real or promised.

use std::sync::Arc;

use skerry_model::{
    ObjectKey,
    inventory::{Node, Pod, Resources},
};

use super::requests::{self, add};

#[derive(Clone, Default)]
pub(crate) struct Host {
    pub node: Arc<Node>,
    pub used: Resources,
    /// CPU and memory as the priorities count them.
    pub scored: [i128; 2],
    /// How many of its pods have terms about other pods, so that most nodes need not be searched for any.
    pub opinionated: i64,
    pods: Vec<Arc<Pod>>,
    promised: Vec<(ObjectKey, Arc<Pod>, u64)>,
}

impl Host {
    pub fn bare(node: Node) -> Self {
        Self { node: node.into(), ..Self::default() }
    }

    pub fn name(&self) -> &str {
        &self.node.metadata.name
    }

    /// Each pod, with how many of it there are.
    pub fn residents(&self) -> impl Iterator<Item = (&Pod, u64)> {
        self.pods.iter().map(|pod| (&**pod, 1)).chain(self.promised.iter().map(|(_, pod, count)| (&**pod, *count)))
    }

    pub fn count(&self, matches: impl Fn(&Pod) -> bool) -> u64 {
        self.residents().filter(|(pod, _)| matches(pod)).map(|(_, count)| count).sum()
    }

    pub fn admit(&mut self, pod: &Arc<Pod>) {
        self.tally(pod, 1);
        self.pods.push(pod.clone());
    }

    pub fn dismiss(&mut self, pod: &Arc<Pod>) {
        if let Some(position) = self.pods.iter().position(|held| Arc::ptr_eq(held, pod)) {
            self.pods.swap_remove(position);
            self.tally(pod, -1);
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
        add(&mut self.used, &requests::requests(pod), count);
        for (total, amount) in self.scored.iter_mut().zip(requests::scored(pod)) {
            *total += amount * i128::from(count);
        }
        if pod.spec.affinity.as_ref().is_some_and(|affinity| affinity.pod_terms().next().is_some()) {
            self.opinionated += count;
        }
    }
}
