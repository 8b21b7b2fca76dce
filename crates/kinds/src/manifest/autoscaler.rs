//! Lists the kinds of autoscaler, which set a workload's replica count from inside a member
//! cluster, and reads which workload one of them scales.

use serde_json::Value;
use skerry_model::{ObjectKey, names::object::ApiKind};

const KEDA_SCALED_OBJECT: (&str, &str) = ("keda.sh", "ScaledObject");
const HPA: (&str, &str) = ("autoscaling", "HorizontalPodAutoscaler");

/// The API group and the kind of each known autoscaler. A VerticalPodAutoscaler also names a
/// workload, but it is not listed, since it never sets the count.
pub const KINDS: [(&str, &str); 7] = [
    HPA,
    KEDA_SCALED_OBJECT,
    ("autoscaling.gke.io", "MultidimPodAutoscaler"),
    ("autoscaling.internal.knative.dev", "PodAutoscaler"),
    (
        "autoscaling.alibabacloud.com",
        "CronHorizontalPodAutoscaler",
    ),
    ("datadoghq.com", "WatermarkPodAutoscaler"),
    ("datadoghq.com", "DatadogPodAutoscaler"),
];

pub(crate) fn is_scaled_object(key: &ObjectKey) -> bool {
    (key.group(), key.kind()) == KEDA_SCALED_OBJECT
}

/// Whether an autoscaler with this `spec`, in the workload's namespace, names the workload.
pub fn targets(spec: &Value, workload: &ObjectKey) -> bool {
    let target = spec.get("scaleTargetRef").unwrap_or(&spec["targetRef"]);
    // KEDA's target is a Deployment unless it says otherwise.
    let kind = target["kind"].as_str().unwrap_or("Deployment");
    let is_in_group = match target["apiVersion"].as_str() {
        None | Some("") => true,
        Some(version) => ApiKind::new(version, kind).group == workload.group(),
    };
    target["name"] == workload.name() && kind == workload.kind() && is_in_group
}

/// The lowest replica count from which an autoscaler goes on working. A HorizontalPodAutoscaler
/// stops when its target has 0 replicas, unless its own minimum is 0.
pub fn lowest_count(group_and_kind: (&str, &str), spec: &Value) -> u32 {
    if group_and_kind == HPA && spec["minReplicas"] != 0 {
        1
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_autoscaler_targets_only_the_workload_that_it_names() {
        let web = ObjectKey::new("apps", "Deployment", "default", "web");
        let names_web = |target| targets(&json!({"scaleTargetRef": target}), &web);
        assert!(names_web(
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"})
        ));
        assert!(names_web(json!({"name": "web"})));
        assert!(!names_web(json!({"name": "other"})));
        assert!(!names_web(json!({"kind": "StatefulSet", "name": "web"})));
        assert!(!names_web(
            json!({"apiVersion": "example.com/v1", "kind": "Deployment", "name": "web"})
        ));
    }
}
