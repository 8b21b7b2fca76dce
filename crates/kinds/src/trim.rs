//! Cuts a live object down to what health and status depend on.

use serde_json::{Value, json};
use skerry_model::{ObjectKey, text};

use crate::{health::PROVISIONER, table};

const SPEC: [&str; 9] = [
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
/// Of a status, and of a custom kind's spec.
const BYTES: usize = 16 << 10;
/// How many conditions of one list are kept of a status that is too large.
const CONDITIONS: usize = 32;

fn pick(from: &Value, fields: &[&str]) -> Value {
    fields
        .iter()
        .filter_map(|field| Some((*field, from.get(field)?.clone())))
        .collect()
}

/// The whole value if it is small. Otherwise, what is not in a list or a long string, down to the depth that fits.
fn bounded(value: &Value) -> Value {
    fn outline(value: &Value, depth: usize) -> Option<Value> {
        match value {
            Value::Object(fields) if depth > 0 => Some(
                fields
                    .iter()
                    .filter_map(|(name, it)| Some((name, outline(it, depth - 1)?)))
                    .collect(),
            ),
            Value::Object(_) | Value::Array(_) => None,
            leaf => (leaf.as_str().map_or(0, str::len) <= 256).then(|| leaf.clone()),
        }
    }
    let mut forms = std::iter::once(value.clone())
        .chain([8, 3, 2, 1].into_iter().filter_map(|it| outline(value, it)));
    forms
        .find(|form| form.to_string().len() <= BYTES)
        .unwrap_or_else(|| pick(value, &["observedGeneration", "phase"]))
}

/// At most `CONDITIONS` conditions, with only the fields that health depends on. If there are more, the last are kept,
/// since a controller that appends puts the latest there.
fn short_conditions(conditions: &[Value]) -> Vec<Value> {
    let mut short = Vec::new();
    let first_kept = conditions.len().saturating_sub(CONDITIONS);
    for condition in &conditions[first_kept..] {
        short.push(pick(
            condition,
            &["type", "status", "reason", "severity", "observedGeneration"],
        ));
    }
    short
}

/// Of a list such as `status.listeners`, only each entry's conditions. Entries that become equal are kept once, so that
/// a long list of healthy entries stays small and a broken one among them is still seen.
fn distinct_conditions(entries: &[Value]) -> Vec<Value> {
    let mut distinct = Vec::new();
    for entry in entries {
        let Some(conditions) = entry["conditions"].as_array() else {
            continue;
        };
        let short = json!({"conditions": short_conditions(conditions)});
        if !distinct.contains(&short) {
            distinct.push(short);
        }
        if distinct.len() == CONDITIONS {
            break;
        }
    }
    distinct
}

/// The status within its bound, with the conditions put back that went with its lists.
fn bounded_status(full: &Value) -> Value {
    let mut status = bounded(full);
    let mut room = BYTES;
    for (name, value) in full.as_object().into_iter().flatten() {
        let Some(entries) = value.as_array() else {
            continue;
        };
        if status.get(name).is_some() {
            continue;
        }
        if name == "conditions" {
            let mut conditions = short_conditions(entries);
            for (short, condition) in conditions.iter_mut().rev().zip(entries.iter().rev()) {
                short["message"] =
                    text::sanitize(condition["message"].as_str().unwrap_or_default()).into();
            }
            status[name] = conditions.into();
            continue;
        }
        let distinct = Value::from(distinct_conditions(entries));
        let bytes = name.len() + distinct.to_string().len();
        if distinct.get(0).is_some() && bytes <= room {
            room -= bytes;
            status[name] = distinct;
        }
    }
    status
}

pub fn trim(key: &ObjectKey, live: &Value) -> Value {
    let status = bounded_status(&live["status"]);
    let mut metadata = pick(
        &live["metadata"],
        &["name", "namespace", "generation", "deletionTimestamp"],
    );
    if let Some(provisioner) = live["metadata"]["annotations"].get(PROVISIONER) {
        metadata["annotations"] = json!({PROVISIONER: provisioner});
    }
    let spec = if table::of(key).is_custom() {
        bounded(&live["spec"])
    } else {
        pick(&live["spec"], &SPEC)
    };
    json!({"metadata": metadata, "spec": spec, "status": status})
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
