//! Refuses an override that changes what must be the same in every cluster, or that gives a
//! manifest more privileges than were checked when it was accepted.
//!
//! An override is a change to the manifests for some clusters, and is part of an application's
//! policy.

use serde_json::Value;
use skerry_model::Invalid;

use crate::{
    accept::server_fields,
    manifest::{Manifest, annotations, cluster_values, privilege, secret},
    table,
};

/// Compares a manifest with the body that overrides have `changed` it to.
pub(super) fn check(original: &Manifest, changed: &Value) -> Result<(), Invalid> {
    let key = &original.object.key;
    let body: &Value = &original.body;
    for path in ["apiVersion", "kind", "metadata.name", "metadata.namespace"] {
        require_unchanged(body, changed, path, "an object's identity")?;
    }
    if let Some(count_path) = table::count_path(key, original.workload_paths.as_deref()) {
        let what = "a count; use the policy's replicas.preferences";
        require_unchanged(body, changed, count_path.as_str(), what)?;
    }
    for field in table::of(key).divided {
        let what = "what Skerry divides over the fleet";
        require_unchanged(body, changed, &format!("spec.{field}"), what)?;
    }
    if secret::is_secret(key) {
        for field in secret::VALUE_FIELDS {
            let what = "a Secret's values, since a policy is not stored encrypted";
            require_unchanged(body, changed, field, what)?;
        }
    }
    for name in annotations::ORDERING {
        require_annotation_unchanged(body, changed, name)?;
    }
    require_annotation_unchanged(body, changed, cluster_values::ANNOTATION)?;

    if privilege::is_privileged(changed) && !privilege::is_privileged(body) {
        return Err(Invalid::at(
            "",
            "an override cannot give the first access to the node; put that in the manifest",
        ));
    }
    let mut stripped = changed.clone();
    server_fields::strip(key, &mut stripped);
    if stripped != *changed {
        return Err(Invalid::at(
            "",
            "an override cannot set status, Skerry's markers or what an API server fills in",
        ));
    }
    Ok(())
}

/// Fails if the field at a dotted path has changed. `what` describes the field in the error.
fn require_unchanged(before: &Value, after: &Value, path: &str, what: &str) -> Result<(), Invalid> {
    let pointer = format!("/{}", path.replace('.', "/"));
    if before.pointer(&pointer) != after.pointer(&pointer) {
        return Err(Invalid::at(
            path,
            format!("an override cannot change {what}"),
        ));
    }
    Ok(())
}

fn require_annotation_unchanged(before: &Value, after: &Value, name: &str) -> Result<(), Invalid> {
    if before["metadata"]["annotations"][name] != after["metadata"]["annotations"][name] {
        return Err(Invalid::at(
            format!("metadata.annotations.{name}"),
            "an override cannot change this annotation; put it in the manifest",
        ));
    }
    Ok(())
}
