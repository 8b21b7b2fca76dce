//! The kinds that a simulated member serves.

use serde_json::{Value, json};

/// Group, plural, kind, and whether it is namespaced. All are at version 1.
const KINDS: [(&str, &str, &str, bool); 12] = [
    ("", "namespaces", "Namespace", false),
    ("", "nodes", "Node", false),
    ("", "pods", "Pod", true),
    ("", "services", "Service", true),
    ("", "configmaps", "ConfigMap", true),
    ("", "secrets", "Secret", true),
    ("", "resourcequotas", "ResourceQuota", true),
    ("", "limitranges", "LimitRange", true),
    ("apps", "deployments", "Deployment", true),
    ("apps", "statefulsets", "StatefulSet", true),
    (
        "apiextensions.k8s.io",
        "customresourcedefinitions",
        "CustomResourceDefinition",
        false,
    ),
    (
        "rbac.authorization.k8s.io",
        "clusterroles",
        "ClusterRole",
        false,
    ),
];
pub(super) const NAMED_GROUPS: [&str; 3] =
    ["apps", "apiextensions.k8s.io", "rbac.authorization.k8s.io"];

/// One document that reads both as the aggregated form and as the older list of groups.
pub(super) fn groups(names: &[&str]) -> Value {
    let item = |name: &&str| {
        let resources = KINDS.iter().filter(|(group, ..)| group == name).map(|(group, plural, kind, namespaced)| {
            let scope = if *namespaced { "Namespaced" } else { "Cluster" };
            json!({"resource": plural, "scope": scope, "responseKind": {"group": group, "version": "v1", "kind": kind}})
        });
        json!({"metadata": {"name": name}, "versions": [{"version": "v1", "resources": Vec::from_iter(resources)}]})
    };
    let group = |name: &&str| json!({"name": name, "versions": [{"groupVersion": format!("{name}/v1"), "version": "v1"}]});
    json!({"items": Vec::from_iter(names.iter().map(item)), "groups": Vec::from_iter(names.iter().map(group))})
}

pub(super) fn resources(of: &str) -> Value {
    let resources = KINDS.iter().filter(|(group, ..)| *group == of).map(|(_, plural, kind, namespaced)| {
        json!({"name": plural, "singularName": "", "kind": kind, "namespaced": namespaced, "verbs": ["list", "patch"]})
    });
    json!({"groupVersion": format!("{of}/v1").trim_start_matches('/'), "resources": Vec::from_iter(resources)})
}
