//! Generates, from a seed, some nodes with pods on them, a namespace's rules, and the shape of a pod to fit there.
//!
//! It leaves out the shapes whose count depends on which node kube-scheduler happens to pick first: affinity of
//! replicas for one another, spread beside anti-affinity by zone, and two spreads that allow nodes a skew above 1.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use skerry_sandbox::node;

use crate::harness::manifests::{object, with};

const GPU: &str = "example.com/gpu";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub struct Case {
    pub seed: u64,
    pub namespace: String,
    /// Nodes, and perhaps a RuntimeClass.
    pub cluster_objects: Vec<Value>,
    /// Pods that name their nodes.
    pub residents: Vec<Value>,
    /// A pod that can go only to the node that is created last.
    pub marker: Value,
    /// A LimitRange and a ResourceQuota, or fewer.
    pub rules: Vec<Value>,
    /// Skerry finds the rules among the manifests, and the member gets them only afterwards.
    pub brings_rules: bool,
    /// The spec of the pods to fit.
    pub spec: Value,
}

pub fn labels() -> Value {
    json!({"app": "web", "tier": "front", "tenant": "blue"})
}

pub fn pod(namespace: &str, name: &str, labels: Value, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    with(object("v1", "Pod", name, spec), "metadata", metadata)
}

