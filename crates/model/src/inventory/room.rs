//! How much a cluster offers and how much of that is taken, in totals for people to read.

use std::{collections::HashMap, ops::AddAssign};

use internment::ArcIntern;
use serde::{Deserialize, Serialize};

use super::{InventoryKind, InventoryObject, PackedObject, requests::requests};
use crate::quantity::Quantity;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

impl Amounts {
    fn of(amount: impl Fn(&str) -> Option<Quantity>) -> Self {
        let [cpu, memory, pods] =
            ["cpu", "memory", "pods"].map(|name| amount(name).unwrap_or_default());
        Self {
            cpu_millis: cpu.0,
            memory_bytes: memory.whole_units(),
            pods: pods.whole_units(),
        }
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

/// What a node that takes pods offers, or what a pod on a node requests.
pub(super) fn amounts(fact: &InventoryObject) -> Option<Amounts> {
    match fact {
        InventoryObject::Node(node)
            if !node.spec.unschedulable
                && node.condition("Ready").is_none_or(|it| it == "True") =>
        {
            Some(Amounts::of(|name| {
                node.status.allocatable.get(name).copied()
            }))
        }
        InventoryObject::Pod(pod) if !pod.template.is_finished() => {
            let requested = requests(&pod.template);
            Some(Amounts::of(|name| requested.get(name).copied()))
        }
        _ => None,
    }
}

/// Adds up one cluster's facts, in any order.
#[derive(Default)]
pub struct RoomCount(HashMap<ArcIntern<String>, Room>);

impl RoomCount {
    pub fn add(&mut self, PackedObject { content, node, .. }: &PackedObject) {
        let Some(amounts) = content.amounts else {
            return;
        };
        let room = self.0.entry(node.clone()).or_default();
        match content.topic {
            InventoryKind::Nodes => (room.nodes, room.allocatable) = (1, amounts),
            _ => room.requested += amounts,
        }
    }

    pub fn total(self) -> Room {
        let mut total = Room::default();
        self.0
            .into_values()
            .filter(|node| node.nodes > 0)
            .for_each(|node| total += node);
        total
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_nodes_that_take_pods_count_with_the_pods_on_them() {
        let node = |name: &str, unschedulable: bool, ready: &str| {
            let (offer, conditions) = (
                json!({"cpu": 4, "memory": "1Gi", "pods": 10}),
                json!([{"type": "Ready", "status": ready}]),
            );
            let status = json!({"allocatable": offer, "conditions": conditions});
            json!({"kind": "Node", "metadata": {"name": name}, "spec": {"unschedulable": unschedulable}, "status": status})
        };
        let pod = |node: &str, phase: &str| {
            let containers =
                json!([{"resources": {"requests": {"cpu": "250m"}, "limits": {"memory": "1Mi"}}}]);
            json!({"kind": "Pod", "spec": {"nodeName": node, "containers": containers}, "status": {"phase": phase}})
        };
        let nodes = [
            node("a", false, "True"),
            node("b", true, "True"),
            node("c", false, "Unknown"),
        ];
        let pods = [
            pod("b", "Running"),
            pod("a", "Running"),
            pod("a", "Pending"),
            pod("", "Pending"),
            pod("a", "Succeeded"),
        ];

        let mut count = RoomCount::default();
        pods.into_iter()
            .chain(nodes)
            .for_each(|it| count.add(&InventoryObject::read(it).unwrap().unwrap().pack()));

        let allocatable = Amounts {
            cpu_millis: 4000,
            memory_bytes: 1 << 30,
            pods: 10,
        };
        let requested = Amounts {
            cpu_millis: 500,
            memory_bytes: 2 << 20,
            pods: 2,
        };
        assert_eq!(
            count.total(),
            Room {
                nodes: 1,
                allocatable,
                requested
            }
        );
    }
}
