//! A cluster's room, which here means the totals of what its nodes offer and of what its pods
//! request. The totals are for people to read: scheduling looks at each node instead.

use std::{collections::HashMap, ops::AddAssign};

use internment::ArcIntern;
use serde::{Deserialize, Serialize};

use super::{InventoryKind, InventoryObject, Node, PackedObject, requests::requests};
use crate::kubernetes::quantity::Quantity;

/// Amounts of the three resources that every node has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Amounts {
    pub cpu_millis: i64,
    pub memory_bytes: i64,
    pub pods: i64,
}

/// The totals over some nodes, usually all those of a cluster that can take pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    /// How many nodes are ready and not cordoned.
    pub nodes: u32,
    pub allocatable: Amounts,
    pub requested: Amounts,
}

impl Amounts {
    /// Takes the three amounts from a function that looks up a resource by its name.
    fn of(look_up: impl Fn(&str) -> Option<Quantity>) -> Self {
        let amount = |name| look_up(name).unwrap_or_default();
        Self {
            cpu_millis: amount("cpu").0,
            memory_bytes: amount("memory").whole_units(),
            pods: amount("pods").whole_units(),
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

/// What a node that takes pods offers, or what an unfinished pod requests. It is `None` for any
/// other object.
pub(super) fn amounts(object: &InventoryObject) -> Option<Amounts> {
    match object {
        InventoryObject::Node(node) if takes_pods(node) => Some(Amounts::of(|name| {
            node.status.allocatable.get(name).copied()
        })),
        InventoryObject::Pod(pod) if !pod.template.is_finished() => {
            let requested = requests(&pod.template);
            Some(Amounts::of(|name| requested.get(name).copied()))
        }
        _ => None,
    }
}

fn takes_pods(node: &Node) -> bool {
    let is_ready = node
        .condition("Ready")
        .is_none_or(|status| status == "True");
    is_ready && !node.spec.unschedulable
}

/// Adds up the room of one cluster from its nodes and pods, which may come in any order.
#[derive(Default)]
pub struct RoomCount {
    by_node: HashMap<ArcIntern<String>, Room>,
}

impl RoomCount {
    pub fn add(&mut self, object: &PackedObject) {
        let Some(amounts) = object.content.amounts else {
            return;
        };
        let room = self.by_node.entry(object.node.clone()).or_default();
        if object.content.kind == InventoryKind::Nodes {
            room.nodes = 1;
            room.allocatable = amounts;
        } else {
            room.requested += amounts;
        }
    }

    /// The totals over the nodes that take pods. Pods on any other node, or on none, do not count.
    pub fn total(self) -> Room {
        let mut total = Room::default();
        for room in self.by_node.into_values() {
            if room.nodes > 0 {
                total += room;
            }
        }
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
            json!({
                "kind": "Node",
                "metadata": {"name": name},
                "spec": {"unschedulable": unschedulable},
                "status": {
                    "allocatable": {"cpu": 4, "memory": "1Gi", "pods": 10},
                    "conditions": [{"type": "Ready", "status": ready}],
                },
            })
        };
        let pod = |node: &str, phase: &str| {
            let containers =
                json!([{"resources": {"requests": {"cpu": "250m"}, "limits": {"memory": "1Mi"}}}]);
            json!({
                "kind": "Pod",
                "spec": {"nodeName": node, "containers": containers},
                "status": {"phase": phase},
            })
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
        for object in pods.into_iter().chain(nodes) {
            count.add(&InventoryObject::read(object).unwrap().unwrap().pack());
        }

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
