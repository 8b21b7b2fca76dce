//! Tells which objects a user with Skerry's editor role may apply, and which need an admin.
//!
//! Skerry writes to its member clusters as an administrator, so Kubernetes' own checks against
//! privilege escalation do not apply. The checks here take their place.

use std::collections::BTreeMap;

use serde_json::Value;
use skerry_model::{
    ClusterName, Namespace, ObjectKey,
    names::object::ApiKind,
    spec::{
        kind_rule::{KindRule, KindRules},
        revision::RevisionObject,
    },
};

use super::Manifest;
use crate::{table, untyped::items};

/// These namespaced kinds need an admin even where a member's `edit` role has been widened to cover
/// them. Each is given by its API group and its kind.
const ADMIN_ONLY_KINDS: [(&str, &str); 6] = [
    ("rbac.authorization.k8s.io", "Role"),
    ("rbac.authorization.k8s.io", "RoleBinding"),
    ("", "ResourceQuota"),
    ("", "LimitRange"),
    ("", "Endpoints"),
    ("discovery.k8s.io", "EndpointSlice"),
];

/// The kinds that Kubernetes' own `edit` role may create, patch and delete, by API group.
const STOCK_EDIT_ROLE: [(&str, &[&str]); 7] = [
    (
        "",
        &[
            "ConfigMap",
            "PersistentVolumeClaim",
            "Pod",
            "ReplicationController",
            "Secret",
            "Service",
            "ServiceAccount",
        ],
    ),
    (
        "apps",
        &["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"],
    ),
    ("autoscaling", &["HorizontalPodAutoscaler"]),
    ("batch", &["CronJob", "Job"]),
    ("coordination.k8s.io", &["Lease"]),
    ("networking.k8s.io", &["Ingress", "NetworkPolicy"]),
    ("policy", &["PodDisruptionBudget"]),
];

/// The capabilities that the baseline of the Pod Security Standards lets a container add.
const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

/// Says why an editor's object is not written to a member whose `edit` role cannot be read.
pub const UNREADABLE_ROLE: &str = "Skerry cannot read the cluster's ClusterRole `edit`, so for an \
    editor it writes only the kinds that Kubernetes puts there; an admin can let it get, list and \
    watch clusterroles";

/// Why an object of an application in `namespace` needs an admin, if its key alone shows that it
/// does.
pub fn admin_required_by_key(namespace: &Namespace, key: &ObjectKey) -> Option<String> {
    let reason = match key.namespace() {
        "" => "is cluster-scoped".into(),
        other if other != namespace.as_str() => format!("is in the namespace {other}"),
        own if own.starts_with("kube-") || own == "skerry-member" => {
            "is beside accounts that run the cluster".into()
        }
        _ if ADMIN_ONLY_KINDS.contains(&(key.group(), key.kind())) => {
            "could widen what its namespace may do".into()
        }
        _ => return None,
    };
    Some(format!("{} {reason}", key.label()))
}

/// Why a stored object of an application in `namespace` needs an admin, if it does.
pub fn admin_required(namespace: &Namespace, entry: &RevisionObject) -> Option<String> {
    let key = &entry.object.key;
    if let Some(message) = admin_required_by_key(namespace, key) {
        return Some(message);
    }
    let reason = if entry.may_be_global {
        "is of a kind that is cluster-scoped, or that no cluster serves yet"
    } else if entry.is_privileged {
        "is privileged, or uses the paths, namespaces or capabilities of its node"
    } else {
        return None;
    };
    Some(format!("{} {reason}", key.label()))
}

/// The kinds that a member's `edit` role must cover before it gets an editor's manifests, each with
/// an object of that kind. A kind whose rule says `editable` is exempt.
pub fn edited_kinds(manifests: &[Manifest], rules: &KindRules) -> BTreeMap<ApiKind, ObjectKey> {
    let mut kinds = BTreeMap::new();
    for Manifest { object, .. } in manifests {
        let rule = rules.get(&KindRule::name_for(&object.key));
        if !rule.is_some_and(|rule| rule.editable) {
            kinds
                .entry(object.api_kind())
                .or_insert_with(|| object.key.clone());
        }
    }
    kinds
}

/// Whether Kubernetes' own `edit` role covers an object's kind. This is safe to assume of a member
/// whose role cannot be read, since an API server restores these rights whenever it starts.
pub fn is_in_stock_edit_role(key: &ObjectKey) -> bool {
    STOCK_EDIT_ROLE
        .iter()
        .any(|(group, kinds)| *group == key.group() && kinds.contains(&key.kind()))
}

/// Says why an editor's object is not written to a cluster, and what an admin can do about it.
pub fn not_editable(key: &ObjectKey, cluster: &ClusterName) -> String {
    let dot = if key.group().is_empty() { "" } else { "." };
    format!(
        "the `edit` role of cluster {cluster} does not cover {}{dot}{}; {}",
        key.kind(),
        key.group(),
        advice(key)
    )
}

/// Says what an admin can do about an object whose kind a member's `edit` role does not cover.
pub fn advice(key: &ObjectKey) -> &'static str {
    if table::of(key).is_custom() {
        "an admin can allow the kind with `editable: true` in its KindRule, add it to that role, \
         or apply the application"
    } else {
        "an admin can add the kind to that role, or apply the application"
    }
}

/// Whether a manifest asks for access to the node from its containers. A field counts wherever it
/// is, since a custom resource may hold a pod template anywhere.
pub fn is_privileged(manifest: &Value) -> bool {
    match manifest {
        Value::Object(fields) => fields
            .iter()
            .any(|(name, value)| grants_node_access(name, value) || is_privileged(value)),
        Value::Array(items) => items.iter().any(is_privileged),
        _ => false,
    }
}

fn grants_node_access(field: &str, value: &Value) -> bool {
    match field {
        "hostNetwork" | "hostPID" | "hostIPC" | "hostProcess" | "privileged" => value == true,
        "hostPath" => value.is_object(),
        "capabilities" => !items(&value["add"]).iter().all(is_baseline_capability),
        _ => false,
    }
}

fn is_baseline_capability(capability: &Value) -> bool {
    capability
        .as_str()
        .is_some_and(|name| BASELINE_CAPABILITIES.contains(&name))
}
