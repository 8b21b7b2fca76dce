//! Tells what an editor may put in a namespace from what takes an admin.

use skerry_model::{Namespace, application::RevisionObject};

/// Skerry writes as an administrator, so Kubernetes' own checks against escalation do not apply. These are the
/// namespaced kinds that its `edit` role withholds.
const WITHHELD: [(&str, &str); 6] = [
    ("rbac.authorization.k8s.io", "Role"),
    ("rbac.authorization.k8s.io", "RoleBinding"),
    ("", "ResourceQuota"),
    ("", "LimitRange"),
    ("", "Endpoints"),
    ("discovery.k8s.io", "EndpointSlice"),
];

/// Why the first of these objects that takes an admin does so.
pub fn beyond<'a>(namespace: &Namespace, objects: impl IntoIterator<Item = &'a RevisionObject>) -> Option<String> {
    objects.into_iter().find_map(|entry| {
        let key = &entry.object.key;
        let why = match key.namespace() {
            "" => "is cluster-scoped".into(),
            other if other != namespace.as_str() => format!("is in the namespace {other}"),
            _ if entry.may_be_global => "is of a kind that is cluster-scoped, or that no cluster serves yet".into(),
            _ if WITHHELD.contains(&(key.group(), key.kind())) => "could widen what its namespace may do".into(),
            _ => return None,
        };
        Some(format!("{} {why}", key.label()))
    })
}
