//! Reads from a manifest's Helm and Argo CD annotations whether it is a hook, and in which sync
//! wave it is created.
//!
//! A hook is an object that is created only at an event such as an upgrade, as in Helm. Objects in
//! a lower wave are created first.

use std::collections::BTreeSet;

use serde_json::Value;
use skerry_model::{
    Invalid,
    spec::hook::{Convention, DeletePolicy, Hook, HookEvent},
};

use super::{
    ARGO_DELETE_POLICY, ARGO_HOOK, ARGO_WAVE, HELM_DELETE_POLICY, HELM_HOOK, HELM_WEIGHT,
    HOOK_SCOPE, comma_list,
};
use crate::untyped::{annotation, string};

/// The longest value of a label. A Job's name goes into a label of its pods.
const MAX_LABEL_BYTES: usize = 63;

/// When an object is created, according to its annotations.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Ordering {
    /// When the object runs, if it is a hook.
    pub hook: Option<Hook>,
    /// The object's sync wave, or its weight if it is a hook.
    pub wave: i32,
    /// If the object is never created, the reason.
    pub skip_reason: Option<String>,
    /// Tells the user of an annotation that has no effect.
    pub warning: Option<String>,
}

impl Ordering {
    /// Reads a manifest's annotations. If an object has the hook annotations of both tools, only
    /// Argo CD's counts, as it does in Argo CD.
    pub fn of(manifest: &Value) -> Result<Self, Invalid> {
        let mut ordering = if let Some(phases) = annotation(manifest, ARGO_HOOK) {
            argo_hook(phases)?
        } else if let Some(events) = annotation(manifest, HELM_HOOK) {
            helm_hook(events)
        } else {
            Self::default()
        };
        ordering.read_wave(manifest);

        let scope = annotation(manifest, HOOK_SCOPE).map(str::trim);
        if let Some(hook) = &mut ordering.hook {
            hook.delete_policies = delete_policies(manifest);
            hook.fleet = runs_once_for_fleet(scope, &hook.events)?;
        } else if scope.is_some() && ordering.skip_reason.is_none() {
            ordering.warning = Some(format!("it is no hook, so its {HOOK_SCOPE} has no effect"));
        }
        Ok(ordering)
    }

    fn for_hook(convention: Convention, events: BTreeSet<HookEvent>) -> Self {
        let hook = Hook {
            convention,
            events,
            ..Hook::default()
        };
        Self {
            hook: Some(hook),
            ..Self::default()
        }
    }

    fn skipped(reason: String) -> Self {
        Self {
            skip_reason: Some(reason),
            ..Self::default()
        }
    }

    /// Sets the wave. A hook may use the annotation of either tool, and that of its own tool counts
    /// first.
    fn read_wave(&mut self, manifest: &Value) {
        let names: &[&str] = match self.hook.as_ref().map(|hook| hook.convention) {
            Some(Convention::Helm) => &[HELM_WEIGHT, ARGO_WAVE],
            Some(Convention::ArgoCd) => &[ARGO_WAVE, HELM_WEIGHT],
            None => &[ARGO_WAVE],
        };
        for name in names {
            let Some(text) = annotation(manifest, name) else {
                continue;
            };
            match text.trim().parse() {
                Ok(wave) => self.wave = wave,
                Err(_) => self.warning = Some(format!("its {name} is no integer, and counts as 0")),
            }
            return;
        }
    }
}

/// Reads the scope annotation of a hook that runs at these events.
fn runs_once_for_fleet(scope: Option<&str>, events: &BTreeSet<HookEvent>) -> Result<bool, Invalid> {
    match scope {
        None | Some("Cluster") => return Ok(false),
        Some("Fleet") => {}
        Some(other) => {
            let message = format!("expected Fleet or Cluster, found {other:?}");
            return Err(invalid_annotation(HOOK_SCOPE, message));
        }
    }
    for event in [HookEvent::Sync, HookEvent::SyncFail, HookEvent::Test] {
        if events.contains(&event) {
            let message =
                format!("Fleet is for pre- and post- hooks; a {event} hook runs in each cluster");
            return Err(invalid_annotation(HOOK_SCOPE, message));
        }
    }
    Ok(true)
}

