//! Cuts a live object down to what health and status depend on.

use serde_json::{Value, json};
use skerry_model::{ObjectKey, text};

use crate::{health::PROVISIONER, table};

const SPEC: [&str; 8] =
    ["replicas", "type", "updateStrategy", "paused", "suspend", "storageClassName", "minAvailable", "maxUnavailable"];
/// Of a status, and of a custom kind's spec.
const BYTES: usize = 16 << 10;

fn pick(from: &Value, fields: &[&str]) -> Value {
    fields.iter().filter_map(|field| Some((*field, from.get(field)?.clone()))).collect()
}

/// The whole value if it is small. Otherwise, what is not in a list or a long string, down to the depth that fits.
fn bounded(value: &Value) -> Value {
    fn outline(value: &Value, depth: usize) -> Option<Value> {
        match value {
            Value::Object(fields) if depth > 0 => {
                Some(fields.iter().filter_map(|(name, it)| Some((name, outline(it, depth - 1)?))).collect())
            }
            Value::Object(_) | Value::Array(_) => None,
            leaf => (leaf.as_str().map_or(0, str::len) <= 256).then(|| leaf.clone()),
        }
    }
    let mut forms = std::iter::once(value.clone()).chain([8, 3, 2, 1].into_iter().filter_map(|it| outline(value, it)));
    forms.find(|form| form.to_string().len() <= BYTES).unwrap_or_else(|| pick(value, &["observedGeneration", "phase"]))
}

pub fn trim(key: &ObjectKey, live: &Value) -> Value {
    let mut status = bounded(&live["status"]);
    if let Some(conditions) = live["status"]["conditions"].as_array().filter(|_| status.get("conditions").is_none()) {
        let short = conditions.iter().take(16).map(|condition| {
            let mut short = pick(condition, &["type", "status", "reason", "observedGeneration"]);
            short["message"] = text::foreign(condition["message"].as_str().unwrap_or_default()).into();
            short
        });
        status["conditions"] = short.collect();
    }
    let mut metadata = pick(&live["metadata"], &["name", "namespace", "generation", "deletionTimestamp"]);
    if let Some(provisioner) = live["metadata"]["annotations"].get(PROVISIONER) {
        metadata["annotations"] = json!({PROVISIONER: provisioner});
    }
    let spec = if table::of(key).is_custom() { bounded(&live["spec"]) } else { pick(&live["spec"], &SPEC) };
    json!({"metadata": metadata, "spec": spec, "status": status})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_object_keeps_its_counts_and_conditions() {
        let ready = json!([{"type": "Ready", "status": "True", "message": ""}]);
        let part = |more| json!({"pool": {"size": 3, "log": vec!["x"; 10_000]}, "conditions": more});
        let live = json!({"spec": part(json!([])), "status": part(ready.clone())});
        let trimmed = trim(&ObjectKey::new("example.com", "Widget", "default", "w"), &live);
        assert_eq!(trimmed["spec"], json!({"pool": {"size": 3}}));
        assert_eq!(trimmed["status"], json!({"pool": {"size": 3}, "conditions": ready}));
    }
}
