//! The health of the built-in kinds that run pods, and of those that scale and protect them.

use serde_json::Value;
use skerry_model::{
    status::{Health, State},
    text,
};

use super::{because, condition, ready_if, waiting};

fn count(object: &Value, field: &str) -> u64 {
    object["status"][field].as_u64().unwrap_or(0)
}

fn wanted(object: &Value) -> u64 {
    object["spec"]["replicas"].as_u64().unwrap_or(1)
}

/// The first of the counters that is short of `goal`.
fn short(object: &Value, goal: u64, counters: &[(&str, &str)]) -> Option<Health> {
    let (field, word) = counters
        .iter()
        .find(|(field, _)| count(object, field) < goal)?;
    let refused = condition(object, "ReplicaFailure", "True")
        .map(|condition| because(State::Degraded, condition));
    Some(refused.unwrap_or_else(|| waiting(format!("{} of {goal} {word}", count(object, field)))))
}

fn surplus(object: &Value) -> Health {
    let extra = count(object, "replicas").saturating_sub(wanted(object));
    let starting = count(object, "replicas").saturating_sub(count(object, "availableReplicas"));
    if extra > 0 && starting > 0 {
        return waiting(format!(
            "{} not ready yet",
            text::count(starting, "new replica")
        ));
    }
    ready_if(
        extra == 0,
        format!("{} still to stop", text::count(extra, "old replica")),
    )
}

pub(crate) fn deployment(object: &Value) -> Health {
    let counters = [
        ("updatedReplicas", "updated"),
        ("availableReplicas", "available"),
    ];
    let health = short(object, wanted(object), &counters).unwrap_or_else(|| surplus(object));
    if health.state != State::Ready
        && let Some(stuck) = condition(object, "Progressing", "False")
        && stuck["reason"] == "ProgressDeadlineExceeded"
    {
        return because(State::Failed, stuck);
    }
    health
}

pub(crate) fn replica_set(object: &Value) -> Health {
    short(
        object,
        wanted(object),
        &[("availableReplicas", "available")],
    )
    .unwrap_or_else(|| surplus(object))
}

pub(crate) fn stateful_set(object: &Value) -> Health {
    let strategy = &object["spec"]["updateStrategy"];
    let held_back = match strategy["type"].as_str() {
        Some("OnDelete") => wanted(object),
        _ => strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0),
    };
    short(object, wanted(object), &[("readyReplicas", "ready")])
        .or_else(|| {
            short(
                object,
                wanted(object).saturating_sub(held_back),
                &[("updatedReplicas", "updated")],
            )
        })
        .unwrap_or_else(|| surplus(object))
}

pub(crate) fn daemon_set(object: &Value) -> Health {
    let counters = [
        ("updatedNumberScheduled", "updated"),
        ("numberAvailable", "available"),
    ];
    let on_delete = object["spec"]["updateStrategy"]["type"] == "OnDelete";
    short(
        object,
        count(object, "desiredNumberScheduled"),
        &counters[on_delete.into()..],
    )
    .unwrap_or(Health::READY)
}

pub(crate) fn job(object: &Value) -> Health {
    let done = condition(object, "Complete", "True").is_some() || object["spec"]["suspend"] == true;
    condition(object, "Failed", "True")
        .map_or_else(|| ready_if(done, "running"), |c| because(State::Failed, c))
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

pub(crate) fn budget(object: &Value) -> Health {
    let (healthy, desired) = (
        count(object, "currentHealthy"),
        count(object, "desiredHealthy"),
    );
    ready_if(
        healthy >= desired,
        format!("{healthy} of the {desired} pods that it needs are healthy"),
    )
}

/// An autoscaler that can reach its target holds it within the bounds, with or without metrics. Metrics are missing
/// whenever pods are new, so they must not decide whether a rollout goes on.
pub(crate) fn autoscaler(object: &Value) -> Health {
    if let Some(unable) = condition(object, "AbleToScale", "False") {
        return because(State::Degraded, unable);
    }
    if let Some(inactive) = condition(object, "ScalingActive", "False")
        && (inactive["reason"] == "InvalidSelector" || inactive["reason"] == "AmbiguousSelector")
    {
        return because(State::Degraded, inactive);
    }
    if condition(object, "AbleToScale", "True").is_some() {
        return Health::READY;
    }
    // The controller takes up to its sync period to look at a new autoscaler, and no pod waits for that.
    Health::new(State::Applied, "its controller has not reported on it yet")
}
