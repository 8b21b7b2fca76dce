//! Cuts a live object down to what its health and the application's status depend on, and to a
//! bounded size. The cluster-watcher, which is the service that reads the member clusters, keeps
//! and publishes only that much of each object.

use serde_json::{Value, json};
use skerry_model::{ObjectKey, text};

use crate::{
    health::builtin::storage::PROVISIONER_ANNOTATION,
    table,
    untyped::{fields, string},
};

/// The fields of `metadata` that are kept.
const METADATA_FIELDS: [&str; 4] = ["name", "namespace", "generation", "deletionTimestamp"];
/// The fields of a built-in kind's `spec` that are kept.
const SPEC_FIELDS: [&str; 9] = [
    "hard",
    "replicas",
    "type",
    "updateStrategy",
    "paused",
    "suspend",
    "storageClassName",
    "minAvailable",
    "maxUnavailable",
];
/// The fields of a condition that are kept of a status that is too large.
const CONDITION_FIELDS: [&str; 5] = ["type", "status", "reason", "severity", "observedGeneration"];
/// A status, or a custom kind's spec, is too large if its JSON is longer than this.
const MAX_BYTES: usize = 16 << 10;
/// A longer string is dropped from a value that is too large.
const MAX_STRING_BYTES: usize = 256;
/// How many conditions of one list are kept of a status that is too large.
const MAX_CONDITIONS: usize = 32;

/// A copy of the live object with only part of its metadata, its spec and its status.
pub fn trim(key: &ObjectKey, live: &Value) -> Value {
    let status = bounded_status(&live["status"]);
    let mut metadata = pick(&live["metadata"], &METADATA_FIELDS);
    if let Some(provisioner) = live["metadata"]["annotations"].get(PROVISIONER_ANNOTATION) {
        metadata["annotations"] = json!({PROVISIONER_ANNOTATION: provisioner});
    }
    // A CEL health rule may read any field of a custom resource's spec.
    let spec = if table::of(key).is_custom() {
        bounded(&live["spec"])
    } else {
        pick(&live["spec"], &SPEC_FIELDS)
    };
    json!({"metadata": metadata, "spec": spec, "status": status})
}

/// A map with only the named fields of `source`.
fn pick(source: &Value, names: &[&str]) -> Value {
    names
        .iter()
        .filter_map(|name| Some((*name, source.get(name)?.clone())))
        .collect()
}

/// The whole value if it is small enough, and otherwise the deepest outline of it that is.
fn bounded(value: &Value) -> Value {
    if fits(value) {
        return value.clone();
    }
    for depth in [8, 3, 2, 1] {
        if let Some(outline) = outline(value, depth)
            && fits(&outline)
        {
            return outline;
        }
    }
    pick(value, &["observedGeneration", "phase"])
}

fn fits(value: &Value) -> bool {
    value.to_string().len() <= MAX_BYTES
}

/// The value without its lists, its long strings, and the maps that are nested deeper than `depth`.
/// Returns `None` if the value is itself one of those.
fn outline(value: &Value, depth: usize) -> Option<Value> {
    match value {
        Value::Object(fields) if depth > 0 => {
            let kept = fields
                .iter()
                .filter_map(|(name, field)| Some((name, outline(field, depth - 1)?)));
            Some(kept.collect())
        }
        Value::Object(_) | Value::Array(_) => None,
        Value::String(text) if text.len() > MAX_STRING_BYTES => None,
        scalar => Some(scalar.clone()),
    }
}

/// The status within its bound. If that drops its lists, the conditions in them are put back, since
/// health depends on those.
fn bounded_status(full: &Value) -> Value {
    let mut status = bounded(full);
    let mut bytes_left = MAX_BYTES;
    for (name, value) in fields(full) {
        let Some(entries) = value.as_array() else {
            continue;
        };
        if status.get(name).is_some() {
            continue;
        }
        if name == "conditions" {
            status[name] = short_conditions_with_messages(entries).into();
            continue;
        }
        let distinct = Value::from(distinct_conditions(entries));
        let bytes = name.len() + distinct.to_string().len();
        if distinct.get(0).is_some() && bytes <= bytes_left {
            bytes_left -= bytes;
            status[name] = distinct;
        }
    }
    status
}

/// The last conditions of a list, up to the limit. A controller that appends conditions puts the
/// latest at the end.
fn last_conditions(conditions: &[Value]) -> &[Value] {
    &conditions[conditions.len().saturating_sub(MAX_CONDITIONS)..]
}

fn short_conditions_with_messages(conditions: &[Value]) -> Vec<Value> {
    let mut shortened = Vec::new();
    for condition in last_conditions(conditions) {
        let mut short = pick(condition, &CONDITION_FIELDS);
        short["message"] = text::sanitize(string(&condition["message"])).into();
        shortened.push(short);
    }
    shortened
}

/// Cuts each entry of a list such as `status.listeners` down to its conditions, without their
/// messages. Entries that become equal are kept once, so that a long list of healthy entries stays
/// small and a broken one among them is still seen.
fn distinct_conditions(entries: &[Value]) -> Vec<Value> {
    let mut distinct = Vec::new();
    for entry in entries {
        let Some(conditions) = entry["conditions"].as_array() else {
            continue;
        };
        let conditions: Vec<_> = last_conditions(conditions)
            .iter()
            .map(|condition| pick(condition, &CONDITION_FIELDS))
            .collect();
        let short_entry = json!({"conditions": conditions});
        if !distinct.contains(&short_entry) {
            distinct.push(short_entry);
        }
        if distinct.len() == MAX_CONDITIONS {
            break;
        }
    }
    distinct
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_object_keeps_its_counts_and_conditions() {
        let ready = json!([{"type": "Ready", "status": "True", "message": ""}]);
        let part =
            |more| json!({"pool": {"size": 3, "log": vec!["x"; 10_000]}, "conditions": more});
        let live = json!({"spec": part(json!([])), "status": part(ready.clone())});
        let trimmed = trim(
            &ObjectKey::new("example.com", "Widget", "default", "w"),
            &live,
        );
        assert_eq!(trimmed["spec"], json!({"pool": {"size": 3}}));
        assert_eq!(
            trimmed["status"],
            json!({"pool": {"size": 3}, "conditions": ready})
        );
    }

    #[test]
    fn a_huge_status_keeps_the_distinct_conditions_of_its_lists() {
        let conditions = |status| json!([{"type": "Accepted", "status": status}]);
        let mut listeners = Vec::new();
        for i in 0..500 {
            let status = if i == 400 { "False" } else { "True" };
            listeners
                .push(json!({"name": format!("listener-{i}"), "conditions": conditions(status)}));
        }
        let live = json!({"status": {"listeners": listeners}});
        let trimmed = trim(
            &ObjectKey::new("example.com", "Widget", "default", "w"),
            &live,
        );
        let expected =
            json!([{"conditions": conditions("True")}, {"conditions": conditions("False")}]);
        assert_eq!(trimmed["status"]["listeners"], expected);
    }
}
