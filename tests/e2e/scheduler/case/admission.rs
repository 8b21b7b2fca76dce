//! Generates the rules that admission enforces in a namespace: a LimitRange and a ResourceQuota.

use serde_json::{Value, json};

use super::{GPU, Generator};
use crate::harness::manifests::{object, with};

impl Generator {
    pub(super) fn limit_range(&mut self) -> Value {
        let of_containers = [
            json!({"max": {"cpu": "1"}}),
            json!({"max": {"cpu": "700m", "memory": "1Gi"}}),
            json!({"min": {"cpu": "300m"}}),
            json!({"default": {"cpu": "700m", "memory": "512Mi"}}),
            json!({"defaultRequest": {"cpu": "300m", "memory": "256Mi"}}),
            json!({
                "default": {"cpu": "1"},
                "defaultRequest": {"cpu": "300m"},
                "maxLimitRequestRatio": {"cpu": "3500m"},
            }),
            json!({
                "min": {"memory": "64Mi"},
                "max": {"memory": "1Gi"},
                "defaultRequest": {"memory": "128Mi"},
            }),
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

    pub(super) fn quota(&mut self) -> Value {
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
            json!({
                "hard": {"pods": pods},
                "scopes": [self.pick(&["BestEffort", "NotBestEffort"])],
            }),
            json!({
                "hard": {"pods": pods},
                "scopes": [self.pick(&["Terminating", "NotTerminating"])],
            }),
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
