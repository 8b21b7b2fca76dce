//! The health checks of volumes, devices and the claims on them. Each function takes a live object
//! of the kind for which it is named.
//!
//! The state `Applied` means that an object exists, but is not known to be either ready or in
//! trouble.

use serde_json::Value;
use skerry_model::observed::status::{Health, State};

use super::{explained_by, ready_if};
use crate::health::progressing;

/// Kubernetes puts this annotation on a claim once it has asked a provisioner for a volume.
pub(crate) const PROVISIONER_ANNOTATION: &str = "volume.kubernetes.io/storage-provisioner";

/// A pending claim for which no provisioner has been asked is waiting for its first consumer. It
/// counts as ready, since it stays pending until a pod uses it.
pub(crate) fn volume_claim(object: &Value) -> Health {
    let has_class = object["spec"]["storageClassName"]
        .as_str()
        .is_some_and(|class| !class.is_empty());
    let waits_for_consumer = has_class
        && object["metadata"]["annotations"]
            .get(PROVISIONER_ANNOTATION)
            .is_none();
    match object["status"]["phase"].as_str() {
        Some("Lost") => Health::new(State::Failed, "its volume is lost"),
        phase => ready_if(
            phase == Some("Bound") || waits_for_consumer,
            "it has no volume yet",
        ),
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
        _ => progressing("it is not available yet"),
    }
}

pub(crate) fn attachment(object: &Value) -> Health {
    let error = &object["status"]["attachError"];
    if error.is_object() {
        return explained_by(State::Degraded, error);
    }
    ready_if(
        object["status"]["attached"] == true,
        "it is not attached yet",
    )
}

/// Devices are allocated when the first pod that uses the claim is scheduled. That pod's workload
/// shows any failure.
pub(crate) fn resource_claim(object: &Value) -> Health {
    if object["status"]["allocation"].is_object() {
        return Health::READY;
    }
    Health::new(
        State::Applied,
        "no device is allocated to it until a pod that uses it is scheduled",
    )
}
