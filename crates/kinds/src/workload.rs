//! Finds the workload in a manifest.

use serde_json::{Value, json};
use skerry_model::{
    Invalid, LabelSet, ObjectKey, documents, invalid,
    inventory::{ASSUME_SCHEDULABLE, Pod},
    kind_rule::FieldPath,
    limits,
    selector::Selector,
    workload::{Workload, WorkloadClass},
};

use crate::{accept::Manifest, interpret::template_pointer, table};

fn nature(manifest: &Manifest) -> Option<WorkloadClass> {
    if manifest.hook.is_some() {
        return None;
    }
    let Some(shape) = &manifest.workload_paths else {
        return table::of(&manifest.object.key).class;
    };
    Some(
        match (
            &shape.replicas,
            shape.stateful || manifest.body["spec"]["volumeClaimTemplates"].is_array(),
        ) {
            (None, _) => WorkloadClass::Single,
            (_, true) => WorkloadClass::Stateful,
            (_, false) => WorkloadClass::Stateless,
        },
    )
}

/// The workload that a stored manifest describes, if its kind is one.
pub(crate) fn describe(manifest: &Manifest) -> Result<Option<Workload>, Invalid> {
    let Some(nature) = nature(manifest) else {
        return Ok(None);
    };
    let pointer = template_pointer(&manifest.object.key, manifest.workload_paths.as_deref());
    let (key, spec) = (&manifest.object.key, &manifest.body["spec"]);
    let template = pointer
        .as_ref()
        .and_then(|pointer| manifest.body.pointer(pointer))
        .unwrap_or(&Value::Null);
    let pointer = pointer.unwrap_or_default();
    let mut pod =
        json!({"metadata": {"labels": template["metadata"]["labels"]}, "spec": template["spec"]});
    if manifest.workload_paths.is_some() && template["containers"].is_array() {
        pod["spec"] = template.clone();
    }
    // A claim template takes the place of any volume of its name.
    let claims = spec["volumeClaimTemplates"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    if let Some(volumes) = pod
        .pointer_mut("/spec/volumes")
        .and_then(Value::as_array_mut)
    {
        volumes.retain(|volume| {
            claims
                .iter()
                .all(|claim| claim["metadata"]["name"] != volume["name"])
        });
    }
    documents::strip_nulls(&mut pod);
    let mut pod: Pod = invalid::typed(&pod)
        .map_err(|bad| bad.under(&pointer.trim_start_matches('/').replace('/', ".")))?;
    pod.metadata.namespace = key.namespace().into();
    if let Some(value) = manifest.body["metadata"]["annotations"][ASSUME_SCHEDULABLE].as_str() {
        pod.metadata
            .annotations
            .insert(ASSUME_SCHEDULABLE.into(), value.into());
    }
    for claim in claims {
        pod.spec.volumes.push(invalid::typed(
            &json!({"ephemeral": {"volumeClaimTemplate": claim}}),
        )?);
    }
    let mounts_claim = pod
        .spec
        .volumes
        .iter()
        .any(|volume| volume.persistent_volume_claim.is_some());
    // A ReplicationController's selector is a plain map.
    let selector: Result<Selector, _> = invalid::typed(&spec["selector"])
        .or_else(|_| invalid::typed(&json!({"matchLabels": spec["selector"]})));
    let own_labels = || Selector {
        match_labels: pod.metadata.labels.to_map(),
        ..Selector::default()
    };
    let selector = selector
        .ok()
        .filter(|it| !it.is_empty())
        .or_else(|| manifest.workload_paths.as_ref().map(|_| own_labels()));
    Ok(Some(Workload {
        key: key.clone(),
        overridden: Default::default(),
        replicas: manifest.replicas.unwrap_or(1),
        class: if nature == WorkloadClass::Stateless && mounts_claim {
            WorkloadClass::Stateful
        } else {
            nature
        },
        selector: selector.unwrap_or_default().into(),
        pod: pod.trimmed().into(),
    }))
}

/// Takes the count out of a manifest, so that scaling is not a new revision.
pub(crate) fn take_replicas(
    path: &FieldPath,
    manifest: &mut Value,
) -> Result<Option<u32>, Invalid> {
    path.take(manifest)
        .map(|count| replica_count(count.as_i64()).map_err(|it| it.under(path.as_str())))
        .transpose()
}

pub fn replica_count(count: Option<i64>) -> Result<u32, Invalid> {
    let count = count
        .and_then(|count| u32::try_from(count).ok())
        .filter(|count| *count <= limits::REPLICAS);
    count.ok_or_else(|| {
        Invalid::at(
            "",
            "expected a whole number from 0 to the limit of 1,000,000",
        )
    })
}

/// The mistakes that every member would refuse.
pub(crate) fn validate(key: &ObjectKey, manifest: &Value) -> Result<(), Invalid> {
    let Some(pointer) = table::of(key).template else {
        return Ok(());
    };
    let template = manifest.pointer(pointer).unwrap_or(&Value::Null);
    let path = format!("{pointer}/spec/containers")[1..].replace('/', ".");
    let containers = template["spec"]["containers"]
        .as_array()
        .filter(|containers| !containers.is_empty());
    let mut invalid = Invalid::default();
    for (i, container) in containers
        .ok_or_else(|| Invalid::at(&path, "at least one is required"))?
        .iter()
        .enumerate()
    {
        for field in ["name", "image"]
            .into_iter()
            .filter(|field| container[field].as_str().is_none_or(str::is_empty))
        {
            invalid.add(format!("{path}[{i}].{field}"), "required");
        }
    }
    if key.group() == "apps" {
        invalid.nest(
            "spec.selector",
            selects_its_pods(&manifest["spec"]["selector"], template),
        );
    }
    invalid.into_result()
}

fn selects_its_pods(selector: &Value, template: &Value) -> Result<(), Invalid> {
    let selector: Selector = if selector.is_null() {
        Selector::default()
    } else {
        invalid::typed(selector)?
    };
    let labels: LabelSet = invalid::typed(&template["metadata"]["labels"]).unwrap_or_default();
    match (selector.is_empty(), selector.matches(&labels)) {
        (true, _) => Err(Invalid::at("", "required")),
        (_, false) => Err(Invalid::at(
            "",
            "it does not match the labels in spec.template.metadata.labels",
        )),
        _ => Ok(()),
    }
}
