//! Reads the annotations by which Helm and Argo CD say when an object is made, and whether it may be deleted.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use skerry_model::{
    Invalid,
    hook::{Convention, DeletePolicy, Hook, HookEvent},
};

const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";
pub(crate) const HELM_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
pub(crate) const HELM_RESOURCE_POLICY: &str = "helm.sh/resource-policy";
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";
pub(crate) const ARGO_DELETE_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";
pub(crate) const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const SCOPE: &str = "skerry.dev/hook-scope";

/// These are read once, for every cluster.
pub(crate) const ORDERING: [&str; 7] = [
    HELM_HOOK,
    HELM_WEIGHT,
    HELM_DELETE_POLICY,
    ARGO_HOOK,
    ARGO_WAVE,
    ARGO_DELETE_POLICY,
    SCOPE,
];

/// When an object is made.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Ordering {
    pub hook: Option<Hook>,
    pub wave: i32,
    /// Set if it is never made, to the reason.
    pub skipped: Option<String>,
    pub warning: Option<String>,
}

fn annotation<'a>(manifest: &'a Value, name: &str) -> Option<&'a str> {
    manifest["metadata"]["annotations"][name].as_str()
}

fn comma_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|word| !word.is_empty())
}

fn invalid(name: &str, message: impl std::fmt::Display) -> Invalid {
    Invalid::at(format!("metadata.annotations.{name}"), message)
}

/// As in Argo CD, its own hook annotation takes the place of Helm's on an object that has both.
pub(crate) fn ordering(manifest: &Value) -> Result<Ordering, Invalid> {
    let mut ordering = match (
        annotation(manifest, ARGO_HOOK),
        annotation(manifest, HELM_HOOK),
    ) {
        (Some(phases), _) => argo_hook(phases)?,
        (None, Some(events)) => helm_hook(events),
        (None, None) => Ordering::default(),
    };
    let wave_annotations = match ordering.hook.as_ref().map(|hook| hook.convention) {
        Some(Convention::Helm) => &[HELM_WEIGHT, ARGO_WAVE][..],
        Some(Convention::ArgoCd) => &[ARGO_WAVE, HELM_WEIGHT],
        None => &[ARGO_WAVE],
    };
    for name in wave_annotations {
        let Some(text) = annotation(manifest, name) else {
            continue;
        };
        match text.trim().parse() {
            Ok(wave) => ordering.wave = wave,
            Err(_) => ordering.warning = Some(format!("its {name} is no integer, and counts as 0")),
        }
        break;
    }
    let scope = annotation(manifest, SCOPE).map(str::trim);
    let Some(hook) = &mut ordering.hook else {
        if scope.is_some() && ordering.skipped.is_none() {
            ordering.warning = Some(format!("it is no hook, so its {SCOPE} has no effect"));
        }
        return Ok(ordering);
    };
    hook.delete_policies = delete_policies(manifest);
    hook.fleet = match scope {
        None | Some("Cluster") => false,
        Some("Fleet") => true,
        Some(other) => {
            return Err(invalid(
                SCOPE,
                format!("expected Fleet or Cluster, found {other:?}"),
            ));
        }
    };
    let runs_in_each_cluster = [HookEvent::Sync, HookEvent::SyncFail, HookEvent::Test];
    if let Some(event) = runs_in_each_cluster
        .iter()
        .find(|event| hook.fleet && hook.events.contains(event))
    {
        return Err(invalid(
            SCOPE,
            format!("Fleet is for pre- and post- hooks; a {event} hook runs in each cluster"),
        ));
    }
    Ok(ordering)
}

fn helm_hook(list: &str) -> Ordering {
    let mut events = BTreeSet::new();
    for word in list.split(',').map(|word| word.trim().to_lowercase()) {
        let event = if word == "test-success" {
            Some(HookEvent::Test)
        } else {
            HookEvent::named(&word)
        };
        match event {
            None | Some(HookEvent::Sync | HookEvent::SyncFail) => {
                let reason = format!("Helm knows no hook {word:?}, and leaves it out too");
                return Ordering {
                    skipped: Some(reason),
                    ..Ordering::default()
                };
            }
            Some(event) => events.insert(event),
        };
    }
    Ordering {
        hook: Some(Hook {
            convention: Convention::Helm,
            events,
            ..Hook::default()
        }),
        ..Ordering::default()
    }
}

fn argo_hook(list: &str) -> Result<Ordering, Invalid> {
    let expected = "expected PreSync, Sync, PostSync, SyncFail, PreDelete, PostDelete or Skip";
    let mut events = BTreeSet::new();
    for phase in comma_list(list) {
        match phase {
            "PreSync" => events.extend([HookEvent::PreInstall, HookEvent::PreUpgrade]),
            "Sync" => events.extend([HookEvent::Sync]),
            "PostSync" => events.extend([HookEvent::PostInstall, HookEvent::PostUpgrade]),
            "SyncFail" => events.extend([HookEvent::SyncFail]),
            "PreDelete" => events.extend([HookEvent::PreDelete]),
            "PostDelete" => events.extend([HookEvent::PostDelete]),
            "Skip" => {
                return Ok(Ordering {
                    skipped: Some("its hook is Skip".into()),
                    ..Ordering::default()
                });
            }
            other => return Err(invalid(ARGO_HOOK, format!("{expected}, found {other:?}"))),
        }
    }
    if events.is_empty() {
        return Err(invalid(ARGO_HOOK, expected));
    }
    let hook = Hook {
        convention: Convention::ArgoCd,
        events,
        ..Hook::default()
    };
    Ok(Ordering {
        hook: Some(hook),
        ..Ordering::default()
    })
}

