//! Finds the workload in a manifest.

use serde_json::{Value, json};
use skerry_model::{
    Invalid, ObjectKey, documents, invalid,
    inventory::Pod,
    limits,
    selector::{Labels, Selector},
    workload::{Nature, Workload},
};

use crate::table;

/// The workload that a stored manifest describes, if its kind is one.
pub(crate) fn describe(key: &ObjectKey, manifest: &Value, replicas: Option<u32>) -> Result<Option<Workload>, Invalid> {
    let kind = table::of(key);
    let Some((nature, pointer)) = kind.nature.zip(kind.template) else { return Ok(None) };
    let (template, spec) = (manifest.pointer(pointer).unwrap_or(&Value::Null), &manifest["spec"]);
    let mut pod = json!({"metadata": {"labels": template["metadata"]["labels"]}, "spec": template["spec"]});
    // A claim template takes the place of any volume of its name.
    let claims = spec["volumeClaimTemplates"].as_array().map_or(&[][..], Vec::as_slice);
    if let Some(volumes) = pod.pointer_mut("/spec/volumes").and_then(Value::as_array_mut) {
        volumes.retain(|volume| claims.iter().all(|claim| claim["metadata"]["name"] != volume["name"]));
    }
    documents::strip_nulls(&mut pod);
    let mut pod: Pod =
        invalid::typed(&pod).map_err(|bad| bad.under(&pointer.trim_start_matches('/').replace('/', ".")))?;
    pod.metadata.namespace = key.namespace().into();
    for claim in claims {
        pod.spec.volumes.push(invalid::typed(&json!({"ephemeral": {"volumeClaimTemplate": claim}}))?);
    }
    let mounts_claim = pod.spec.volumes.iter().any(|volume| volume.persistent_volume_claim.is_some());
    // A ReplicationController's selector is a plain map.
    let selector =
        invalid::typed(&spec["selector"]).or_else(|_| invalid::typed(&json!({"matchLabels": spec["selector"]})));
    Ok(Some(Workload {
        key: key.clone(),
        replicas: replicas.unwrap_or(1),
        nature: if nature == Nature::Stateless && mounts_claim { Nature::Stateful } else { nature },
        selector: selector.unwrap_or_default(),
        pod: pod.trimmed().into(),
    }))
}

/// Takes the count out of a manifest, so that scaling is not a new revision.
pub(crate) fn take_replicas(manifest: &mut Value) -> Result<u32, Invalid> {
    let written = manifest.get_mut("spec").and_then(Value::as_object_mut).and_then(|spec| spec.remove("replicas"));
    written.map_or(Ok(1), |count| replica_count(count.as_i64()).map_err(|invalid| invalid.under("spec.replicas")))
}

pub fn replica_count(count: Option<i64>) -> Result<u32, Invalid> {
    let count = count.and_then(|count| u32::try_from(count).ok()).filter(|count| *count <= limits::REPLICAS);
    count.ok_or_else(|| Invalid::at("", "expected a whole number from 0 to the limit of 1,000,000"))
}

/// The mistakes that every member would refuse.
pub(crate) fn validate(key: &ObjectKey, manifest: &Value) -> Result<(), Invalid> {
    let Some(pointer) = table::of(key).template else { return Ok(()) };
    let template = manifest.pointer(pointer).unwrap_or(&Value::Null);
    let path = format!("{pointer}/spec/containers")[1..].replace('/', ".");
    let containers = template["spec"]["containers"].as_array().filter(|containers| !containers.is_empty());
    let mut invalid = Invalid::default();
    for (i, container) in containers.ok_or_else(|| Invalid::at(&path, "at least one is required"))?.iter().enumerate() {
        for field in ["name", "image"].into_iter().filter(|field| container[field].as_str().is_none_or(str::is_empty)) {
            invalid.add(format!("{path}[{i}].{field}"), "required");
        }
    }
    if key.group() == "apps" {
        invalid.nest("spec.selector", selects_its_pods(&manifest["spec"]["selector"], template));
    }
    invalid.into_result()
}

fn selects_its_pods(selector: &Value, template: &Value) -> Result<(), Invalid> {
    let selector: Selector = if selector.is_null() { Selector::default() } else { invalid::typed(selector)? };
    let labels: Labels = invalid::typed(&template["metadata"]["labels"]).unwrap_or_default();
    match (selector.is_empty(), selector.matches(&labels)) {
        (true, _) => Err(Invalid::at("", "required")),
        (_, false) => Err(Invalid::at("", "it does not match the labels in spec.template.metadata.labels")),
        _ => Ok(()),
    }
}
