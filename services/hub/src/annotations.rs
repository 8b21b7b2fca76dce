//! The two annotations by which a resource allows what would be refused. Left in Git, neither allows it again.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use skerry_model::hash;

use crate::{report::Report, trouble::ReconcileError};

/// Lets the hub take what is managed by hand or by another, once for each generation.
pub(crate) const TAKE_OVER: &str = "skerry.dev/take-over";
/// Lets one change take more than a quarter of the fleet's replicas from their clusters.
const CONFIRM: &str = "skerry.dev/confirm";

fn asks_to_take_over(object: &DynamicObject) -> bool {
    object
        .annotations()
        .get(TAKE_OVER)
        .is_some_and(|it| it == "true")
}

pub(crate) fn takes_over(object: &DynamicObject) -> bool {
    let is_spent = object.data["status"]["takenOverAt"].as_i64() == object.metadata.generation;
    asks_to_take_over(object) && !is_spent && object.metadata.deletion_timestamp.is_none()
}

/// Records in the status that the annotation has been used, or has gone.
pub(crate) fn note_take_over(object: &DynamicObject, report: Report) -> Report {
    match asks_to_take_over(object) {
        true if ["Refused", "Unavailable"].contains(&report.reason) => report,
        true => report.with(json!({"takenOverAt": object.metadata.generation})),
        false => report.with(json!({"takenOverAt": Value::Null})),
    }
}

/// Names what the resource asks for now. Labels and a profile's properties change with no new generation.
fn code(object: &DynamicObject) -> String {
    let properties = object.data["status"]["properties"]
        .as_array()
        .into_iter()
        .flatten();
    let properties = Vec::from_iter(properties.map(|it| [&it["name"], &it["value"]]));
    let asked = json!([
        object.uid(),
        object.metadata.generation,
        object.labels(),
        properties
    ]);
    format!("c{:08x}", hash::stable([&*asked.to_string()]) as u32)
}

pub(crate) fn is_confirmed(object: &DynamicObject) -> bool {
    object.annotations().get(CONFIRM) == Some(&code(object))
}

/// Skerry's refusal of a change to this resource, with how to confirm it if that is what it lacks.
pub(crate) fn refusal(object: &DynamicObject, status: tonic::Status) -> ReconcileError {
    match status.into() {
        ReconcileError::Refused(why) => {
            let how = format!(
                "the annotation {CONFIRM}={} on {}",
                code(object),
                object.name_any()
            );
            ReconcileError::Refused(
                why.replace("see how with --dry-run, and ", "")
                    .replace("--confirm", &how),
            )
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(env: &str, annotations: Value, status: Value) -> DynamicObject {
        let metadata = json!({"name": "a", "generation": 1, "labels": {"env": env}, "annotations": annotations});
        serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
    }

    #[test]
    fn a_confirmation_does_not_cover_the_next_change_of_labels() {
        let confirmed = json!({CONFIRM: code(&cluster("dev", json!({}), json!({})))});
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
