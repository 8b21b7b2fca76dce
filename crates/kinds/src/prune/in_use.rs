//! Tells whether running pods still need an object, so that Skerry does not delete it from under
//! them.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use skerry_model::ObjectKey;

use crate::{health::pods, table, untyped::items};

/// A pod that still exists this long after its grace period is on a node that does not answer, and
/// is no longer waited for.
const MAX_WAIT_AFTER_GRACE_PERIOD: SignedDuration = SignedDuration::from_secs(30);

/// Whether a pod could need an object of this kind.
pub fn may_be_needed(key: &ObjectKey) -> bool {
    let is_pod_configuration =
        key.group().is_empty() && ["ConfigMap", "Secret", "ServiceAccount"].contains(&key.kind());
    is_pod_configuration || table::of(key).is_custom()
}

/// Whether an object creates pods, or is a custom resource and so may.
pub fn may_run_pods(key: &ObjectKey) -> bool {
    let kind = table::of(key);
    kind.template.is_some() || kind.is_custom()
}

/// Whether a pod belongs to a workload. A custom workload creates its pods through objects that
/// Skerry does not know. Those mostly have the workload's name, so an owner of any kind with that
/// name counts.
pub fn belongs_to(pod: &Value, workload: &ObjectKey) -> bool {
    let is_custom = table::of(workload).is_custom();
    pods::owners(pod).iter().any(|owner| {
        let has_same_name =
            owner.name() == workload.name() && owner.namespace() == workload.namespace();
        owner == workload || (is_custom && has_same_name)
    })
}

/// Whether a pod's containers may still be running.
pub fn is_alive(pod: &Value, now: Timestamp) -> bool {
    let phase = &pod["status"]["phase"];
    if phase == "Succeeded" || phase == "Failed" {
        return false;
    }
    // A deleted pod's `deletionTimestamp` is the end of its grace period.
    let grace_period_end = pod["metadata"]["deletionTimestamp"]
        .as_str()
        .and_then(|time| time.parse::<Timestamp>().ok());
    grace_period_end.is_none_or(|end| now.duration_since(end) < MAX_WAIT_AFTER_GRACE_PERIOD)
}

/// Whether a pod could not start again without this object.
///
/// A custom resource such as an ExternalSecret owns a Secret of its own name, which would be
/// deleted with it. So a custom resource is needed if that Secret is.
pub fn is_needed_by(pod: &Value, key: &ObjectKey) -> bool {
    if pod["metadata"]["namespace"] != key.namespace() {
        return false;
    }
    let kind = if table::of(key).is_custom() {
        "Secret"
    } else {
        key.kind()
    };
    required_objects(&pod["spec"]).contains(&(kind, key.name()))
}

/// The in-tree volume plugins that name their credentials in a field `secretRef`.
const PLUGINS_WITH_SECRET_REF: [&str; 7] = [
    "cephfs",
    "cinder",
    "flexVolume",
    "iscsi",
    "rbd",
    "scaleIO",
    "storageos",
];

/// The kind and the name of each object that a pod's spec refers to, unless the reference is
/// optional.
fn required_objects(spec: &Value) -> BTreeSet<(&'static str, &str)> {
    let mut references = Vec::new();
    for volume in items(&spec["volumes"]) {
        references.push(("ConfigMap", &volume["configMap"]));
        references.push(("Secret", &volume["secret"]));
        references.push(("Secret", &volume["csi"]["nodePublishSecretRef"]));
        references.push(("Secret", &volume["azureFile"]));
        for plugin in PLUGINS_WITH_SECRET_REF {
            references.push(("Secret", &volume[plugin]["secretRef"]));
        }
        for source in items(&volume["projected"]["sources"]) {
            references.push(("ConfigMap", &source["configMap"]));
            references.push(("Secret", &source["secret"]));
        }
    }
    for container in items(&spec["initContainers"])
        .iter()
        .chain(items(&spec["containers"]))
    {
        for source in items(&container["envFrom"]) {
            references.push(("ConfigMap", &source["configMapRef"]));
            references.push(("Secret", &source["secretRef"]));
        }
        for variable in items(&container["env"]) {
            references.push(("ConfigMap", &variable["valueFrom"]["configMapKeyRef"]));
            references.push(("Secret", &variable["valueFrom"]["secretKeyRef"]));
        }
    }
    for secret in items(&spec["imagePullSecrets"]) {
        references.push(("Secret", secret));
    }

    let mut required = BTreeSet::new();
    for (kind, reference) in references {
        if let Some(name) = reference["name"]
            .as_str()
            .or(reference["secretName"].as_str())
            && reference["optional"] != true
        {
            required.insert((kind, name));
        }
    }
    if let Some(account) = spec["serviceAccountName"].as_str() {
        required.insert(("ServiceAccount", account));
    }
    required
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_needs_what_it_could_not_start_without() {
        let container = json!({
            "envFrom": [
                {"configMapRef": {"name": "env"}},
                {"configMapRef": {"name": "extra", "optional": true}},
            ],
            "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "password", "key": "a"}}}],
        });
        let volumes = json!([
            {"name": "tls", "secret": {"secretName": "serving"}},
            {"name": "share", "azureFile": {"secretName": "azure", "shareName": "data"}},
            {"name": "disk", "iscsi": {"secretRef": {"name": "chap"}}},
        ]);
        let spec =
            json!({"containers": [container], "volumes": volumes, "serviceAccountName": "web"});
        let pod = json!({"metadata": {"namespace": "shop"}, "spec": spec});
        let needs = |key: &str| is_needed_by(&pod, &key.parse().unwrap());
        for key in [
            "/ConfigMap/shop/env",
            "/Secret/shop/password",
            "/Secret/shop/serving",
            "/Secret/shop/azure",
            "/Secret/shop/chap",
            "/ServiceAccount/shop/web",
        ] {
            assert!(needs(key), "{key}");
        }
        assert!(needs("external-secrets.io/ExternalSecret/shop/password"));
        for key in [
            "/ConfigMap/shop/extra",
            "/Secret/shop/env",
            "/Secret/shop/tls",
            "/ConfigMap/other/env",
        ] {
            assert!(!needs(key), "{key}");
        }
    }
}
