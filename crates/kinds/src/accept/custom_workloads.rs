//! Finds the workloads among an application's custom resources. A custom resource is a workload if
//! its CRD has a scale subresource, or if a kind rule says where its replica count or its pod
//! template is.
//!
//! A workload is an object whose pods Skerry places in the member clusters. A kind rule tells
//! Skerry how to treat a custom kind.

use std::sync::Arc;

use serde_json::Value;
use skerry_model::{
    Invalid, ObjectRef,
    spec::{
        field_path::FieldPath,
        kind_rule::{KindRule, KindRules, WorkloadPaths},
    },
};

use crate::{
    contents::workload,
    manifest::Manifest,
    table,
    untyped::{items, string},
};

/// The custom resources whose CRDs are not among the manifests, so that only the members can tell
/// about their kinds.
pub fn without_crd(manifests: &[Manifest]) -> impl Iterator<Item = &ObjectRef> {
    manifests
        .iter()
        .map(|manifest| &manifest.object)
        .filter(|object| {
            table::of(&object.key).is_custom() && crd_version(manifests, object).is_none()
        })
}

/// Sets the `workload_paths` of each custom workload, takes the replica count out of its body, and
/// returns warnings.
///
/// For a kind whose CRD is not among the manifests, `served_paths` gives the paths of the scale
/// subresource that the members serve.
pub fn resolve_workload_paths(
    manifests: &mut [Manifest],
    rules: &KindRules,
    served_paths: impl Fn(&ObjectRef) -> Result<Option<WorkloadPaths>, String>,
) -> Result<Vec<String>, Invalid> {
    let mut warnings = Vec::new();
    for index in 0..manifests.len() {
        let Manifest {
            object, body, hook, ..
        } = &manifests[index];
        if !table::of(&object.key).is_custom() || hook.is_some() {
            continue;
        }
        let label = object.key.label();
        let rule = rules.get(&KindRule::name_for(&object.key));
        let rule_names_count = rule.is_some_and(|rule| rule.replicas_path.is_some());

        let crd_version = crd_version(manifests, object);
        let scale_paths = match crd_version {
            Some(version) => WorkloadPaths::of_version(version),
            None => match served_paths(object) {
                Ok(paths) => paths,
                // The rule says where the count is, so it does not matter that the members cannot
                // say.
                Err(_) if rule_names_count => None,
                Err(error) => return Err(invalid_object(&label, error)),
            },
        };
        let Some(paths) = combine_paths(scale_paths, rule, body) else {
            continue;
        };

        if let Some(count_path) = &paths.replicas {
            let default = crd_version.and_then(|version| default_count(version, count_path));
            let manifest = &mut manifests[index];
            let stated = workload::take_replicas(count_path, &mut manifest.body)
                .map_err(|invalid| invalid_object(&label, invalid))?;
            let count = stated.or(default);
            if count.is_none() {
                let path = count_path.as_str();
                if rule_names_count {
                    let message = format!(
                        "it has no {path}; give it a count, or correct its KindRule's replicasPath"
                    );
                    return Err(invalid_object(&label, Invalid::at("", message)));
                }
                warnings.push(format!("{label} does not set {path}, so Skerry runs 1"));
            }
            manifest.replicas = Some(count.unwrap_or(1));
            manifest.states_count = stated.is_some();
        }
        manifests[index].workload_paths = Some(Arc::new(paths));
        // A pod template that the planner could not read later is refused now.
        workload::describe(&manifests[index]).map_err(|invalid| invalid_object(&label, invalid))?;
    }
    Ok(warnings)
}

fn invalid_object(label: &str, error: impl std::fmt::Display) -> Invalid {
    Invalid::at("", format!("{label}: {error}"))
}

/// The entry of `spec.versions` that defines an object, if its CRD is among the manifests.
fn crd_version<'a>(manifests: &'a [Manifest], object: &ObjectRef) -> Option<&'a Value> {
    for manifest in manifests {
        if !table::is_crd(&manifest.object.key) {
            continue;
        }
        let spec = &manifest.body["spec"];
        if object
            .key
            .is(string(&spec["group"]), string(&spec["names"]["kind"]))
        {
            return items(&spec["versions"])
                .iter()
                .find(|version| version["name"] == *object.version);
        }
    }
    None
}

/// Combines the paths of the scale subresource with those of the rule, which count first. Returns
/// `None` if neither makes the object a workload.
fn combine_paths(
    scale_paths: Option<WorkloadPaths>,
    rule: Option<&KindRule>,
    body: &Value,
) -> Option<WorkloadPaths> {
    let mut paths = scale_paths.unwrap_or_default();
    if let Some(rule) = rule {
        paths.replicas = rule.replicas_path.clone().or(paths.replicas);
        paths.template = rule.template_path.clone();
        paths.stateful = rule.stateful;
    }
    if paths == WorkloadPaths::default() {
        return None;
    }
    if paths.template.is_none() && body["spec"]["template"]["spec"]["containers"].is_array() {
        paths.template = "spec.template".parse().ok();
    }
    Some(paths)
}

/// The default that a CRD's schema gives to the replica count at `path`.
fn default_count(crd_version: &Value, path: &FieldPath) -> Option<u32> {
    let mut schema = &crd_version["schema"]["openAPIV3Schema"];
    for step in path.steps() {
        schema = &schema["properties"][step];
    }
    workload::replica_count(schema["default"].as_i64()).ok()
}
