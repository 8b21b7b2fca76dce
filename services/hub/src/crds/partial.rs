//! Turns Kubernetes' own types into a structural schema in which every field is optional.
//!
//! Nothing is required or defaulted but the keys of lists, so what is stored is what was written,
//! and field managers can share a list item by item. k8s-openapi leaves out how lists merge, so the
//! tables here say that, and a test compares them with a real API server's.

use k8s_openapi::api::apps::v1::DeploymentSpec;
use serde_json::{Map, Value, json};

/// The lists that merge item by item, each as its type, its field and the keys of its items. A list
/// with no keys is a set.
const LIST_KEYS: [(&str, &str, &[&str]); 14] = [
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

/// The types that one field manager owns as a whole, separated by spaces.
const ATOMIC_TYPES: &str = "LabelSelector NodeSelector NodeSelectorTerm ConfigMapKeySelector SecretKeySelector FileKeySelector \
    ObjectFieldSelector ResourceFieldSelector LocalObjectReference TypedLocalObjectReference";

/// The fields that the schema leaves out, each with its type. A FleetDeployment has its own replica
/// count, and a pod template cannot have ephemeral containers.
const OMITTED_FIELDS: [(&str, &str); 2] = [
    ("DeploymentSpec", "replicas"),
    ("PodSpec", "ephemeralContainers"),
];

/// Returns the schema of a FleetDeployment's `spec.deployment`.
pub(super) fn deployment_spec() -> Value {
    let root = Value::from(schemars::schema_for!(DeploymentSpec));
    let mut schema = convert(&root["$defs"], "DeploymentSpec", &root);
    schema["description"] =
        "A Deployment's spec, or any part of it, without replicas. Members get only what is written.".into();
    schema
}

/// Returns the schema of embedded metadata. If it were a bare object, the API server would prune
/// its labels and annotations.
pub(super) fn metadata(description: &str) -> Value {
    let strings = json!({"type": "object", "additionalProperties": {"type": "string"}});
    json!({"type": "object", "description": description, "properties": {"labels": strings, "annotations": strings}})
}

/// Shortens a description, because whole ones would make the CRD too large for `kubectl apply`.
fn first_sentences(description: &str) -> &str {
    let paragraph = description.lines().next().unwrap_or_default();
    paragraph
        .match_indices(". ")
        .find(|(at, _)| *at > 60)
        .map_or(paragraph, |(at, _)| &paragraph[..=at])
}

/// Converts a JSON Schema, with its references into `definitions` inlined. `type_name` is the
/// Kubernetes type that it describes, or empty if it is not a named type.
fn convert(definitions: &Value, type_name: &str, schema: &Value) -> Value {
    let mut converted = match schema["$ref"].as_str() {
        Some(reference) => convert_reference(definitions, reference),
        None => convert_inline(definitions, type_name, schema),
    };
    if let Some(description) = schema["description"].as_str() {
        converted["description"] = first_sentences(description).into();
    }
    converted
}

fn convert_reference(definitions: &Value, reference: &str) -> Value {
    let full_name = reference.rsplit('/').next().unwrap_or(reference);
    match full_name.rsplit('.').next().unwrap_or(full_name) {
        // If a quantity were an integer or a string, the API server would refuse `cpu: 0.5`.
        "Quantity" => json!({"x-kubernetes-preserve-unknown-fields": true}),
        "IntOrString" => json!({"x-kubernetes-int-or-string": true}),
        "ObjectMeta" => metadata(""),
        type_name => convert(definitions, type_name, &definitions[full_name]),
    }
}

fn convert_inline(definitions: &Value, type_name: &str, schema: &Value) -> Value {
    let mut converted = json!({});
    for key in ["type", "format"] {
        if let Some(value) = schema.get(key) {
            converted[key] = value.clone();
        }
    }
    for key in ["items", "additionalProperties"] {
        if let Some(inner) = schema.get(key) {
            converted[key] = convert(definitions, "", inner);
        }
    }
    if let Some(properties) = schema["properties"].as_object() {
        converted["properties"] = convert_properties(definitions, type_name, properties);
    }
    if ATOMIC_TYPES
        .split_whitespace()
        .any(|atomic| atomic == type_name)
    {
        converted["x-kubernetes-map-type"] = json!("atomic");
    }
    converted
}

fn convert_properties(
    definitions: &Value,
    type_name: &str,
    properties: &Map<String, Value>,
) -> Value {
    let mut converted = Map::new();
    for (field, schema) in properties {
        if OMITTED_FIELDS.contains(&(type_name, field)) {
            continue;
        }
        let mut schema = convert(definitions, "", schema);
        add_merge_rules(&mut schema, type_name, field);
        converted.insert(field.clone(), schema);
    }
    converted.into()
}

/// Adds to a field's schema what server-side apply needs to merge the field as it would in a real
/// Deployment.
fn add_merge_rules(schema: &mut Value, type_name: &str, field: &str) {
    let list = LIST_KEYS
        .iter()
        .find(|(owner, name, _)| *owner == type_name && *name == field);
    match list {
        Some((_, _, [])) => schema["x-kubernetes-list-type"] = "set".into(),
        Some((_, _, keys)) => {
            schema["x-kubernetes-list-type"] = json!("map");
            schema["x-kubernetes-list-map-keys"] = json!(keys);
            // A list key must be required or have a default, and only `protocol` has a default.
            schema["items"]["required"] = keys
                .iter()
                .copied()
                .filter(|key| *key != "protocol")
                .collect();
        }
        None => match (type_name, field) {
            ("ContainerPort", "protocol") => schema["default"] = "TCP".into(),
            ("PodSpec", "nodeSelector") => schema["x-kubernetes-map-type"] = "atomic".into(),
            _ => {}
        },
    }
}
