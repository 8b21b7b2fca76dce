//! Kubernetes' own types as a structural schema in which every field is optional.
//!
//! Nothing is required or defaulted but the keys of lists, so what is stored is what was written, and field managers
//! can share a list item by item. k8s-openapi leaves out how lists merge, so that is in the tables here, which a test
//! holds to a real API server's.

use k8s_openapi::api::apps::v1::DeploymentSpec;
use serde_json::{Map, Value, json};

/// By type and field. With no keys, a list is a set.
const LISTS: [(&str, &str, &[&str]); 14] = [
    ("PodSpec", "containers", &["name"]),
    ("PodSpec", "initContainers", &["name"]),
    ("PodSpec", "hostAliases", &["ip"]),
    ("PodSpec", "imagePullSecrets", &["name"]),
    ("PodSpec", "resourceClaims", &["name"]),
    ("PodSpec", "schedulingGates", &["name"]),
    (
        "PodSpec",
        "topologySpreadConstraints",
        &["topologyKey", "whenUnsatisfiable"],
    ),
    ("PodSpec", "volumes", &["name"]),
    ("Container", "env", &["name"]),
    ("Container", "ports", &["containerPort", "protocol"]),
    ("Container", "volumeDevices", &["devicePath"]),
    ("Container", "volumeMounts", &["mountPath"]),
    ("ResourceRequirements", "claims", &["name"]),
    ("ContainerRestartRuleOnExitCodes", "values", &[]),
];

/// Types that have one owner as a whole.
const ATOMIC: &str = "LabelSelector NodeSelector NodeSelectorTerm ConfigMapKeySelector SecretKeySelector FileKeySelector \
    ObjectFieldSelector ResourceFieldSelector LocalObjectReference TypedLocalObjectReference";

/// The count is the FleetDeployment's own, and a template cannot have ephemeral containers.
const LEFT_OUT: [(&str, &str); 2] = [
    ("DeploymentSpec", "replicas"),
    ("PodSpec", "ephemeralContainers"),
];

pub(super) fn deployment_spec() -> Value {
    let root = Value::from(schemars::schema_for!(DeploymentSpec));
    let mut schema = convert(&root["$defs"], "DeploymentSpec", &root);
    schema["description"] =
        "A Deployment's spec, or any part of it, without replicas. Members get only what is written.".into();
    schema
}

/// As a bare object, it would lose its labels.
pub(super) fn metadata(description: &str) -> Value {
    let strings = json!({"type": "object", "additionalProperties": {"type": "string"}});
    json!({"type": "object", "description": description, "properties": {"labels": strings, "annotations": strings}})
}

/// Whole descriptions would make the CRD too large for `kubectl apply`.
fn first_sentences(description: &str) -> &str {
    let paragraph = description.lines().next().unwrap_or_default();
    paragraph
        .match_indices(". ")
        .find(|(at, _)| *at > 60)
        .map_or(paragraph, |(at, _)| &paragraph[..=at])
}

fn convert(definitions: &Value, name: &str, schema: &Value) -> Value {
    let reference = schema["$ref"].as_str().and_then(|it| it.rsplit('/').next());
    let mut converted = match reference.map(|full| (full, full.rsplit('.').next().unwrap_or(full)))
    {
        // As an integer or a string, it would refuse `cpu: 0.5`.
        Some((_, "Quantity")) => json!({"x-kubernetes-preserve-unknown-fields": true}),
        Some((_, "IntOrString")) => json!({"x-kubernetes-int-or-string": true}),
        Some((_, "ObjectMeta")) => metadata(""),
        Some((full, name)) => convert(definitions, name, &definitions[full]),
        None => {
            let plain = ["type", "format"]
                .into_iter()
                .filter_map(|key| Some((key, schema.get(key)?.clone())));
            let inner = ["items", "additionalProperties"].into_iter();
            let inner =
                inner.filter_map(|key| Some((key, convert(definitions, "", schema.get(key)?))));
            let properties = schema["properties"]
                .as_object()
                .map(|all| ("properties", properties(definitions, name, all)));
            let atomic = ATOMIC
                .split_whitespace()
                .any(|it| it == name)
                .then(|| ("x-kubernetes-map-type", json!("atomic")));
            plain.chain(inner).chain(properties).chain(atomic).collect()
        }
    };
    if let Some(description) = schema["description"].as_str() {
        converted["description"] = first_sentences(description).into();
    }
    converted
}

fn properties(definitions: &Value, owner: &str, all: &Map<String, Value>) -> Value {
    let property = |(name, schema): (&String, &Value)| {
        let mut schema = convert(definitions, "", schema);
        match LISTS
            .iter()
            .find(|it| (it.0, it.1) == (owner, name))
            .map(|it| it.2)
        {
            Some([]) => schema["x-kubernetes-list-type"] = "set".into(),
            Some(keys) => {
                (
                    schema["x-kubernetes-list-type"],
                    schema["x-kubernetes-list-map-keys"],
                ) = (json!("map"), json!(keys));
                schema["items"]["required"] = keys
                    .iter()
                    .copied()
                    .filter(|key| *key != "protocol")
                    .collect();
            }
            None if (owner, &**name) == ("ContainerPort", "protocol") => {
                schema["default"] = "TCP".into()
            }
            None if (owner, &**name) == ("PodSpec", "nodeSelector") => {
                schema["x-kubernetes-map-type"] = "atomic".into()
            }
            None => {}
        }
        (name.clone(), schema)
    };
    all.iter()
        .filter(|(name, _)| !LEFT_OUT.contains(&(owner, name)))
        .map(property)
        .collect()
}
