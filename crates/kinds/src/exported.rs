//! Removes what an API server added to a manifest, so that `kubectl get -o yaml` from one cluster fits another.

use serde_json::Value;
use skerry_model::{ObjectKey, marker};

const METADATA: [&str; 9] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "ownerReferences",
    "selfLink",
];

const ANNOTATIONS: [&str; 9] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "batch.kubernetes.io/job-tracking",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/selected-node",
];

const JOB_LABELS: [&str; 4] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

/// The uid of the object whose controller made this one.
pub(crate) fn controller(manifest: &Value) -> Option<&str> {
    let owners = manifest["metadata"]["ownerReferences"].as_array()?;
    owners.iter().find(|owner| owner["controller"] == true)?["uid"].as_str()
}

pub(crate) fn strip(key: &ObjectKey, manifest: &mut Value) {
    // A hand-written address or binding is the user's intent; only those of an export were allocated.
    let exported = manifest["metadata"].get("uid").is_some();
    match (key.group(), key.kind()) {
        ("", "Service") if exported && manifest["spec"]["clusterIP"] != "None" => {
            remove(
                manifest,
                "/spec",
                &["clusterIP", "clusterIPs", "healthCheckNodePort"],
            );
        }
        ("", "PersistentVolumeClaim") if exported => {
            if manifest["metadata"]["annotations"]
                .get("pv.kubernetes.io/bound-by-controller")
                .is_some()
            {
                remove(manifest, "/spec", &["volumeName"]);
            }
            remove(manifest, "/metadata", &["finalizers"]);
        }
        ("", "Pod") if exported => remove(manifest, "/spec", &["nodeName"]),
        ("batch", "Job") if exported && manifest["spec"]["manualSelector"] != true => {
            remove(manifest, "/spec", &["selector"]);
            remove_keys(manifest, "/metadata", "labels", &JOB_LABELS);
            remove_keys(manifest, "/spec/template/metadata", "labels", &JOB_LABELS);
        }
        _ => {}
    }
    remove(manifest, "", &["status"]);
    remove(manifest, "/metadata", &METADATA);
    remove_keys(manifest, "/metadata", "annotations", &ANNOTATIONS);
    remove_keys(manifest, "/metadata", "annotations", &marker::ANNOTATIONS);
    remove_keys(
        manifest,
        "/metadata",
        "labels",
        &[marker::INSTALLATION_LABEL],
    );
}

fn remove(manifest: &mut Value, pointer: &str, names: &[&str]) {
    if let Some(fields) = manifest.pointer_mut(pointer).and_then(Value::as_object_mut) {
        fields.retain(|name, _| !names.contains(&name.as_str()));
    }
}

/// Removes keys from a map, and the map too if that empties it.
fn remove_keys(manifest: &mut Value, parent: &str, map: &str, names: &[&str]) {
    let pointer = format!("{parent}/{map}");
    let size = |manifest: &Value| {
        manifest
            .pointer(&pointer)
            .and_then(Value::as_object)
            .map_or(0, |fields| fields.len())
    };
    let before = size(manifest);
    remove(manifest, &pointer, names);
    if before > 0 && size(manifest) == 0 {
        remove(manifest, parent, &[map]);
    }
}
