//! Builds the manifests that an Application or a FleetDeployment stands for. They stay untyped, so
//! that an explicit zero is kept and no default is filled in.
//!
//! An Application lists its manifests. A FleetDeployment is shorthand for an application that is
//! one Deployment, whose `replicas` is the count for the whole fleet.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use skerry_model::kubernetes::selector::Selector;

use crate::kind::Kind;

/// Returns each of the resource's manifests as JSON.
pub(super) fn to_json(kind: Kind, object: &DynamicObject) -> Vec<Vec<u8>> {
    if kind != Kind::Application {
        return vec![deployment(object).to_string().into()];
    }
    // The hub's cache holds each manifest as a string of unparsed JSON.
    let Some(manifests) = object.data["spec"]["manifests"].as_array() else {
        return Vec::new();
    };
    manifests
        .iter()
        .filter_map(Value::as_str)
        .map(Into::into)
        .collect()
}

/// Builds the Deployment that a FleetDeployment stands for.
fn deployment(object: &DynamicObject) -> Value {
    let spec = &object.data["spec"];
    let mut deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": spec["metadata"],
        "spec": spec["deployment"],
    });
    deployment["metadata"]["name"] = object.name_any().into();
    deployment["spec"]["replicas"] = spec["replicas"].clone();
    for list in ["containers", "initContainers"] {
        let pointer = format!("/spec/template/spec/{list}");
        if let Some(Value::Array(containers)) = deployment.pointer_mut(&pointer) {
            for container in containers {
                remove_default_protocols(container);
            }
        }
    }
    deployment
}

/// Removes `protocol: TCP` from a container's ports. The CRD has to default that field because it
/// is a list key, and the member cluster gives it the same default.
fn remove_default_protocols(container: &mut Value) {
    let Some(Value::Array(ports)) = container.get_mut("ports") else {
        return;
    };
    for port in ports.iter_mut().filter_map(Value::as_object_mut) {
        port.retain(|name, value| name != "protocol" || value != "TCP");
    }
}

/// Returns a FleetDeployment's selector, in the form in which `/scale` gives it to an autoscaler.
pub(super) fn selector(object: &DynamicObject) -> Option<String> {
    let selector =
        serde_json::from_value::<Selector>(object.data["spec"]["deployment"]["selector"].clone());
    selector.ok().map(|selector| selector.to_string())
}
