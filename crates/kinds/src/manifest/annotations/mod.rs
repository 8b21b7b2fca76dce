//! Reads the annotations by which Helm and Argo CD say when an object is created, and whether it
//! may be deleted.
//!
//! A hook is an object that is created only at an event such as an upgrade, as in Helm.

pub(crate) mod ordering;

use std::collections::BTreeMap;

const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";
pub(crate) const HELM_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
pub(crate) const HELM_RESOURCE_POLICY: &str = "helm.sh/resource-policy";
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";
pub(crate) const ARGO_DELETE_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";
pub(crate) const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
/// Says whether a hook runs in each cluster, or once for the whole fleet.
const HOOK_SCOPE: &str = "skerry.dev/hook-scope";

/// The annotations that say when an object is created. They are read once, when the manifest is
/// accepted, and hold for every cluster.
pub(crate) const ORDERING: [&str; 7] = [
    HELM_HOOK,
    HELM_WEIGHT,
    HELM_DELETE_POLICY,
    ARGO_HOOK,
    ARGO_WAVE,
    ARGO_DELETE_POLICY,
    HOOK_SCOPE,
];

/// Whether an object in a member cluster was created as a hook, by any tool.
pub fn is_hook(annotations: &BTreeMap<String, String>) -> bool {
    annotations.contains_key(HELM_HOOK) || annotations.contains_key(ARGO_HOOK)
}

/// Why an object is to be deleted from a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// The object is no longer among the application's manifests.
    Prune,
    /// The application leaves the cluster for another.
    Move,
    /// The application is deleted.
    Delete,
}

/// Whether an object's annotations ask that it be left in place. Argo CD knows no moves between
/// clusters, so both its `Prune` and its `Delete` option keep an object during a move.
pub fn is_kept(annotations: &BTreeMap<String, String>, removal: Removal) -> bool {
    if let Some(policy) = annotations.get(HELM_RESOURCE_POLICY)
        && policy.trim().eq_ignore_ascii_case("keep")
    {
        return true;
    }
    let options = annotations.get(ARGO_OPTIONS).map_or("", String::as_str);
    comma_list(options).any(|option| match option.to_lowercase().as_str() {
        "prune=false" | "prune=confirm" => removal != Removal::Delete,
        "delete=false" | "delete=confirm" => removal != Removal::Prune,
        _ => false,
    })
}

/// The items of a comma-separated list, trimmed and without the empty ones.
fn comma_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_keeping_spares_an_object_when_its_users_expect() {
        let kept = |name: &str, value: &str| {
            [Removal::Prune, Removal::Move, Removal::Delete]
                .map(|removal| is_kept(&[(name.into(), value.into())].into(), removal))
        };
        assert_eq!(kept(HELM_RESOURCE_POLICY, "keep"), [true, true, true]);
        assert_eq!(
            kept(ARGO_OPTIONS, "Replace=true, Prune=false"),
            [true, true, false]
        );
        assert_eq!(kept(ARGO_OPTIONS, "Delete=false"), [false, true, true]);
        assert_eq!(kept(ARGO_OPTIONS, "Prune=true"), [false, false, false]);
    }
}
