//! Finds the values that Skerry would overwrite if it adopted, or took over, an object that is
//! already in a member cluster. It gives their paths and never the values, which may be secret.

use serde_json::Value;
use skerry_model::{
    plan::marker::{ANNOTATIONS, INSTALLATION_LABEL},
    spec::revision::RevisionObject,
    text,
};

use super::compare::first_difference;
use crate::{
    render, table,
    untyped::{child_path, items_mut},
};

/// What adopting one object would change in it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Differences {
    /// The paths of the fields that have a value, and would get another or be removed. A field that
    /// is only added is not among them.
    pub overwritten: Vec<String>,
    /// The path of the first field at which the pod template would change, which would restart the
    /// pods.
    pub restarts: Option<String>,
}

/// Compares the `live` object with what the member would store `after` the manifest was applied, as
/// a dry run returns it.
pub fn differences(entry: &RevisionObject, live: &Value, after: &Value) -> Differences {
    Differences {
        overwritten: overwritten_paths(entry, live, after),
        restarts: template_change(entry, live, after),
    }
}

/// Compares the `live` object with a manifest whose dry run the member refuses, as it does if an
/// immutable field would change. Without the member's defaults, only the fields that the manifest
/// gives other values can be found.
pub fn differences_as_written(
    entry: &RevisionObject,
    live: &Value,
    manifest: &Value,
) -> Differences {
    let mut after = live.clone();
    overlay(&mut after, manifest);
    Differences {
        overwritten: overwritten_paths(entry, live, &after),
        restarts: None,
    }
}

/// The first field at which a workload's pod template differs, if its controller would then replace
/// its pods. It would not for a Job, a CronJob or a bare Pod.
fn template_change(entry: &RevisionObject, live: &Value, after: &Value) -> Option<String> {
    let key = &entry.object.key;
    if table::of(key).class.is_some_and(|class| !class.has_count()) {
        return None;
    }
    let pointer = table::template_pointer(key, entry.workload_paths.as_deref())?;
    let template_before = live.pointer(&pointer).unwrap_or(&Value::Null);
    let template_after = after.pointer(&pointer).unwrap_or(&Value::Null);
    let path = first_difference(template_before, template_after)?;
    Some(format!("{}{path}", pointer[1..].replace('/', ".")))
}

/// Writes the fields of `wanted` over those of `live`. Lists of the same length are merged item by
/// item.
fn overlay(live: &mut Value, wanted: &Value) {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => {
            for (name, field) in wanted {
                overlay(live.entry(name).or_insert(Value::Null), field);
            }
        }
        (Value::Array(live), Value::Array(wanted)) if live.len() == wanted.len() => {
            for (live_item, wanted_item) in live.iter_mut().zip(wanted) {
                overlay(live_item, wanted_item);
            }
        }
        (live, wanted) => *live = wanted.clone(),
    }
}

fn overwritten_paths(entry: &RevisionObject, before: &Value, after: &Value) -> Vec<String> {
    let before = user_fields(entry, before);
    let after = user_fields(entry, after);
    let mut paths = Vec::new();
    collect_overwritten("", &before, &after, &mut paths);
    paths
}

/// An object without what the API server or Skerry writes: its status, the label and annotations
/// that mark it as Skerry's, and the cluster's part of the numbers that are divided over the fleet.
fn user_fields(entry: &RevisionObject, object: &Value) -> Value {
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
    // The API server raises this annotation with each change to a DaemonSet's template.
    remove(
        &mut object,
        "/metadata/annotations",
        "deprecated.daemonset.template.generation",
    );
    for path in render::divided_paths(entry) {
        // A budget's selector and an autoscaler's target are maps. Skerry reads them in order to
        // divide but does not change them, so they stay.
        if !path.get(&object).is_object() {
            path.take(&mut object);
        }
    }
    // Each cluster has its own target for a metric that all the clusters share.
    if table::is_hpa(&entry.object.key)
        && let Some(metrics) = object.pointer_mut("/spec/metrics")
    {
        for metric in items_mut(metrics) {
            remove(metric, "/external/target", "averageValue");
            remove(metric, "/object/target", "averageValue");
        }
    }
    object
}

/// Removes a field from the map at a JSON pointer.
fn remove(object: &mut Value, pointer: &str, field: &str) {
    if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
        fields.remove(field);
    }
}

/// Adds to `paths` each field at or below `path` that has a value `before`, and another or none
/// `after`.
fn collect_overwritten(path: &str, before: &Value, after: &Value, paths: &mut Vec<String>) {
    if before == after || before.is_null() {
        return;
    }
    match (before, after) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            for (name, field) in fields {
                collect_overwritten(&child_path(path, name), field, &after[name], paths);
            }
        }
        (Value::Array(items_before), Value::Array(items_after)) => {
            let has_names = items_before.iter().all(|item| item["name"].is_string());
            // Most lists whose items have no names are replaced whole, so one more rule or argument
            // makes the list another value.
            if !has_names && items_before.len() != items_after.len() {
                paths.push(text::sanitize(path));
                return;
            }
            for (index, item) in items_before.iter().enumerate() {
                let mut item_after = &after[index];
                if has_names && item_after["name"] != item["name"] {
                    item_after = items_after
                        .iter()
                        .find(|other| other["name"] == item["name"])
                        .unwrap_or(&Value::Null);
                }
                collect_overwritten(&format!("{path}[{index}]"), item, item_after, paths);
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
        let metadata = json!({
            "generation": 3,
            "labels": {"skerry.dev/installation": "x"},
            "annotations": annotations,
        });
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
