//! Tells what an editor may put in a namespace from what takes an admin.

use std::collections::BTreeMap;

use serde_json::Value;
use skerry_model::{
    ClusterName, Namespace, ObjectKey,
    application::RevisionObject,
    kind_rule::{KindRule, KindRules},
    object::ApiKind,
};

use crate::{accept::Manifest, table};

/// Skerry writes as an administrator, so Kubernetes' own checks against escalation do not apply. These
/// namespaced kinds take an admin even where a member's `edit` role has been widened to cover them.
const WITHHELD: [(&str, &str); 6] = [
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

/// What the baseline of the Pod Security Standards lets a container add.
const MILD_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";

/// Why an object of an application in `namespace` takes an admin, going by its key alone.
pub fn admin_required_by_key(namespace: &Namespace, key: &ObjectKey) -> Option<String> {
    let why = match key.namespace() {
        "" => "is cluster-scoped".into(),
        other if other != namespace.as_str() => format!("is in the namespace {other}"),
        own if own.starts_with("kube-") || own == "skerry-member" => {
            "is beside accounts that run the cluster".into()
        }
        _ if WITHHELD.contains(&(key.group(), key.kind())) => {
            "could widen what its namespace may do".into()
        }
        _ => return None,
    };
    Some(format!("{} {why}", key.label()))
}

pub fn admin_required(namespace: &Namespace, entry: &RevisionObject) -> Option<String> {
    let flags = [
        (
            entry.may_be_global,
            "is of a kind that is cluster-scoped, or that no cluster serves yet",
        ),
        (
            entry.is_privileged,
            "is privileged, or uses the paths, namespaces or capabilities of its node",
        ),
    ];
    let flagged = || {
        flags
            .iter()
            .find(|(is_set, _)| *is_set)
            .map(|(_, why)| format!("{} {why}", entry.object.key.label()))
    };
    admin_required_by_key(namespace, &entry.object.key).or_else(flagged)
}

/// The kinds among an editor's manifests that no kind rule allows, each with an object of that kind.
pub fn edited_kinds(manifests: &[Manifest], rules: &KindRules) -> BTreeMap<ApiKind, ObjectKey> {
    let mut kinds = BTreeMap::new();
    for Manifest { object, .. } in manifests {
        if !rules
            .get(&KindRule::name_for(&object.key))
            .is_some_and(|rule| rule.editable)
        {
            kinds
                .entry(object.api_kind())
                .or_insert_with(|| object.key.clone());
        }
    }
    kinds
}

/// For a member whose `edit` role cannot be read. An API server puts these rights back whenever it starts.
pub fn is_in_stock_edit_role(key: &ObjectKey) -> bool {
    STOCK_EDIT_ROLE
        .iter()
        .any(|(group, kinds)| *group == key.group() && kinds.contains(&key.kind()))
}

pub const UNREADABLE_ROLE: &str = "Skerry cannot read the cluster's ClusterRole `edit`, so for an editor it writes only \
                                   the kinds that Kubernetes puts there; an admin can let it get, list and watch clusterroles";

/// Why an editor's object is not written to a cluster, and what an admin can do about it.
pub fn not_editable(key: &ObjectKey, cluster: &ClusterName) -> String {
    let dot = if key.group().is_empty() { "" } else { "." };
    format!(
        "the `edit` role of cluster {cluster} does not cover {}{dot}{}; {}",
        key.kind(),
        key.group(),
        remedy(key)
    )
}

pub fn remedy(key: &ObjectKey) -> &'static str {
    if table::of(key).is_custom() {
        "an admin can allow the kind with `editable: true` in its KindRule, add it to that role, or apply the application"
    } else {
        "an admin can add the kind to that role, or apply the application"
    }
}

/// Whether a manifest asks for a way out of its containers. Any field counts, wherever it is, since a custom resource
/// may hold a pod anywhere.
pub fn is_privileged(manifest: &Value) -> bool {
    let asks = |(name, value): (&String, &Value)| match name.as_str() {
        "hostNetwork" | "hostPID" | "hostIPC" | "hostProcess" | "privileged" => value == true,
        "hostPath" => value.is_object(),
        "capabilities" => {
            let mut added = value["add"].as_array().into_iter().flatten();
            added.any(|it| !MILD_CAPABILITIES.split(' ').any(|mild| it == mild))
        }
        _ => false,
    };
    match manifest {
        Value::Object(fields) => fields
            .iter()
            .any(|field| asks(field) || is_privileged(field.1)),
        Value::Array(items) => items.iter().any(is_privileged),
        _ => false,
    }
}