struct Generator {
    random: StdRng,
    namespace: String,
    /// Topology keys that only this case's nodes have, so that no other test's nodes count as domains.
    host: String,
    zone: String,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let namespace = format!("seed-{seed}");
        let mut generator = Generator {
            random: StdRng::seed_from_u64(seed),
            host: format!("{namespace}/host"),
            zone: format!("{namespace}/zone"),
            namespace: namespace.clone(),
        };
        let node_count = generator.random.random_range(3..=6);
        let mut cluster_objects = Vec::from_iter((0..node_count).map(|i| generator.node(i)));
        let resident_count = generator.random.random_range(2..=6);
        let residents = (0..resident_count)
            .map(|i| generator.resident(i, node_count))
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
        let marker = generator.marker(node_count - 1);
        let brings_rules = generator.chance(0.5);
        Self {
            seed,
            namespace,
            cluster_objects,
            residents,
            marker,
            rules,
            brings_rules,
            spec,
        }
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
            self.host.clone()
        } else {
            self.zone.clone()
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
        labels[&self.host] = json!(name);
        labels["disk"] = self.pick(&["fast", "fast", "slow"]).into();
        labels["generation"] = self.pick(&["1", "2", "3"]).into();
        if self.chance(0.9) {
            labels[&self.zone] = self.pick(&["x", "y", "z"]).into();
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

    /// It tolerates everything, so that no taint evicts it.
    fn resident(&mut self, index: u32, node_count: u32) -> Value {
        // No node gets more than two, which leaves a slot for the marker.
        let node = index % node_count;
        let requests = json!({"cpu": self.pick(&["100m", "400m", "600m"]), "memory": self.pick(&["128Mi", "600Mi"])});
        let mut container =
            json!({"name": "main", "image": "example:1", "resources": {"requests": requests}});
        if self.chance(0.3) {
            container["ports"] = json!([self.host_port()]);
        }
        let mut spec = json!({
            "nodeName": self.node_name(node), "tolerations": [{"operator": "Exists"}], "containers": [container],
        });
        if self.chance(0.1) {
            let term = self.term(json!({"tier": "front"}));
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

    fn marker(&self, node: u32) -> Value {
        let spec = json!({
            "nodeSelector": {&self.host: self.node_name(node)},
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

    fn term(&mut self, labels: Value) -> Value {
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

    fn resources(&mut self) -> Value {
        let mut resources = json!({});
        for (name, amounts) in [
            ("cpu", ["100m", "300m", "700m", "1"]),
            ("memory", ["64Mi", "256Mi", "512Mi", "1Gi"]),
        ] {
            let request = self.random.random_range(0..amounts.len());
            if self.chance(0.65) {
                resources["requests"][name] = amounts[request].into();
            }
            if self.chance(0.4) {
                resources["limits"][name] = self.pick(&amounts[request..]).into();
            }
        }
        if self.chance(0.1) {
            resources["requests"]["ephemeral-storage"] = "4Gi".into();
        }
        resources
    }

    fn container(&mut self, name: &str) -> Value {
        let mut container =
            json!({"name": name, "image": "example:1", "resources": self.resources()});
        if self.chance(0.06) {
            container["resources"]["limits"][GPU] = self.pick(&[0, 1, 1, 2]).into();
        }
        container
    }

    fn spec(&mut self) -> Value {
        let mut containers = vec![self.container("main")];
        if self.chance(0.25) {
            containers.push(self.container("second"));
        }
        let mut init_containers = Vec::new();
        for i in 0..self.pick(&[0, 0, 1, 2, 3]) {
            let mut container = self.container(&format!("init-{i}"));
            if self.chance(0.5) {
                container["restartPolicy"] = "Always".into();
            }
            init_containers.push(container);
        }
        if self.chance(0.15) {
            let owner = match init_containers.first_mut() {
                Some(init_container) => init_container,
                None => &mut containers[0],
            };
            owner["ports"] = json!([self.host_port()]);
        }
        let mut spec = json!({
            "containers": containers,
            "initContainers": init_containers,
            "nodeSelector": {"pool": self.namespace},
            "tolerations": self.tolerations(),
        });
        if self.chance(0.1) {
            // A pod whose containers add up to more than its own resources is invalid, so it gets only one.
            spec["containers"] = json!([self.container("main")]);
            spec["initContainers"] = json!([]);
            spec["resources"] =
                json!({self.pick(&["requests", "limits"]): {"cpu": "1200m", "memory": "1Gi"}});
        }
        if self.chance(0.15) {
            spec["nodeSelector"]["disk"] = "fast".into();
        }
        if self.chance(0.2) {
            spec["affinity"]["nodeAffinity"] = self.node_affinity();
        }
        if self.chance(0.15) {
            spec["affinity"]["podAffinity"] = self.pod_affinity();
        }
        let mut is_apart_by_zone = false;
        if self.chance(0.3) {
            let selected = self.pick(&[
                json!({"app": "web"}),
                json!({"tier": "front"}),
                json!({"app": "db"}),
            ]);
            let term = self.term(selected);
            is_apart_by_zone = term["topologyKey"] == self.zone;
            spec["affinity"]["podAntiAffinity"] = json!({REQUIRED: [term]});
        }
        if !is_apart_by_zone && self.chance(0.4) {
            spec["topologySpreadConstraints"] = self.spread_constraints();
        }
        spec
    }

    fn tolerations(&mut self) -> Value {
        let pool = json!({"key": "pool", "operator": "Exists"});
        let others = [
            json!({"key": "team", "operator": "Exists"}),
            json!({"key": "team", "value": "red"}),
            json!({"key": "team", "operator": "Exists", "effect": "NoSchedule"}),
            json!({"key": GPU, "value": "present"}),
        ];
        if self.chance(0.5) {
            json!([pool, self.pick(&others)])
        } else {
            json!([pool])
        }
    }

    fn node_affinity(&mut self) -> Value {
        let terms = [
            json!({"matchExpressions": [{"key": "disk", "operator": "NotIn", "values": ["slow"]}]}),
            json!({"matchExpressions": [{"key": "generation", "operator": "Gt", "values": ["1"]}]}),
            json!({"matchExpressions": [{"key": "generation", "operator": "Lt", "values": ["3"]}]}),
            json!({"matchExpressions": [{"key": self.zone, "operator": "In", "values": ["x", "y"]}]}),
            json!({"matchExpressions": [{"key": self.zone, "operator": "DoesNotExist"}]}),
            json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [self.node_name(0)]}]}),
        ];
        let count = self.random.random_range(1..=2);
        json!({REQUIRED: {"nodeSelectorTerms": Vec::from_iter((0..count).map(|_| self.pick(&terms)))}})
    }

    fn pod_affinity(&mut self) -> Value {
        let mut terms = vec![self.term(json!({"app": "db"}))];
        if self.chance(0.5) {
            terms.push(self.term(json!({"tier": "back"})));
        }
        json!({REQUIRED: terms})
    }

    fn spread_constraints(&mut self) -> Value {
        let skew = self.random.random_range(1..=3);
        if self.chance(0.4) {
            return json!([
                self.spread(self.zone.clone(), skew),
                self.spread(self.host.clone(), 1)
            ]);
        }
        let key = self.topology_key();
        json!([self.spread(key, skew)])
    }

    fn spread(&mut self, key: String, skew: u32) -> Value {
        let selectors = [
            json!({"app": "web"}),
            json!({"app": "web"}),
            json!({"tier": "front"}),
            json!({"app": "db"}),
        ];
        let selected = if self.chance(0.08) {
            json!({})
        } else {
            self.pick(&selectors)
        };
        let mut constraint = json!({
            "topologyKey": key,
            "maxSkew": skew,
            "whenUnsatisfiable": if self.chance(0.9) { "DoNotSchedule" } else { "ScheduleAnyway" },
            "labelSelector": {"matchLabels": selected},
            "nodeAffinityPolicy": self.pick(&["Honor", "Ignore"]),
            "nodeTaintsPolicy": self.pick(&["Honor", "Ignore"]),
        });
        if self.chance(0.4) {
            constraint["matchLabelKeys"] = json!([self.pick(&["tenant", "pod-template-hash"])]);
        }
        if constraint["whenUnsatisfiable"] == "DoNotSchedule" && self.chance(0.2) {
            constraint["minDomains"] = self.random.random_range(2..=5).into();
        }
        constraint
    }

    fn runtime_class(&mut self) -> Value {
        let mut class = json!({
            "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": self.namespace},
            "handler": "sandboxed", "overhead": {"podFixed": {"cpu": "250m", "memory": "200Mi"}},
        });
        if self.chance(0.5) {
            let selector = json!({"disk": self.pick(&["fast", "slow"])});
            class["scheduling"] = json!({"nodeSelector": selector, "tolerations": [{"key": "team", "operator": "Exists"}]});
        }
        class
    }

    fn limit_range(&mut self) -> Value {
        let of_containers = [
            json!({"max": {"cpu": "1"}}),
            json!({"max": {"cpu": "700m", "memory": "1Gi"}}),
            json!({"min": {"cpu": "300m"}}),
            json!({"default": {"cpu": "700m", "memory": "512Mi"}}),
            json!({"defaultRequest": {"cpu": "300m", "memory": "256Mi"}}),
            json!({
                "default": {"cpu": "1"}, "defaultRequest": {"cpu": "300m"}, "maxLimitRequestRatio": {"cpu": "3500m"},
            }),
            json!({"min": {"memory": "64Mi"}, "max": {"memory": "1Gi"}, "defaultRequest": {"memory": "128Mi"}}),
        ];
        let of_pods = [
            json!({"max": {"cpu": "2"}}),
            json!({"min": {"memory": "256Mi"}}),
            json!({"maxLimitRequestRatio": {"cpu": "2"}}),
        ];
        let mut limits = vec![with(self.pick(&of_containers), "type", "Container")];
        if self.chance(0.3) {
            limits.push(with(self.pick(&of_pods), "type", "Pod"));
        }
        self.rule("LimitRange", json!({"limits": limits}))
    }

    fn quota(&mut self) -> Value {
        let pods = self.pick(&["3", "7"]);
        let specs = [
            json!({"hard": {"pods": pods}}),
            json!({"hard": {"count/pods": pods}}),
            json!({"hard": {"requests.cpu": "4", "memory": "6Gi"}}),
            json!({"hard": {"cpu": "3"}}),
            json!({"hard": {"limits.cpu": "5"}}),
            json!({"hard": {"limits.memory": "3Gi"}}),
            json!({"hard": {"requests.ephemeral-storage": "9Gi", format!("requests.{GPU}"): "2"}}),
            json!({"hard": {format!("limits.{GPU}"): "1"}}),
            json!({"hard": {"pods": pods}, "scopes": [self.pick(&["BestEffort", "NotBestEffort"])]}),
            json!({"hard": {"pods": pods}, "scopes": [self.pick(&["Terminating", "NotTerminating"])]}),
            json!({"hard": {"pods": "2"}, "scopes": ["CrossNamespacePodAffinity"]}),
        ];
        let spec = self.pick(&specs);
        self.rule("ResourceQuota", spec)
    }

    fn rule(&self, kind: &str, spec: Value) -> Value {
        with(
            object("v1", kind, "rule", spec),
            "metadata.namespace",
            self.namespace.as_str(),
        )
    }
}
