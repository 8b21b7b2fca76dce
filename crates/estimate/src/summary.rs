//! Says what the other services need to know of an inventory, which is the cluster-watcher's cache
//! of a cluster's nodes, pods and other objects. Its size does not depend on the healthy pods.

use skerry_model::inventory::{Amounts, InventoryObject, Room};

use crate::{inventory::Inventory, requests::COMMON_RESOURCES};

impl Inventory {
    /// Whether planners follow this object. They follow the API kinds that the cluster serves, the
    /// pods that found no node, and the cordoned nodes with their pods.
    pub fn is_in_summary(&self, object: &InventoryObject) -> bool {
        match object {
            InventoryObject::Served(_) => true,
            InventoryObject::Node(node) => node.spec.unschedulable,
            InventoryObject::Pod(pod) => {
                pod.unschedulable_since().is_some() || self.is_cordoned(&pod.node)
            }
            _ => false,
        }
    }

    /// The objects that planners follow.
    pub fn summary(&self) -> impl Iterator<Item = &InventoryObject> {
        self.objects().filter(|object| self.is_in_summary(object))
    }

    /// Adds up the nodes that are ready and not cordoned, and the pods on them.
    pub fn total_room(&self) -> Room {
        let mut total = Room::default();
        for info in self.nodes() {
            let node = info.node();
            let is_ready = node
                .condition("Ready")
                .is_none_or(|status| status == "True");
            if !is_ready || node.spec.unschedulable {
                continue;
            }
            let requested = |name: &str| {
                let index = COMMON_RESOURCES.iter().position(|common| *common == name)?;
                Some(info.requested.amounts[index])
            };
            total += Room {
                nodes: 1,
                allocatable: Amounts::of(|name| node.status.allocatable.get(name).copied()),
                requested: Amounts::of(requested),
            };
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, unschedulable: bool, ready: &str) -> Value {
        json!({
            "kind": "Node",
            "metadata": {"name": name},
            "spec": {"unschedulable": unschedulable},
            "status": {
                "allocatable": {"cpu": 4, "memory": "1Gi", "pods": 10},
                "conditions": [{"type": "Ready", "status": ready}],
            },
        })
    }

    fn pod(name: &str, node: &str, status: &Value) -> Value {
        let containers =
            json!([{"resources": {"requests": {"cpu": "250m"}, "limits": {"memory": "1Mi"}}}]);
        json!({
            "kind": "Pod",
            "metadata": {"name": name},
            "spec": {"nodeName": node, "containers": containers},
            "status": status,
        })
    }

    fn inventory() -> Inventory {
        let unschedulable = json!({"conditions": [{
            "type": "PodScheduled", "status": "False", "reason": "Unschedulable",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }]});
        let objects = [
            pod("draining", "b", &json!({"phase": "Running"})),
            pod("running", "a", &json!({"phase": "Running"})),
            pod("starting", "a", &json!({"phase": "Pending"})),
            pod("new", "", &json!({"phase": "Pending"})),
            pod("stuck", "", &unschedulable),
            pod("ended", "a", &json!({"phase": "Succeeded"})),
            node("a", false, "True"),
            node("b", true, "True"),
            node("c", false, "Unknown"),
        ];
        let read = |object| InventoryObject::read(object).unwrap().unwrap();
        objects.into_iter().map(read).collect()
    }

    #[test]
    fn only_nodes_that_take_pods_count_with_the_pods_on_them() {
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
        let expected = Room {
            nodes: 1,
            allocatable,
            requested,
        };
        assert_eq!(inventory().total_room(), expected);
    }

    #[test]
    fn planners_follow_only_drains_and_pods_that_found_no_node() {
        let inventory = inventory();
        let names: Vec<&str> = inventory
            .summary()
            .map(|object| object.identity().2)
            .collect();
        assert_eq!(names, ["b", "draining", "stuck"]);
    }
}
