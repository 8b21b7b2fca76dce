//! The health checks of the built-in kinds that run pods, and of those that scale and protect them.
//! Each check takes a live object of the kind for which it is named.
//!
//! The state `Applied` means that an object exists, but is not known to be either ready or in
//! trouble.

use serde_json::Value;
use skerry_model::{
    observed::status::{Health, State},
    text,
};

use super::{condition, explained_by, ready_if};
use crate::health::progressing;

pub(crate) fn deployment(object: &Value) -> Health {
    let desired = spec_replicas(object);
    let health = too_few(object, "updatedReplicas", desired, "updated")
        .or_else(|| too_few(object, "availableReplicas", desired, "available"))
        .unwrap_or_else(|| ready_unless_surplus(object));
    if health.state != State::Ready
        && let Some(stuck) = condition(object, "Progressing", "False")
        && stuck["reason"] == "ProgressDeadlineExceeded"
    {
        return explained_by(State::Failed, stuck);
    }
    health
}

/// Also checks a ReplicationController, whose status has the same fields.
pub(crate) fn replica_set(object: &Value) -> Health {
    too_few(
        object,
        "availableReplicas",
        spec_replicas(object),
        "available",
    )
    .unwrap_or_else(|| ready_unless_surplus(object))
}

/// The replicas that the update strategy holds back need not be updated.
pub(crate) fn stateful_set(object: &Value) -> Health {
    let desired = spec_replicas(object);
    let strategy = &object["spec"]["updateStrategy"];
    let held_back = match strategy["type"].as_str() {
        Some("OnDelete") => desired,
        _ => strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0),
    };
    let to_update = desired.saturating_sub(held_back);
    too_few(object, "readyReplicas", desired, "ready")
        .or_else(|| too_few(object, "updatedReplicas", to_update, "updated"))
        .unwrap_or_else(|| ready_unless_surplus(object))
}

pub(crate) fn daemon_set(object: &Value) -> Health {
    let desired = status_count(object, "desiredNumberScheduled");
    let updates_pods = object["spec"]["updateStrategy"]["type"] != "OnDelete";
    if updates_pods
        && let Some(health) = too_few(object, "updatedNumberScheduled", desired, "updated")
    {
        return health;
    }
    too_few(object, "numberAvailable", desired, "available").unwrap_or(Health::READY)
}

pub(crate) fn job(object: &Value) -> Health {
    if let Some(failed) = condition(object, "Failed", "True") {
        return explained_by(State::Failed, failed);
    }
    let is_complete = condition(object, "Complete", "True").is_some();
    ready_if(is_complete || object["spec"]["suspend"] == true, "running")
}

pub(crate) fn pod(object: &Value) -> Health {
    match object["status"]["phase"].as_str() {
        Some("Succeeded") => Health::READY,
        Some("Failed") => Health::new(State::Failed, "the pod failed"),
        _ => ready_if(
            condition(object, "Ready", "True").is_some(),
            "the pod is not ready",
        ),
    }
}

pub(crate) fn disruption_budget(object: &Value) -> Health {
    let healthy = status_count(object, "currentHealthy");
    let desired = status_count(object, "desiredHealthy");
    ready_if(
        healthy >= desired,
        format!("{healthy} of the {desired} pods that it needs are healthy"),
    )
}

/// A HorizontalPodAutoscaler that can scale its target holds it within the bounds, with or without
/// metrics. Metrics are missing whenever pods are new, so they must not decide whether a rollout
/// goes on.
pub(crate) fn autoscaler(object: &Value) -> Health {
    if let Some(unable) = condition(object, "AbleToScale", "False") {
        return explained_by(State::Degraded, unable);
    }
    if let Some(inactive) = condition(object, "ScalingActive", "False")
        && (inactive["reason"] == "InvalidSelector" || inactive["reason"] == "AmbiguousSelector")
    {
        return explained_by(State::Degraded, inactive);
    }
    if condition(object, "AbleToScale", "True").is_some() {
        return Health::READY;
    }
    // The controller takes up to its sync period to look at a new autoscaler, and no pod waits for
    // that.
    Health::new(State::Applied, "its controller has not reported on it yet")
}

fn status_count(object: &Value, field: &str) -> u64 {
    object["status"][field].as_u64().unwrap_or(0)
}

fn spec_replicas(object: &Value) -> u64 {
    object["spec"]["replicas"].as_u64().unwrap_or(1)
}

/// The health of a workload whose count in `status.<field>` is below `goal`, or `None` if it is
/// not. `adjective` describes the counted pods in the message.
fn too_few(object: &Value, field: &str, goal: u64, adjective: &str) -> Option<Health> {
    let count = status_count(object, field);
    if count >= goal {
        return None;
    }
    if let Some(failure) = condition(object, "ReplicaFailure", "True") {
        return Some(explained_by(State::Degraded, failure));
    }
    Some(progressing(format!("{count} of {goal} {adjective}")))
}

/// A workload that has enough replicas is ready once it has no more than its spec asks for.
fn ready_unless_surplus(object: &Value) -> Health {
    let present = status_count(object, "replicas");
    let surplus = present.saturating_sub(spec_replicas(object));
    let starting = present.saturating_sub(status_count(object, "availableReplicas"));
    if surplus > 0 && starting > 0 {
        return progressing(format!(
            "{} not ready yet",
            text::count(starting, "new replica")
        ));
    }
    ready_if(
        surplus == 0,
        format!("{} still to stop", text::count(surplus, "old replica")),
    )
}
