//! Generates, from a seed, some nodes with pods on them, a namespace's rules, and the shape of a
//! pod to fit there.
//!
//! It leaves out the shapes whose count depends on which node kube-scheduler happens to pick first:
//! affinity of replicas for one another, spread beside anti-affinity by zone, and two spreads that
//! allow nodes a skew above 1.

mod admission;
mod pod_spec;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use skerry_sandbox::node;

use crate::harness::manifests::{object, with};

const GPU: &str = "example.com/gpu";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// Everything that one seed generates.
pub struct Case {
    pub seed: u64,
    pub namespace: String,
    /// Nodes, and perhaps a RuntimeClass.
    pub cluster_objects: Vec<Value>,
    /// The pods that are there from the start. Each names its node.
    pub existing_pods: Vec<Value>,
    /// A pod that can go only to the node that is created last. Once it is bound, kube-scheduler
    /// has seen all the case's nodes.
    pub sentinel: Value,
    /// A LimitRange and a ResourceQuota, or fewer.
    pub rules: Vec<Value>,
    /// If true, Skerry finds the rules among the application's manifests, and the member gets them
    /// only afterwards.
    pub bundles_rules: bool,
    /// The spec of the pods to fit.
    pub spec: Value,
}

/// The labels of the pods to fit.
pub fn labels() -> Value {
    json!({"app": "web", "tier": "front", "tenant": "blue"})
}

pub fn pod(namespace: &str, name: &str, labels: Value, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    with(object("v1", "Pod", name, spec), "metadata", metadata)
}

/// Draws the parts of a case. What a seed generates depends on the order of the draws.
struct Generator {
    random: StdRng,
    namespace: String,
    /// Topology keys that only this case's nodes have, so that no other test's nodes count as
    /// domains.
    host_key: String,
    zone_key: String,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let namespace = format!("seed-{seed}");
        let mut generator = Generator {
            random: StdRng::seed_from_u64(seed),
            host_key: format!("{namespace}/host"),
            zone_key: format!("{namespace}/zone"),
            namespace: namespace.clone(),
        };
        let node_count = generator.random.random_range(3..=6);
        let mut cluster_objects: Vec<Value> = (0..node_count).map(|i| generator.node(i)).collect();
        let pod_count = generator.random.random_range(2..=6);
        let existing_pods = (0..pod_count)
            .map(|i| generator.existing_pod(i, node_count))
            .collect();
        let mut spec = generator.spec();
        if generator.chance(0.15) {
            cluster_objects.insert(0, generator.runtime_class());
            spec["runtimeClassName"] = json!(namespace);
        }
        let mut rules = Vec::new();
        if generator.chance(0.35) {
            rules.push(generator.limit_range());
        }
        if generator.chance(0.3) {
            rules.push(generator.quota());
        }
        let sentinel = generator.sentinel(node_count - 1);
        let bundles_rules = generator.chance(0.5);
        Self {
            seed,
            namespace,
            cluster_objects,
            existing_pods,
            sentinel,
            rules,
            bundles_rules,
            spec,
        }
    }

    /// Every object of the case but its rules, in the order in which they are created.
    pub fn nodes_and_pods(&self) -> impl Iterator<Item = &Value> {
        self.cluster_objects
            .iter()
            .chain(&self.existing_pods)
            .chain([&self.sentinel])
    }
}

