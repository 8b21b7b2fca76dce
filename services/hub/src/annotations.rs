//! The two annotations by which a resource allows a change that Skerry would otherwise refuse.
//!
//! Each allows one change only, so an annotation that is left in Git does not allow the next.
//!
//! The hub is the controller that drives Skerry from custom resources. Skerry records a manager for
//! each thing that it stores, such as a hub, and refuses changes from anyone else.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;
use skerry_model::hash;

/// Lets the hub take over something that is managed by hand or by another manager, once for each
/// generation of the resource.
pub(crate) const TAKE_OVER: &str = "skerry.dev/take-over";
/// Lets one change take more than a quarter of the fleet's replicas from their clusters. Its value
/// must be the resource's [`confirmation_code`].
pub(crate) const CONFIRM: &str = "skerry.dev/confirm";

pub(crate) fn has_take_over(object: &DynamicObject) -> bool {
    object
        .annotations()
        .get(TAKE_OVER)
        .is_some_and(|value| value == "true")
}

/// Whether the resource has a take-over annotation that its current generation has not used yet. A
/// resource that is being deleted takes nothing over.
pub(crate) fn takes_over(object: &DynamicObject) -> bool {
    let is_used = object.data["status"]["takenOverAt"].as_i64() == object.metadata.generation;
    has_take_over(object) && !is_used && object.metadata.deletion_timestamp.is_none()
}

/// Returns a hash of what the resource asks for now. It covers the labels and a ClusterProfile's
/// properties, because those change without a new generation.
pub(crate) fn confirmation_code(object: &DynamicObject) -> String {
    let mut properties = Vec::new();
    if let Some(listed) = object.data["status"]["properties"].as_array() {
        for property in listed {
            properties.push([&property["name"], &property["value"]]);
        }
    }
    let desired = json!([
        object.uid(),
        object.metadata.generation,
        object.labels(),
        properties
    ]);
    format!("c{:08x}", hash::stable([&*desired.to_string()]) as u32)
}

pub(crate) fn is_confirmed(object: &DynamicObject) -> bool {
    object.annotations().get(CONFIRM) == Some(&confirmation_code(object))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn cluster(env: &str, annotations: Value, status: Value) -> DynamicObject {
        let metadata = json!({
            "name": "a", "generation": 1, "labels": {"env": env}, "annotations": annotations,
        });
        serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
    }

    #[test]
    fn a_confirmation_does_not_cover_the_next_change_of_labels() {
        let confirmed = json!({CONFIRM: confirmation_code(&cluster("dev", json!({}), json!({})))});
        assert!(is_confirmed(&cluster("dev", confirmed.clone(), json!({}))));
        assert!(!is_confirmed(&cluster("dve", confirmed, json!({}))));
    }

    #[test]
    fn taking_over_is_allowed_once() {
        assert!(takes_over(&cluster(
            "dev",
            json!({TAKE_OVER: "true"}),
            json!({})
        )));
        assert!(!takes_over(&cluster(
            "dev",
            json!({TAKE_OVER: "true"}),
            json!({"takenOverAt": 1})
        )));
    }
}
