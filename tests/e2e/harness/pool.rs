//! Gives a test a pool of nodes of its own. A taint keeps other tests' pods off them.

use serde_json::{Value, json};
use skerry_sandbox::node;

use super::{
    RUNTIME, Skerry,
    manifests::{deployment, with},
};

/// Adds a node to the test's pool in one cluster. `edit` may change its manifest first.
pub fn add_node(
    skerry: &Skerry,
    cluster: &str,
    name: &str,
    cpu: &str,
    edit: impl FnOnce(Value) -> Value,
) {
    let pool = &skerry.namespace;
    let node = with(
        node(&format!("{pool}-{name}"), cpu, "16Gi"),
        "metadata.labels.pool",
        pool.as_str(),
    );
    let node = with(
        node,
        "spec.taints",
        json!([{"key": "pool", "effect": "NoSchedule"}]),
    );
    RUNTIME
        .block_on(skerry.member(cluster).cluster.add_node(edit(node)))
        .unwrap();
}

/// A Deployment for the test's own nodes. `pod` adds to the spec of its pods.
pub fn pooled(skerry: &Skerry, name: &str, replicas: u32, requests: Value, pod: Value) -> Value {
    let limits = json!({"example.com/gpu": requests.get("example.com/gpu").unwrap_or(&json!(0))});
    let mut spec = json!({
        "nodeSelector": {"pool": skerry.namespace},
        "tolerations": [{"key": "pool", "operator": "Exists"}],
        "containers": [{
            "name": "main", "image": "example:1",
            "resources": {"requests": requests, "limits": limits},
        }],
    });
    for (path, value) in pod.as_object().unwrap() {
        spec = with(spec, path, value.clone());
    }
    with(deployment(name, replicas), "spec.template.spec", spec)
}
