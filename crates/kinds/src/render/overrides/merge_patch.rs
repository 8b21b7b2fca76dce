//! Merges the `patch` of an override (a change to the manifests for some clusters) into a manifest,
//! in the manner of Kubernetes' strategic merge patch.
//!
//! Maps merge field by field, and the well-known lists merge item by item. A field that the patch
//! deletes becomes a null, which the caller must strip.

use serde_json::{Map, Value, json};
use skerry_model::Invalid;

use crate::untyped;

/// The field in which a patch gives a [`Directive`].
const DIRECTIVE: &str = "$patch";

/// What a patch asks for, in place of a merge, with the map or the list item that holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Directive {
    Delete,
    Replace,
}

fn directive(patch: &Map<String, Value>) -> Result<Option<Directive>, Invalid> {
    let Some(written) = patch.get(DIRECTIVE) else {
        return Ok(None);
    };
    match written.as_str() {
        Some("delete") => Ok(Some(Directive::Delete)),
        Some("replace") => Ok(Some(Directive::Replace)),
        _ => Err(Invalid::at(DIRECTIVE, "expected delete or replace")),
    }
}

/// The fields that identify an item of the list `parent.<list>`. A list that has none is replaced
/// whole, as in Kubernetes.
fn merge_keys(list: &str, parent: &Value) -> &'static [&'static str] {
    match list {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets"
        | "resourceClaims" | "claims" | "schedulingGates" | "secrets" | "webhooks" => &["name"],
        "volumeMounts" => &["mountPath"],
        "volumeDevices" => &["devicePath"],
        "hostAliases" => &["ip"],
        "topologySpreadConstraints" => &["topologyKey", "whenUnsatisfiable"],
        // A container has a name, and a Service's spec has none.
        "ports" if parent.get("name").is_some() => &["containerPort", "protocol"],
        "ports" => &["port", "protocol"],
        _ => &[],
    }
}

/// Merges the fields of `patch` into the map `base`.
pub(super) fn merge_fields(base: &mut Value, patch: &Map<String, Value>) -> Result<(), Invalid> {
    if !base.is_object() || directive(patch)? == Some(Directive::Replace) {
        *base = Map::new().into();
    }
    // `merge_keys` tells a container's ports from a Service's by the `name` beside them, so the
    // name is merged first.
    if let Some(value) = patch.get("name") {
        merge_field(base, "name", value)?;
    }
    for (name, value) in patch {
        if name != "name" && name != DIRECTIVE {
            merge_field(base, name, value)?;
        }
    }
    Ok(())
}

fn merge_field(parent: &mut Value, name: &str, patch: &Value) -> Result<(), Invalid> {
    let keys = merge_keys(name, parent);
    merge_value(&mut parent[name], patch, keys).map_err(|invalid| invalid.under(name))
}

/// Merges a patch of any type. `keys` identify the items if it is a list.
fn merge_value(base: &mut Value, patch: &Value, keys: &[&str]) -> Result<(), Invalid> {
    match patch {
        Value::Object(fields) if directive(fields)? == Some(Directive::Delete) => {
            *base = Value::Null;
        }
        Value::Object(fields) => merge_fields(base, fields)?,
        Value::Array(items) => *base = merged_list(base, items, keys)?.into(),
        scalar => *base = scalar.clone(),
    }
    Ok(())
}

fn merged_list(base: &Value, patch: &[Value], keys: &[&str]) -> Result<Vec<Value>, Invalid> {
    // An item that holds nothing but this directive asks for the whole list to be replaced.
    let replace_marker = json!({DIRECTIVE: "replace"});
    let is_keyed = !keys.is_empty() && patch.iter().all(Value::is_object);
    let mut list = Vec::new();
    if is_keyed && !patch.contains(&replace_marker) {
        list = untyped::items(base).to_vec();
    }
    for (index, item) in patch.iter().enumerate() {
        if *item == replace_marker {
            continue;
        }
        let result = if is_keyed {
            merge_keyed_item(&mut list, item, keys)
        } else {
            append_item(&mut list, item)
        };
        result.map_err(|invalid| invalid.under(&format!("[{index}]")))?;
    }
    Ok(list)
}

/// Adds an item to a list that has no keys.
fn append_item(list: &mut Vec<Value>, item: &Value) -> Result<(), Invalid> {
    if item.get(DIRECTIVE).is_some() {
        return Err(Invalid::at(
            DIRECTIVE,
            "this list has no keys; give it whole, or use a jsonPatch",
        ));
    }
    list.push(item.clone());
    Ok(())
}

/// Merges a patch into the item that has the same keys, or appends it if there is none. The patch
/// must give the first of the `keys`.
fn merge_keyed_item(list: &mut Vec<Value>, patch: &Value, keys: &[&str]) -> Result<(), Invalid> {
    let required_key = keys[0];
    if patch[required_key].is_null() {
        return Err(Invalid::at(
            required_key,
            "required, to tell which item is meant",
        ));
    }
    let existing = list
        .iter()
        .position(|item| keys.iter().all(|key| key_matches(patch, item, key)));
    let position = existing.unwrap_or(list.len());
    if existing.is_none() {
        list.push(Value::Null);
    }
    merge_value(&mut list[position], patch, &[])?;
    list.retain(|item| !item.is_null());
    Ok(())
}

/// A key that the patch leaves out matches any value, except that an absent protocol means TCP.
fn key_matches(patch: &Value, item: &Value, key: &str) -> bool {
    if key == "protocol" {
        return patch[key].as_str().unwrap_or("TCP") == item[key].as_str().unwrap_or("TCP");
    }
    patch[key].is_null() || patch[key] == item[key]
}
