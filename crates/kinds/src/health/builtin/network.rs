//! The health checks of the built-in kinds that give out addresses. Each function takes a live
//! object of the kind for which it is named.

use serde_json::Value;
use skerry_model::observed::status::Health;

use super::{ready_if, ready_if_condition};

/// Only a Service of the type LoadBalancer has to wait for an address, as an Ingress does.
pub(crate) fn service(object: &Value) -> Health {
    if object["spec"]["type"] == "LoadBalancer" {
        ingress(object)
    } else {
        Health::READY
    }
}

pub(crate) fn ingress(object: &Value) -> Health {
    ready_if(
        object["status"]["loadBalancer"]["ingress"].get(0).is_some(),
        "it has no address yet",
    )
}

pub(crate) fn service_cidr(object: &Value) -> Health {
    ready_if_condition(object, "Ready")
}
