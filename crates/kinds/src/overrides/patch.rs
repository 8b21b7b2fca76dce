//! Merges a partial manifest into a whole one, matching list items by the keys that Kubernetes gives them.

use serde_json::{Map, Value};
use skerry_model::Invalid;

const DIRECTIVE: &str = "$patch";

/// The lists that merge item by item, by their name. Any other is replaced whole, as in Kubernetes.
fn keys(list: &str, parent: &Value) -> &'static [&'static str] {
    match list {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets"
        | "resourceClaims" | "claims" | "schedulingGates" | "secrets" | "webhooks" => &["name"],
        "volumeMounts" => &["mountPath"],
        "volumeDevices" => &["devicePath"],
        "hostAliases" => &["ip"],
        "topologySpreadConstraints" => &["topologyKey", "whenUnsatisfiable"],
        "ports" if parent.get("name").is_some() => &["containerPort", "protocol"],
        "ports" => &["port", "protocol"],
        _ => &[],
    }
}

fn directive(patch: &Map<String, Value>) -> Result<Option<&str>, Invalid> {
    match patch.get(DIRECTIVE).map(Value::as_str) {
        None => Ok(None),
        Some(Some(known @ ("delete" | "replace"))) => Ok(Some(known)),
        Some(_) => Err(Invalid::at(DIRECTIVE, "expected delete or replace")),
    }
}

pub(super) fn merge_fields(base: &mut Value, patch: &Map<String, Value>) -> Result<(), Invalid> {
    if !base.is_object() || directive(patch)? == Some("replace") {
        *base = Map::new().into();
    }
    // A container's name tells its ports from a Service's, so it goes in before they do.
    let (names, rest): (Vec<_>, Vec<_>) = patch.iter().partition(|(name, _)| *name == "name");
    for (name, value) in names
        .into_iter()
        .chain(rest)
        .filter(|(name, _)| *name != DIRECTIVE)
    {
        let keys = keys(name, base);
        merge(&mut base[name], value, keys).map_err(|invalid| invalid.under(name))?;
    }
    Ok(())
}

/// What is deleted becomes a null, for the caller to strip.
fn merge(base: &mut Value, patch: &Value, keys: &[&str]) -> Result<(), Invalid> {
    match patch {
        Value::Object(fields) if directive(fields)? == Some("delete") => *base = Value::Null,
        Value::Object(fields) => merge_fields(base, fields)?,
        Value::Array(items) => {
            let is_marker = |item: &Value| *item == serde_json::json!({DIRECTIVE: "replace"});
            let keyed = !keys.is_empty() && items.iter().all(Value::is_object);
            let mut list = base
                .as_array()
                .filter(|_| keyed && !items.iter().any(is_marker))
                .cloned()
                .unwrap_or_default();
            for (i, item) in items
                .iter()
                .enumerate()
                .filter(|(_, item)| !is_marker(item))
            {
                merge_item(&mut list, item, if keyed { keys } else { &[] })
                    .map_err(|it| it.under(&format!("[{i}]")))?;
            }
            *base = list.into();
        }
        other => *base = other.clone(),
    }
    Ok(())
}

fn merge_item(list: &mut Vec<Value>, item: &Value, keys: &[&str]) -> Result<(), Invalid> {
    let Some(first) = keys.first() else {
        if item.get(DIRECTIVE).is_some() {
            return Err(Invalid::at(
                DIRECTIVE,
                "this list has no keys; give it whole, or use a jsonPatch",
            ));
        }
        list.push(item.clone());
        return Ok(());
    };
    if item[first].is_null() {
        return Err(Invalid::at(*first, "required, to tell which item is meant"));
    }
    let agrees = |other: &Value, key: &str| match key {
        "protocol" => item[key].as_str().unwrap_or("TCP") == other[key].as_str().unwrap_or("TCP"),
        _ => item[key].is_null() || item[key] == other[key],
    };
    let place = list
        .iter()
        .position(|other| keys.iter().all(|key| agrees(other, key)))
        .unwrap_or(list.len());
    list.resize(list.len().max(place + 1), Value::Null);
    merge(&mut list[place], item, &[])?;
    list.retain(|item| !item.is_null());
    Ok(())
}
