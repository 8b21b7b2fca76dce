//! The kinds of object that set a workload's count from inside a member.

use serde_json::Value;
use skerry_model::{ObjectKey, object::ApiKind};

const KEDA: (&str, &str) = ("keda.sh", "ScaledObject");
const HORIZONTAL: (&str, &str) = ("autoscaling", "HorizontalPodAutoscaler");

/// By group and kind. A VerticalPodAutoscaler also names a workload, and never sets its count.
pub const KINDS: [(&str, &str); 7] = [
    HORIZONTAL,
    KEDA,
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
    (key.group(), key.kind()) == KEDA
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

/// The lowest count from which an autoscaler goes on working. At 0 a HorizontalPodAutoscaler is off.
pub fn lowest_count(group_and_kind: (&str, &str), spec: &Value) -> u32 {
    if group_and_kind == HORIZONTAL && spec["minReplicas"] != 0 {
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
