//! The manifests that a resource stands for. They stay untyped, so that a zero is kept and nothing is filled in.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use skerry_model::kubernetes::selector::Selector;

use crate::kind::Kind;

/// As JSON.
pub(super) fn of(kind: Kind, object: &DynamicObject) -> Vec<Vec<u8>> {
    let spec = &object.data["spec"];
    if kind == Kind::Application {
        let manifests = spec["manifests"].as_array().into_iter().flatten();
        return manifests
            .filter_map(Value::as_str)
            .map(Into::into)
            .collect();
    }
    let mut deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": spec["metadata"], "spec": spec["deployment"]});
    (
        deployment["metadata"]["name"],
        deployment["spec"]["replicas"],
    ) = (object.name_any().into(), spec["replicas"].clone());
    for list in ["containers", "initContainers"] {
        let containers = deployment
            .pointer_mut(&format!("/spec/template/spec/{list}"))
            .and_then(Value::as_array_mut);
        let ports = containers
            .into_iter()
            .flatten()
            .filter_map(|it| it.get_mut("ports")?.as_array_mut())
            .flatten();
        // It is a list key, so the CRD must default it. The member would give it the same default.
        ports
            .filter_map(Value::as_object_mut)
            .for_each(|port| port.retain(|name, value| name != "protocol" || value != "TCP"));
    }
    vec![deployment.to_string().into()]
}

/// A FleetDeployment's, as `/scale` gives it to an autoscaler.
pub(super) fn selector(object: &DynamicObject) -> Option<String> {
    let selector =
        serde_json::from_value::<Selector>(object.data["spec"]["deployment"]["selector"].clone());
    selector.ok().map(|selector| selector.to_string())
}
