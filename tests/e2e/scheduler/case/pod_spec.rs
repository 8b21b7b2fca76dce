//! Generates the spec of the pods to fit: their resources, tolerations, affinity and spread.

use rand::RngExt;
use serde_json::{Value, json};

use super::{GPU, Generator, REQUIRED};

impl Generator {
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

    /// The spec of the pods to fit.
    pub(super) fn spec(&mut self) -> Value {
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
            // A pod whose containers add up to more than its own resources is invalid, so it gets
            // only one.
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
            let term = self.affinity_term(selected);
            is_apart_by_zone = term["topologyKey"] == self.zone_key;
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
            json!({
                "matchExpressions": [{"key": self.zone_key, "operator": "In", "values": ["x", "y"]}],
            }),
            json!({"matchExpressions": [{"key": self.zone_key, "operator": "DoesNotExist"}]}),
            json!({
                "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [self.node_name(0)]}],
            }),
        ];
        let count = self.random.random_range(1..=2);
        let picked: Vec<Value> = (0..count).map(|_| self.pick(&terms)).collect();
        json!({REQUIRED: {"nodeSelectorTerms": picked}})
    }

    fn pod_affinity(&mut self) -> Value {
        let mut terms = vec![self.affinity_term(json!({"app": "db"}))];
        if self.chance(0.5) {
            terms.push(self.affinity_term(json!({"tier": "back"})));
        }
        json!({REQUIRED: terms})
    }

    fn spread_constraints(&mut self) -> Value {
        let skew = self.random.random_range(1..=3);
        if self.chance(0.4) {
            return json!([
                self.spread(self.zone_key.clone(), skew),
                self.spread(self.host_key.clone(), 1)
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
}
