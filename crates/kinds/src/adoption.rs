//! Finds the values that adopting an object would overwrite. It gives their paths, and never the values.

use serde_json::Value;
use skerry_model::{
    application::RevisionObject,
    marker::{ANNOTATIONS, INSTALLATION_LABEL},
    text,
};

use crate::{drift, fleet_wide, interpret::template_pointer, render, table};

/// What adopting one object would change in it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Differences {
    /// The fields that have a value, and would get another or be removed. A field that is only added is not among them.
    pub overwritten: Vec<String>,
    /// The first field at which its pod template would change, which would restart its pods.
    pub restarts: Option<String>,
}

/// `after` is the object as the member would store it once the manifest had been applied.
pub fn differences(entry: &RevisionObject, live: &Value, after: &Value) -> Differences {
    let mut differences = Differences::default();
    collect(
        "",
        &comparable(entry, live),
        &comparable(entry, after),
        &mut differences.overwritten,
    );

    let key = &entry.object.key;
    let rolls = table::of(key).class.is_none_or(|nature| nature.has_count());
    if rolls && let Some(pointer) = template_pointer(key, entry.workload_paths.as_deref()) {
        let [before, after] =
            [live, after].map(|object| object.pointer(&pointer).unwrap_or(&Value::Null));
        differences.restarts = drift::difference(before, after)
            .map(|path| format!("{}{path}", pointer[1..].replace('/', ".")));
    }
    differences
}

/// For a manifest that the member refuses to try, as when it changes an immutable field: the fields that it gives
/// other values, as far as that can be told without the member's defaults.
pub fn differences_as_written(
    entry: &RevisionObject,
    live: &Value,
    manifest: &Value,
) -> Differences {
    let mut after = live.clone();
    overlay(&mut after, manifest);
    let mut overwritten = Vec::new();
    collect(
        "",
        &comparable(entry, live),
        &comparable(entry, &after),
        &mut overwritten,
    );
    Differences {
        overwritten,
        restarts: None,
    }
}

fn overlay(live: &mut Value, wanted: &Value) {
    match (live, wanted) {
        (Value::Object(have), Value::Object(want)) => {
            for (name, field) in want {
                overlay(have.entry(name).or_insert(Value::Null), field);
            }
        }
        (Value::Array(have), Value::Array(want)) if have.len() == want.len() => {
            for (have, want) in have.iter_mut().zip(want) {
                overlay(have, want);
            }
        }
        (live, wanted) => *live = wanted.clone(),
    }
}

/// An object without what the API server or Skerry writes: its status, its markers and its part of the fleet's numbers.
fn comparable(entry: &RevisionObject, object: &Value) -> Value {
    let mut object = object.clone();
    remove(&mut object, "", "status");
    for field in [
        "managedFields",
        "resourceVersion",
        "generation",
        "finalizers",
    ] {
        remove(&mut object, "/metadata", field);
    }
    remove(&mut object, "/metadata/labels", INSTALLATION_LABEL);
    for name in ANNOTATIONS {
        remove(&mut object, "/metadata/annotations", name);
    }
    // The API server raises this with each change to a DaemonSet's template.
    remove(
        &mut object,
        "/metadata/annotations",
        "deprecated.daemonset.template.generation",
    );
    for path in render::divided_paths(entry) {
        let value = path.get(&object);
        // A budget's selector and an autoscaler's target are read in order to divide, and are not divided.
        if !value.is_object() {
            path.take(&mut object);
        }
    }
    if fleet_wide::is_autoscaler(&entry.object.key)
        && let Some(metrics) = object
            .pointer_mut("/spec/metrics")
            .and_then(Value::as_array_mut)
    {
        for metric in metrics {
            remove(metric, "/external/target", "averageValue");
            remove(metric, "/object/target", "averageValue");
        }
    }
    object
}

fn remove(object: &mut Value, pointer: &str, field: &str) {
    if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        fields.remove(field);
    }
}

fn collect(path: &str, before: &Value, after: &Value, paths: &mut Vec<String>) {
    if before == after || before.is_null() {
        return;
    }
    match before {
        Value::Object(fields) if after.is_object() || after.is_null() => {
            for (name, field) in fields {
                let below = if path.is_empty() {
                    name.clone()
                } else {
                    format!("{path}.{name}")
                };
                collect(&below, field, &after[name], paths);
            }
        }
        Value::Array(items) if after.is_array() => {
            let others = after.as_array().map_or(&[][..], Vec::as_slice);
            let is_named = items.iter().all(|item| item["name"].is_string());
            // Most lists with no names are replaced whole, and one more rule or argument is another value.
            if !is_named && items.len() != others.len() {
                paths.push(text::sanitize(path));
                return;
            }
            for (index, item) in items.iter().enumerate() {
                let counterpart = if is_named && after[index]["name"] != item["name"] {
                    others
                        .iter()
                        .find(|other| other["name"] == item["name"])
                        .unwrap_or(&Value::Null)
                } else {
                    &after[index]
                };
                collect(&format!("{path}[{index}]"), item, counterpart, paths);
            }
        }
        _ => paths.push(text::sanitize(path)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use skerry_model::{Digest, ObjectKey, ObjectRef};

    use super::*;

    fn entry(group: &str, kind: &str) -> RevisionObject {
        let object = ObjectRef {
            key: ObjectKey::new(group, kind, "default", "web"),
            version: "v1".into(),
        };
        RevisionObject::new(object, Digest("".into()))
    }

    #[test]
    fn a_changed_or_removed_value_is_named_and_an_added_one_is_not() {
        let live = json!({"data": {"password": "b2xk", "user": "YQ==", "dropped": "Yg=="}});
        let after = json!({"data": {"password": "bmV3", "user": "YQ==", "added": "Yw=="}});
        let mut overwritten = differences(&entry("", "Secret"), &live, &after).overwritten;
        overwritten.sort();
        assert_eq!(overwritten, ["data.dropped", "data.password"]);
    }

    #[test]
    fn markers_status_and_a_clusters_part_of_the_count_are_no_differences() {
        let annotations = json!({"skerry.dev/assignment": "7"});
        let metadata = json!({"generation": 3, "labels": {"skerry.dev/installation": "x"}, "annotations": annotations});
        let live =
            json!({"metadata": metadata, "spec": {"replicas": 5}, "status": {"replicas": 5}});
        let after = json!({"metadata": {"generation": 4}, "spec": {"replicas": 1}});
        assert_eq!(
            differences(&entry("apps", "Deployment"), &live, &after),
            Differences::default()
        );
    }

    #[test]
    fn even_an_added_field_in_a_pod_template_restarts_pods() {
        let with =
            |container: Value| json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        let live = with(json!({"name": "main"}));
        let after = with(json!({"name": "main", "workingDir": "/"}));
        let found = differences(&entry("apps", "Deployment"), &live, &after);
        assert_eq!(
            found.restarts.as_deref(),
            Some("spec.template.spec.containers[0].workingDir")
        );
        assert!(found.overwritten.is_empty());
    }

    #[test]
    fn a_manifest_that_the_member_refuses_is_compared_as_written() {
        let live =
            json!({"spec": {"clusterIP": "10.0.0.1", "ports": [{"port": 80, "protocol": "TCP"}]}});
        let manifest = json!({"spec": {"clusterIP": "10.0.0.2", "ports": [{"port": 80}]}});
        assert_eq!(
            differences_as_written(&entry("", "Service"), &live, &manifest).overwritten,
            ["spec.clusterIP"]
        );
    }
}
