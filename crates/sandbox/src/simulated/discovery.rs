//! Builds the discovery documents, which list the kinds that a simulated member serves.

use serde_json::{Value, json};

/// A kind that is served, always at version `v1`.
struct Kind {
    group: &'static str,
    plural: &'static str,
    name: &'static str,
    namespaced: bool,
}

impl Kind {
    const fn namespaced(group: &'static str, plural: &'static str, name: &'static str) -> Self {
        Self {
            group,
            plural,
            name,
            namespaced: true,
        }
    }

    const fn cluster_scoped(group: &'static str, plural: &'static str, name: &'static str) -> Self {
        Self {
            group,
            plural,
            name,
            namespaced: false,
        }
    }
}

const KINDS: [Kind; 12] = [
    Kind::cluster_scoped("", "namespaces", "Namespace"),
    Kind::cluster_scoped("", "nodes", "Node"),
    Kind::namespaced("", "pods", "Pod"),
    Kind::namespaced("", "services", "Service"),
    Kind::namespaced("", "configmaps", "ConfigMap"),
    Kind::namespaced("", "secrets", "Secret"),
    Kind::namespaced("", "resourcequotas", "ResourceQuota"),
    Kind::namespaced("", "limitranges", "LimitRange"),
    Kind::namespaced("apps", "deployments", "Deployment"),
    Kind::namespaced("apps", "statefulsets", "StatefulSet"),
    Kind::cluster_scoped(
        "apiextensions.k8s.io",
        "customresourcedefinitions",
        "CustomResourceDefinition",
    ),
    Kind::cluster_scoped("rbac.authorization.k8s.io", "clusterroles", "ClusterRole"),
];

/// Every group that is served, except the core group.
pub(super) const NAMED_GROUPS: [&str; 3] =
    ["apps", "apiextensions.k8s.io", "rbac.authorization.k8s.io"];

/// The answer to `/api` or `/apis`. The one document reads both as aggregated discovery and as the
/// older list of groups.
pub(super) fn groups(names: &[&str]) -> Value {
    let mut aggregated = Vec::new();
    let mut groups = Vec::new();
    for name in names {
        let mut resources = Vec::new();
        for kind in KINDS.iter().filter(|kind| kind.group == *name) {
            let scope = if kind.namespaced {
                "Namespaced"
            } else {
                "Cluster"
            };
            resources.push(json!({
                "resource": kind.plural,
                "scope": scope,
                "responseKind": {"group": kind.group, "version": "v1", "kind": kind.name},
            }));
        }
        aggregated.push(json!({
            "metadata": {"name": name},
            "versions": [{"version": "v1", "resources": resources}],
        }));
        groups.push(json!({
            "name": name,
            "versions": [{"groupVersion": format!("{name}/v1"), "version": "v1"}],
        }));
    }
    json!({"items": aggregated, "groups": groups})
}

/// The APIResourceList of one group.
pub(super) fn resources(group: &str) -> Value {
    let mut resources = Vec::new();
    for kind in KINDS.iter().filter(|kind| kind.group == group) {
        resources.push(json!({
            "name": kind.plural, "singularName": "", "kind": kind.name,
            "namespaced": kind.namespaced, "verbs": ["list", "patch"],
        }));
    }
    json!({"groupVersion": format!("{group}/v1").trim_start_matches('/'), "resources": resources})
}
