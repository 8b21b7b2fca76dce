//! How much a cluster offers and how much of that is taken, in totals for people to read.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::{Fact, PackedFact, Resources, Topic, requests::requests};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Amounts {
    pub cpu_millis: i64,
    pub memory_bytes: i64,
    pub pods: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    /// Those that are ready and not cordoned.
    pub nodes: u32,
    pub allocatable: Amounts,
    pub requested: Amounts,
}

impl From<&Resources> for Amounts {
    fn from(resources: &Resources) -> Self {
        let [cpu, memory, pods] =
            ["cpu", "memory", "pods"].map(|name| resources.get(name).copied().unwrap_or_default());
        Self { cpu_millis: cpu.0, memory_bytes: memory.whole_units(), pods: pods.whole_units() }
    }
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, other: Self) {
        self.cpu_millis = self.cpu_millis.saturating_add(other.cpu_millis);
        self.memory_bytes = self.memory_bytes.saturating_add(other.memory_bytes);
        self.pods = self.pods.saturating_add(other.pods);
    }
}

impl AddAssign for Room {
    fn add_assign(&mut self, other: Self) {
        self.nodes = self.nodes.saturating_add(other.nodes);
        self.allocatable += other.allocatable;
        self.requested += other.requested;
    }
}

impl Fact {
    /// What a node that takes pods offers, or what a pod that has a node requests.
    pub(super) fn amounts(&self) -> Amounts {
        match self {
            Self::Node(node) if !node.spec.unschedulable && node.condition("Ready").is_none_or(|it| it == "True") => {
                (&node.status.allocatable).into()
            }
            Self::Pod(pod) if !pod.spec.node_name.is_empty() && !pod.is_finished() => (&requests(pod)).into(),
            _ => Amounts::default(),
        }
    }
}

impl Room {
    pub fn count(&mut self, fact: &PackedFact) {
        if fact.topic != Topic::Nodes {
            self.requested += fact.amounts;
        } else if fact.amounts != Amounts::default() {
            *self += Self { nodes: 1, allocatable: fact.amounts, ..Self::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_nodes_that_take_pods_and_pods_that_have_a_node_count() {
        let node = |unschedulable: bool, ready: &str| {
            let (offer, conditions) =
                (json!({"cpu": 4, "memory": "1Gi", "pods": 10}), json!([{"type": "Ready", "status": ready}]));
            let status = json!({"allocatable": offer, "conditions": conditions});
            json!({"kind": "Node", "spec": {"unschedulable": unschedulable}, "status": status})
        };
        let pod = |node: &str, phase: &str| {
            let containers = json!([{"resources": {"requests": {"cpu": "250m"}, "limits": {"memory": "1Mi"}}}]);
            json!({"kind": "Pod", "spec": {"nodeName": node, "containers": containers}, "status": {"phase": phase}})
        };
        let nodes = [node(false, "True"), node(true, "True"), node(false, "Unknown")];
        let pods = [pod("a", "Running"), pod("a", "Pending"), pod("", "Pending"), pod("a", "Succeeded")];

        let mut room = Room::default();
        nodes.into_iter().chain(pods).for_each(|it| room.count(&Fact::read(it).unwrap().unwrap().pack()));

        let allocatable = Amounts { cpu_millis: 4000, memory_bytes: 1 << 30, pods: 10 };
        let requested = Amounts { cpu_millis: 500, memory_bytes: 2 << 20, pods: 2 };
        assert_eq!(room, Room { nodes: 1, allocatable, requested });
    }
}
