//! The health checks of the built-in kinds that configure or extend a cluster. Each function takes
//! a live object of the kind for which it is named.
//!
//! The state `Applied` means that an object exists, but is not known to be either ready or in
//! trouble.

use serde_json::Value;
use skerry_model::{
    observed::status::{Health, State},
    text,
};

use super::{condition, explained_by, ready_if, ready_if_condition};
use crate::health::{GENERATION_NOT_OBSERVED, observed_generation, progressing};

pub(crate) fn custom_resource_definition(object: &Value) -> Health {
    ready_if(
        condition(object, "Established", "True").is_some(),
        "it is not established yet",
    )
}

pub(crate) fn api_service(object: &Value) -> Health {
    ready_if_condition(object, "Available")
}

/// The API server sets the phase as it creates the namespace, so there is never a phase to wait
/// for.
pub(crate) fn namespace(object: &Value) -> Health {
    ready_if(
        object["status"]["phase"] != "Terminating",
        "it is being deleted",
    )
}

pub(crate) fn node(object: &Value) -> Health {
    ready_if_condition(object, "Ready")
}

/// Admission enforces the limits in `status.hard`, to which the quota controller copies those of
/// the spec.
pub(crate) fn quota(object: &Value) -> Health {
    ready_if(
        object["status"]["hard"] == object["spec"]["hard"],
        "its limits are not enforced yet",
    )
}

/// A policy is enforced in spite of type warnings, but an expression that has one may fail on every
/// request.
pub(crate) fn admission_policy(object: &Value) -> Health {
    if observed_generation(&object["status"]).is_none() {
        return progressing(GENERATION_NOT_OBSERVED);
    }
    match object["status"]["typeChecking"]["expressionWarnings"][0]["fieldRef"].as_str() {
        Some(field) => Health::new(
            State::Applied,
            text::sanitize(&format!("{field} has a type warning")),
        ),
        None => Health::READY,
    }
}

pub(crate) fn flow_schema(object: &Value) -> Health {
    if let Some(dangling) = condition(object, "Dangling", "True") {
        return explained_by(State::Degraded, dangling);
    }
    ready_if(
        condition(object, "Dangling", "False").is_some(),
        GENERATION_NOT_OBSERVED,
    )
}

pub(crate) fn signing_request(object: &Value) -> Health {
    if let Some(failure) = denied_or_failed(object) {
        return failure;
    }
    if condition(object, "Approved", "True").is_none() {
        return progressing("it is not approved yet");
    }
    ready_if(
        object["status"]["certificate"].is_string(),
        "its certificate is not issued yet",
    )
}

pub(crate) fn pod_certificate_request(object: &Value) -> Health {
    denied_or_failed(object).unwrap_or_else(|| ready_if_condition(object, "Issued"))
}

/// A request for a certificate that was denied or has failed is never tried again.
fn denied_or_failed(request: &Value) -> Option<Health> {
    let refused =
        condition(request, "Denied", "True").or_else(|| condition(request, "Failed", "True"))?;
    Some(explained_by(State::Failed, refused))
}

pub(crate) fn storage_version(object: &Value) -> Health {
    ready_if_condition(object, "AllEncodingVersionsEqual")
}

pub(crate) fn storage_migration(object: &Value) -> Health {
    match condition(object, "Failed", "True") {
        Some(failed) => explained_by(State::Failed, failed),
        None => ready_if_condition(object, "Succeeded"),
    }
}
