//! Finds the mistakes in a manifest that every member cluster would refuse, so that the user hears
//! of them before anything is stored.

use serde_json::Value;
use skerry_model::{
    Invalid, LabelSet, ObjectKey, ObjectRef,
    input::invalid,
    kubernetes::selector::{Labels, Selector, validate_labels},
};

use super::schema;
pub(crate) use super::schema::UnknownFields;
use crate::{
    contents::divided_fields,
    manifest::secret,
    table,
    untyped::{items, string},
};

/// Checks a manifest against its kind's schema, and then checks its metadata, its pod template, the
/// numbers that Skerry divides over clusters (such as an autoscaler's bounds) and a Secret's
/// values.
pub(crate) fn validate(
    object: &ObjectRef,
    body: &Value,
    unknown_fields: UnknownFields,
) -> Result<(), Invalid> {
    let key = &object.key;
    if let Some(kind_schema) = table::of(key).schema
        && kind_schema.version == object.version
    {
        schema::check(&kind_schema.json(), body, unknown_fields)?;
    }
    validate_metadata(&body["metadata"]).map_err(|invalid| invalid.under("metadata"))?;
    validate_pod_template(key, body)?;
    divided_fields::validate(key, body).map_err(|invalid| invalid.under("spec"))?;
    if secret::is_secret(key) {
        secret::validate(body)?;
    }
    Ok(())
}

fn validate_metadata(metadata: &Value) -> Result<(), Invalid> {
    let mut invalid = Invalid::default();
    if let Some(labels) = metadata.get("labels") {
        let labels = invalid::typed::<Labels>(labels);
        invalid.nest("labels", labels.and_then(|labels| validate_labels(&labels)));
    }
    // Annotations need only be a map of strings, which is what `Labels` is.
    if let Some(annotations) = metadata.get("annotations") {
        invalid.nest(
            "annotations",
            invalid::typed::<Labels>(annotations).map(drop),
        );
    }
    invalid.into_result()
}

/// Checks that a built-in workload has containers, that each has a name and an image, and that its
/// selector matches its pods.
fn validate_pod_template(key: &ObjectKey, body: &Value) -> Result<(), Invalid> {
    let Some(pointer) = table::of(key).template else {
        return Ok(());
    };
    let template = body.pointer(pointer).unwrap_or(&Value::Null);
    let path = format!("{pointer}/spec/containers")[1..].replace('/', ".");
    let containers = items(&template["spec"]["containers"]);
    if containers.is_empty() {
        return Err(Invalid::at(&path, "at least one is required"));
    }
    let mut invalid = Invalid::default();
    for (index, container) in containers.iter().enumerate() {
        for field in ["name", "image"] {
            if string(&container[field]).is_empty() {
                invalid.add(format!("{path}[{index}].{field}"), "required");
            }
        }
    }
    if key.group() == "apps" {
        invalid.nest(
            "spec.selector",
            validate_selector(&body["spec"]["selector"], template),
        );
    }
    invalid.into_result()
}

fn validate_selector(selector: &Value, template: &Value) -> Result<(), Invalid> {
    let selector: Selector = if selector.is_null() {
        Selector::default()
    } else {
        invalid::typed(selector)?
    };
    if selector.is_empty() {
        return Err(Invalid::at("", "required"));
    }
    let labels: LabelSet = invalid::typed(&template["metadata"]["labels"]).unwrap_or_default();
    if !selector.matches(&labels) {
        return Err(Invalid::at(
            "",
            "it does not match the labels in spec.template.metadata.labels",
        ));
    }
    Ok(())
}
