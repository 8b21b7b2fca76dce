//! Removes from a manifest what an API server, a controller or Skerry added to the object, so that
//! the output of `kubectl get -o yaml` from one cluster can be applied to another.

use serde_json::Value;
use skerry_model::{ObjectKey, plan::marker};

/// The fields of `metadata` that belong to one cluster's copy of an object.
const SERVER_METADATA: [&str; 9] = [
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

/// The annotations that kubectl and Kubernetes' controllers write.
const CONTROLLER_ANNOTATIONS: [&str; 9] = [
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

/// The labels that the API server adds to a Job and to its pod template.
const JOB_LABELS: [&str; 4] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

/// The uid of the owner that controls this object, as a Deployment controls its ReplicaSets.
pub(crate) fn controller_uid(manifest: &Value) -> Option<&str> {
    let owners = manifest["metadata"]["ownerReferences"].as_array()?;
    owners.iter().find(|owner| owner["controller"] == true)?["uid"].as_str()
}

/// Removes the object's status, Skerry's markers (the label and annotations that say which
/// application owns the object), and all that belongs to the cluster from which the manifest was
/// exported.
pub(crate) fn strip(key: &ObjectKey, manifest: &mut Value) {
    // Only a manifest that was exported from a cluster has a uid. In any other, an address or a
    // binding is the user's own choice, and stays.
    let is_exported = manifest["metadata"].get("uid").is_some();
    match (key.group(), key.kind()) {
        ("", "Service") if is_exported && manifest["spec"]["clusterIP"] != "None" => {
            remove(
                manifest,
                "/spec",
                &["clusterIP", "clusterIPs", "healthCheckNodePort"],
            );
        }
        ("", "PersistentVolumeClaim") if is_exported => {
            if manifest["metadata"]["annotations"]
                .get("pv.kubernetes.io/bound-by-controller")
                .is_some()
            {
                remove(manifest, "/spec", &["volumeName"]);
            }
            remove(manifest, "/metadata", &["finalizers"]);
        }
        ("", "Pod") if is_exported => remove(manifest, "/spec", &["nodeName"]),
        ("batch", "Job") if is_exported && manifest["spec"]["manualSelector"] != true => {
            remove(manifest, "/spec", &["selector"]);
            remove_keys(manifest, "/metadata", "labels", &JOB_LABELS);
            remove_keys(manifest, "/spec/template/metadata", "labels", &JOB_LABELS);
        }
        _ => {}
    }
    remove(manifest, "", &["status"]);
    remove(manifest, "/metadata", &SERVER_METADATA);
    remove_keys(
        manifest,
        "/metadata",
        "annotations",
        &CONTROLLER_ANNOTATIONS,
    );
    remove_keys(manifest, "/metadata", "annotations", &marker::ANNOTATIONS);
    remove_keys(
        manifest,
        "/metadata",
        "labels",
        &[marker::INSTALLATION_LABEL],
    );
}

/// Removes the named fields from the map at a JSON pointer.
fn remove(manifest: &mut Value, pointer: &str, names: &[&str]) {
    if let Some(fields) = manifest.pointer_mut(pointer).and_then(Value::as_object_mut) {
        fields.retain(|name, _| !names.contains(&name.as_str()));
    }
}

/// Removes keys from the field `map` below the JSON pointer `parent`, and removes the map too if
/// that empties it.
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
