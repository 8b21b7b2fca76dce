//! Works out the resources that a pod holds while it is being resized in place.
//!
//! kube-scheduler and ResourceQuotas count the larger of what the spec asks for and what the
//! kubelet has given. If the kubelet has found the resize infeasible, the spec will never take
//! effect, and they count only what was given.

use serde_json::{Value, json};

use super::Resources;
use crate::kubernetes::quantity::Quantity;

/// Rewrites each container's resources to the amounts that count, so that the container statuses
/// need not be kept.
pub(super) fn apply_statuses(pod: &mut Value) {
    let Some(pod) = pod.as_object_mut() else {
        return;
    };
    // The status is taken out while the spec is changed, and put back afterwards.
    let Some(status) = pod.remove("status") else {
        return;
    };
    if let Some(spec) = pod.get_mut("spec") {
        let is_infeasible = is_infeasible(&status);
        for (field, statuses) in [
            ("containers", "containerStatuses"),
            ("initContainers", "initContainerStatuses"),
        ] {
            let Some(containers) = spec.get_mut(field).and_then(Value::as_array_mut) else {
                continue;
            };
            for container in containers {
                // Of the init containers, only sidecars can be resized.
                if field == "containers" || container["restartPolicy"] == "Always" {
                    apply_status(container, &status[statuses], is_infeasible);
                }
            }
        }
    }
    pod.insert("status".into(), status);
}

/// Whether a pod's status says that the kubelet cannot carry out its resize.
fn is_infeasible(status: &Value) -> bool {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let has_condition = conditions.any(|condition| {
        condition["type"] == "PodResizePending" && condition["reason"] == "Infeasible"
    });
    // Before Kubernetes 1.33, the field `resize` said so in place of a condition.
    has_condition || status["resize"] == "Infeasible"
}

/// Rewrites one container's resources, if its entry in `statuses` says what it was given.
fn apply_status(container: &mut Value, statuses: &Value, is_infeasible: bool) {
    let mut statuses = statuses.as_array().into_iter().flatten();
    let Some(status) = statuses.find(|status| status["name"] == container["name"]) else {
        return;
    };
    let Some(given) = status.get("resources") else {
        return;
    };
    let asked = if is_infeasible {
        &Value::Null
    } else {
        &container["resources"]
    };
    let requests = largest(&[
        &asked["requests"],
        &given["requests"],
        &status["allocatedResources"],
    ]);
    let limits = largest(&[&asked["limits"], &given["limits"]]);
    if let Some(container) = container.as_object_mut() {
        container.insert(
            "resources".into(),
            json!({"requests": requests, "limits": limits}),
        );
    }
}

/// Each resource's largest amount in any of the lists.
fn largest(lists: &[&Value]) -> Resources {
    let mut largest = Resources::new();
    for (name, amount) in lists.iter().filter_map(|list| list.as_object()).flatten() {
        let Ok(amount) = Quantity::from_json(amount) else {
            continue;
        };
        let most = largest.entry(name.clone()).or_default();
        *most = amount.max(*most);
    }
    largest
}
