//! The nodes and pods that a simulated member has from the start. They are made as they are listed, and never change.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug)]
pub struct Fixtures {
    pub nodes: usize,
    pub pods: usize,
    /// Added to each pod, in fields that scheduling does not read.
    pub pod_bytes: usize,
}

impl Default for Fixtures {
    fn default() -> Self {
        Self { nodes: 2, pods: 0, pod_bytes: 0 }
    }
}

impl Fixtures {
    /// `None` past the last, and for a kind that has no fixtures.
    pub(super) fn get(&self, plural: &str, i: usize) -> Option<Value> {
        match plural {
            "nodes" if i < self.nodes => {
                Some(crate::node(&format!("node-{i}"), &(32 + i % 5 * 8).to_string(), "256Gi"))
            }
            "pods" if i < self.pods => Some(self.pod(i)),
            _ => None,
        }
    }

    fn pod(&self, i: usize) -> Value {
        let (app, half) = (format!("tenant-{}", i / 20), "x".repeat(self.pod_bytes / 2));
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-5d8f7c6b9"), "uid": app, "controller": true});
        let requests = json!({"cpu": format!("{}m", 100 + i / 20 % 7 * 50), "memory": "256Mi"});
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {
                "name": format!("{app}-5d8f7c6b9-{i:05x}"), "namespace": format!("team-{}", i / 200), "uid": format!("pod-{i}"),
                "labels": {"app": app, "pod-template-hash": "5d8f7c6b9"}, "annotations": {"notes": half},
                "ownerReferences": [owner],
            },
            "spec": {
                "nodeName": format!("node-{}", i % self.nodes.max(1)),
                "containers": [{"name": "main", "image": format!("example/{app}:1"), "resources": {"requests": requests}, "env": [{"name": "NOTES", "value": half}]}],
            },
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        })
    }
}