/// Reads the value of Helm's hook annotation.
fn helm_hook(list: &str) -> Ordering {
    let mut events = BTreeSet::new();
    for word in list.split(',') {
        let word = word.trim().to_lowercase();
        let event = match word.as_str() {
            "test-success" => Some(HookEvent::Test),
            name => HookEvent::named(name),
        };
        match event {
            // Only Argo CD has the two sync events.
            None | Some(HookEvent::Sync | HookEvent::SyncFail) => {
                let reason = format!("Helm knows no hook {word:?}, and leaves it out too");
                return Ordering::skipped(reason);
            }
            Some(event) => {
                events.insert(event);
            }
        }
    }
    Ordering::for_hook(Convention::Helm, events)
}

/// Reads the value of Argo CD's hook annotation.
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
            "Skip" => return Ok(Ordering::skipped("its hook is Skip".into())),
            other => {
                let message = format!("{expected}, found {other:?}");
                return Err(invalid_annotation(ARGO_HOOK, message));
            }
        }
    }
    if events.is_empty() {
        return Err(invalid_annotation(ARGO_HOOK, expected));
    }
    Ok(Ordering::for_hook(Convention::ArgoCd, events))
}

/// Reads the delete policies of both tools. An unknown policy is ignored, as both tools ignore it.
fn delete_policies(manifest: &Value) -> BTreeSet<DeletePolicy> {
    let mut policies = BTreeSet::new();
    for name in [HELM_DELETE_POLICY, ARGO_DELETE_POLICY] {
        for word in comma_list(annotation(manifest, name).unwrap_or_default()) {
            let policy = match word.to_lowercase().replace('-', "").as_str() {
                "beforehookcreation" => DeletePolicy::BeforeCreation,
                "hooksucceeded" => DeletePolicy::Succeeded,
                "hookfailed" => DeletePolicy::Failed,
                _ => continue,
            };
            policies.insert(policy);
        }
    }
    policies
}

fn invalid_annotation(name: &str, message: impl std::fmt::Display) -> Invalid {
    Invalid::at(format!("metadata.annotations.{name}"), message)
}

/// Gives a name to an Argo CD hook that has only a `generateName`. The name is the same at every
/// run, so that a hook which was created just before a crash is found again, and is not created
/// twice.
pub(crate) fn name_generated_hook(manifest: &mut Value) {
    let metadata = &manifest["metadata"];
    let Some(prefix) = metadata["generateName"].as_str() else {
        return;
    };
    let phases = annotation(manifest, ARGO_HOOK).unwrap_or_default();
    let Some(phase) = comma_list(phases).next() else {
        return;
    };
    if !string(&metadata["name"]).is_empty() {
        return;
    }
    let prefix_end = prefix.floor_char_boundary(MAX_LABEL_BYTES.saturating_sub(phase.len()));
    let name = format!("{}{}", &prefix[..prefix_end], phase.to_lowercase());
    if let Some(metadata) = manifest["metadata"].as_object_mut() {
        metadata.remove("generateName");
        metadata.insert("name".into(), name.into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(annotations: Value) -> Result<Ordering, Invalid> {
        Ordering::of(&json!({"metadata": {"annotations": annotations}}))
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
        assert!(ordering.hook.is_none() && ordering.skip_reason.unwrap().contains("crd-install"));
    }

    #[test]
    fn argos_annotations_take_the_place_of_helms() {
        let ordering = read(json!({
            HELM_HOOK: "pre-delete",
            HELM_WEIGHT: "1",
            ARGO_HOOK: "PostSync",
            ARGO_WAVE: "2",
        }))
        .unwrap();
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
        assert!(read(json!({ARGO_HOOK: "PreSync", HOOK_SCOPE: "fleet"})).is_err());
    }
}
