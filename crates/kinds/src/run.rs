//! Reads how a Job or a Pod has ended, and keeps a Job from vanishing before that is stored.

use serde_json::Value;
use skerry_model::{ObjectKey, marker::OUTCOME_FINALIZER, run::RunState, text};

/// The state of a live Job or Pod, and the reason if it has failed.
pub fn state(live: &Value) -> (RunState, String) {
    let status = &live["status"];
    for condition in status["conditions"].as_array().into_iter().flatten() {
        match condition["type"].as_str() {
            Some("Complete") if condition["status"] == "True" => {
                return (RunState::Succeeded, String::new());
            }
            Some("Failed") if condition["status"] == "True" => {
                return (RunState::Failed, reason(condition));
            }
            _ => {}
        }
    }
    match status["phase"].as_str() {
        Some("Succeeded") => (RunState::Succeeded, String::new()),
        Some("Failed") => (RunState::Failed, pod_failure(status)),
        _ if live["metadata"].get("deletionTimestamp").is_some() => {
            (RunState::Unknown, String::new())
        }
        _ => (RunState::Running, String::new()),
    }
}

fn reason(source: &Value) -> String {
    let said = source["message"].as_str().or(source["reason"].as_str());
    text::sanitize(said.unwrap_or("no reason was given"))
}

fn pod_failure(status: &Value) -> String {
    for list in ["initContainerStatuses", "containerStatuses"] {
        for container in status[list].as_array().into_iter().flatten() {
            if let Some(code @ 1..) = container["state"]["terminated"]["exitCode"].as_i64() {
                let name = container["name"].as_str().unwrap_or_default();
                return text::sanitize(&format!("the container {name} exited with {code}"));
            }
        }
    }
    reason(status)
}

/// Whether a Job or a Pod is doing its work just now, and is not waiting for a node or an image.
pub fn is_working(live: &Value) -> bool {
    let status = &live["status"];
    status["ready"].as_u64().is_some_and(|pods| pods > 0) || status["phase"] == "Running"
}

/// With a TTL, the member could delete a Job between its end and Skerry's next look, and the outcome would be lost.
pub fn hold_until_recorded(key: &ObjectKey, manifest: &mut Value) {
    if !key.is("batch", "Job") || manifest["spec"].get("ttlSecondsAfterFinished").is_none() {
        return;
    }
    let mut finalizers = manifest["metadata"]["finalizers"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    finalizers.retain(|finalizer| finalizer != OUTCOME_FINALIZER);
    finalizers.push(OUTCOME_FINALIZER.into());
    manifest["metadata"]["finalizers"] = finalizers.into();
}
