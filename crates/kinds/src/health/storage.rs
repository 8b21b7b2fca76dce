//! The health of volumes, devices and the claims on them.

use serde_json::Value;
use skerry_model::status::{Health, State};

use super::{because, ready_if, waiting};

/// Kubernetes puts this on a claim once it has asked for a volume.
pub(crate) const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

/// A pending claim whose class has not been asked for a volume is waiting for its first consumer.
pub(crate) fn claim(object: &Value) -> Health {
    let has_class = object["spec"]["storageClassName"]
        .as_str()
        .is_some_and(|class| !class.is_empty());
    let unasked = has_class && object["metadata"]["annotations"].get(PROVISIONER).is_none();
    match object["status"]["phase"].as_str() {
        Some("Lost") => Health::new(State::Failed, "its volume is lost"),
        phase => ready_if(phase == Some("Bound") || unasked, "it has no volume yet"),
    }
}

pub(crate) fn volume(object: &Value) -> Health {
    match object["status"]["phase"].as_str() {
        Some("Available" | "Bound") => Health::READY,
        Some("Released") => Health::new(
            State::Degraded,
            "its claim was deleted, and no other can bind to it",
        ),
        Some("Failed") => Health::new(State::Degraded, "it could not be reclaimed"),
        _ => waiting("it is not available yet"),
    }
}

pub(crate) fn attachment(object: &Value) -> Health {
    let error = &object["status"]["attachError"];
    if error.is_object() {
        return because(State::Degraded, error);
    }
    ready_if(
        object["status"]["attached"] == true,
        "it is not attached yet",
    )
}

/// Devices are allocated when the first pod that uses the claim is scheduled. That pod's workload shows any failure.
pub(crate) fn resource_claim(object: &Value) -> Health {
    if object["status"]["allocation"].is_object() {
        return Health::READY;
    }
    Health::new(
        State::Applied,
        "no device is allocated to it until a pod that uses it is scheduled",
    )
}