impl Generator {
    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.random.random_range(0..options.len())].clone()
    }

    fn topology_key(&mut self) -> String {
        if self.chance(0.6) {
            self.host_key.clone()
        } else {
            self.zone_key.clone()
        }
    }

    fn node_name(&self, index: u32) -> String {
        format!("{}-{index}", self.namespace)
    }

    fn node(&mut self, index: u32) -> Value {
        let name = self.node_name(index);
        let mut node = node(
            &name,
            self.pick(&["1900m", "3", "4", "7500m"]),
            self.pick(&["2Gi", "4Gi", "16Gi"]),
        );
        node["status"]["allocatable"]["pods"] = self.pick(&["4", "6", "9"]).into();
        node["status"]["allocatable"]["ephemeral-storage"] = self.pick(&["10Gi", "100Gi"]).into();
        let labels = &mut node["metadata"]["labels"];
        labels["pool"] = json!(self.namespace);
        labels[&self.host_key] = json!(name);
        labels["disk"] = self.pick(&["fast", "fast", "slow"]).into();
        labels["generation"] = self.pick(&["1", "2", "3"]).into();
        if self.chance(0.9) {
            labels[&self.zone_key] = self.pick(&["x", "y", "z"]).into();
        }
        let mut taints = vec![json!({"key": "pool", "effect": "NoSchedule"})];
        if self.chance(0.2) {
            let effect = self.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]);
            taints.push(
                json!({"key": "team", "value": self.pick(&["red", "green"]), "effect": effect}),
            );
        }
        if self.chance(0.4) {
            node["status"]["allocatable"][GPU] = self.pick(&["1", "2", "4"]).into();
            if self.chance(0.5) {
                taints.push(json!({"key": GPU, "value": "present", "effect": "NoSchedule"}));
            }
        }
        node["status"]["capacity"] = node["status"]["allocatable"].clone();
        node["spec"] = json!({"taints": taints, "unschedulable": self.chance(0.07)});
        node
    }

    /// A pod that is already on a node. It tolerates everything, so that no taint evicts it.
    fn existing_pod(&mut self, index: u32, node_count: u32) -> Value {
        // No node gets more than two, which leaves room for the sentinel.
        let node = index % node_count;
        let requests = json!({
            "cpu": self.pick(&["100m", "400m", "600m"]),
            "memory": self.pick(&["128Mi", "600Mi"]),
        });
        let mut container =
            json!({"name": "main", "image": "example:1", "resources": {"requests": requests}});
        if self.chance(0.3) {
            container["ports"] = json!([self.host_port()]);
        }
        let mut spec = json!({
            "nodeName": self.node_name(node),
            "tolerations": [{"operator": "Exists"}],
            "containers": [container],
        });
        if self.chance(0.1) {
            let term = self.affinity_term(json!({"tier": "front"}));
            spec["affinity"] = json!({"podAntiAffinity": {REQUIRED: [term]}});
        }
        let labels = json!({
            "app": self.pick(&["db", "cache"]),
            "tier": self.pick(&["front", "back"]),
            "tenant": self.pick(&["blue", "green"]),
            "pod-template-hash": "other",
        });
        pod(&self.namespace, &format!("resident-{index}"), labels, spec)
    }

    fn sentinel(&self, node: u32) -> Value {
        let spec = json!({
            "nodeSelector": {&self.host_key: self.node_name(node)},
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "main", "image": "example:1"}],
        });
        pod(&self.namespace, "marker", json!({}), spec)
    }

    fn host_port(&mut self) -> Value {
        let port = self.pick(&[8080, 8080, 9090]);
        let address = self.pick(&["", "0.0.0.0", "192.0.2.1", "192.0.2.2"]);
        let protocol = self.pick(&["TCP", "TCP", "UDP"]);
        json!({"containerPort": port, "hostPort": port, "hostIP": address, "protocol": protocol})
    }

    fn affinity_term(&mut self, labels: Value) -> Value {
        let mut term =
            json!({"topologyKey": self.topology_key(), "labelSelector": {"matchLabels": labels}});
        if self.chance(0.5) {
            let field = self.pick(&["matchLabelKeys", "mismatchLabelKeys"]);
            term[field] = json!([self.pick(&["tenant", "tenant", "pod-template-hash", "absent"])]);
        }
        if self.chance(0.2) {
            term["namespaces"] = json!([self.namespace]);
        }
        term
    }

    fn runtime_class(&mut self) -> Value {
        let mut class = json!({
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": self.namespace},
            "handler": "sandboxed", "overhead": {"podFixed": {"cpu": "250m", "memory": "200Mi"}},
        });
        if self.chance(0.5) {
            let selector = json!({"disk": self.pick(&["fast", "slow"])});
            class["scheduling"] = json!({
                "nodeSelector": selector,
                "tolerations": [{"key": "team", "operator": "Exists"}],
            });
        }
        class
    }
}
