//! Reads how a Job or a Pod has ended, and keeps a Job from being deleted before Skerry has stored
//! its outcome.
//!
//! One execution of a Job or a Pod in one member cluster is called a run.

use serde_json::Value;
use skerry_model::{
    ObjectKey,
    plan::{marker::OUTCOME_FINALIZER, run::RunState},
    text,
};

use crate::untyped::{is_terminating, items, string};

/// The state of a live Job or Pod, and the reason if it has failed.
pub fn state(live: &Value) -> (RunState, String) {
    let status = &live["status"];
    // A Job reports its end in a condition, and a Pod in its phase.
    for condition in items(&status["conditions"]) {
        if condition["status"] != "True" {
            continue;
        }
        match string(&condition["type"]) {
            "Complete" => return (RunState::Succeeded, String::new()),
            "Failed" => return (RunState::Failed, message_or_reason(condition)),
            _ => {}
        }
    }
    match string(&status["phase"]) {
        "Succeeded" => (RunState::Succeeded, String::new()),
        "Failed" => (RunState::Failed, pod_failure(status)),
        _ if is_terminating(live) => (RunState::Unknown, String::new()),
        _ => (RunState::Running, String::new()),
    }
}

fn message_or_reason(source: &Value) -> String {
    let message = source["message"].as_str().or(source["reason"].as_str());
    text::sanitize(message.unwrap_or("no reason was given"))
}

/// Why a Pod has failed: the first container that exited with an error, or else the Pod's own
/// message.
fn pod_failure(status: &Value) -> String {
    for list in ["initContainerStatuses", "containerStatuses"] {
        for container in items(&status[list]) {
            if let Some(code @ 1..) = container["state"]["terminated"]["exitCode"].as_i64() {
                let name = string(&container["name"]);
                return text::sanitize(&format!("the container {name} exited with {code}"));
            }
        }
    }
    message_or_reason(status)
}

/// Whether a Job or a Pod is doing its work just now, and is not waiting for a node or an image.
pub fn is_working(live: &Value) -> bool {
    let status = &live["status"];
    status["ready"].as_u64().is_some_and(|pods| pods > 0) || status["phase"] == "Running"
}

/// Adds Skerry's finalizer to the manifest of a Job that has a TTL. Without it, the member could
/// delete the finished Job before Skerry has seen it end, and the outcome would be lost.
pub fn hold_until_recorded(key: &ObjectKey, manifest: &mut Value) {
    if !key.is("batch", "Job") || manifest["spec"].get("ttlSecondsAfterFinished").is_none() {
        return;
    }
    let mut finalizers = items(&manifest["metadata"]["finalizers"]).to_vec();
    finalizers.retain(|finalizer| finalizer != OUTCOME_FINALIZER);
    finalizers.push(OUTCOME_FINALIZER.into());
    manifest["metadata"]["finalizers"] = finalizers.into();
}