/// Both tools pass over a policy that they do not know.
fn delete_policies(manifest: &Value) -> BTreeSet<DeletePolicy> {
    let mut policies = BTreeSet::new();
    for name in [HELM_DELETE_POLICY, ARGO_DELETE_POLICY] {
        for word in comma_list(annotation(manifest, name).unwrap_or_default()) {
            match word.to_lowercase().replace('-', "").as_str() {
                "beforehookcreation" => policies.insert(DeletePolicy::BeforeCreation),
                "hooksucceeded" => policies.insert(DeletePolicy::Succeeded),
                "hookfailed" => policies.insert(DeletePolicy::Failed),
                _ => continue,
            };
        }
    }
    policies
}

/// Names an Argo CD hook that has only a `generateName`. The name is the same at every run, so that a run that was
/// made just before a crash is found again, and not made twice.
pub(crate) fn name_hook(manifest: &mut Value) {
    let metadata = &manifest["metadata"];
    let Some(prefix) = metadata["generateName"].as_str() else {
        return;
    };
    let Some(phase) = annotation(manifest, ARGO_HOOK).and_then(|phases| comma_list(phases).next())
    else {
        return;
    };
    if metadata["name"]
        .as_str()
        .is_some_and(|name| !name.is_empty())
    {
        return;
    }
    // A Job's name goes into a label, which holds 63 characters.
    let prefix = &prefix[..prefix.floor_char_boundary(63_usize.saturating_sub(phase.len()))];
    let name = format!("{prefix}{}", phase.to_lowercase());
    if let Some(metadata) = manifest["metadata"].as_object_mut() {
        metadata.remove("generateName");
        metadata.insert("name".into(), name.into());
    }
}

/// Whether an object in a member was made as a hook, by any tool.
pub fn is_hook(annotations: &BTreeMap<String, String>) -> bool {
    annotations.contains_key(HELM_HOOK) || annotations.contains_key(ARGO_HOOK)
}

/// Why an object is to be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// It has left the manifests.
    Prune,
    /// The application leaves the cluster for another.
    Move,
    /// The application is deleted.
    Delete,
}

/// Whether an object's annotations ask that it be left in place. Argo CD has no moves, so either of its options
/// spares an object in one.
pub fn is_kept(annotations: &BTreeMap<String, String>, removal: Removal) -> bool {
    if annotations
        .get(HELM_RESOURCE_POLICY)
        .is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(annotations: Value) -> Result<Ordering, Invalid> {
        ordering(&json!({"metadata": {"annotations": annotations}}))
    }

    #[test]
    fn helms_lists_are_trimmed_and_in_any_case() {
        let ordering = read(json!({
            HELM_HOOK: "Pre-Install, test-success", HELM_WEIGHT: "-5",
            HELM_DELETE_POLICY: "hook-succeeded , before-hook-creation",
        }))
        .unwrap();
        let hook = ordering.hook.unwrap();
        assert_eq!(
            (hook.events, ordering.wave),
            ([HookEvent::PreInstall, HookEvent::Test].into(), -5)
        );
        assert_eq!(
            hook.delete_policies,
            [DeletePolicy::BeforeCreation, DeletePolicy::Succeeded].into()
        );
    }

    #[test]
    fn one_unknown_helm_event_leaves_the_object_out() {
        let ordering = read(json!({HELM_HOOK: "pre-install,crd-install"})).unwrap();
        assert!(ordering.hook.is_none() && ordering.skipped.unwrap().contains("crd-install"));
    }

    #[test]
    fn argos_annotations_take_the_place_of_helms() {
        let ordering =
            read(json!({HELM_HOOK: "pre-delete", HELM_WEIGHT: "1", ARGO_HOOK: "PostSync", ARGO_WAVE: "2"})).unwrap();
        assert_eq!(
            (ordering.hook.unwrap().events, ordering.wave),
            ([HookEvent::PostInstall, HookEvent::PostUpgrade].into(), 2)
        );
        assert!(
            read(json!({ARGO_HOOK: "Presync"}))
                .unwrap_err()
                .to_string()
                .contains("expected PreSync")
        );
        assert!(
            read(json!({ARGO_WAVE: "first"}))
                .unwrap()
                .warning
                .unwrap()
                .contains("counts as 0")
        );
        assert!(read(json!({ARGO_HOOK: "PreSync", SCOPE: "fleet"})).is_err());
    }

    #[test]
    fn each_way_of_keeping_spares_an_object_when_its_users_expect() {
        let kept = |name: &str, value: &str| {
            [Removal::Prune, Removal::Move, Removal::Delete]
                .map(|why| is_kept(&[(name.into(), value.into())].into(), why))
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
