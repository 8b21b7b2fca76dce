//! Finds the workloads among custom resources, from their CRDs and from kind rules.

use std::sync::Arc;

use serde_json::Value;
use skerry_model::{
    Invalid, ObjectRef, documents, invalid,
    kind_rule::{FieldPath, KindRule, KindRules, WorkloadPaths},
};

use crate::{accept::Manifest, cel_rule, contents, table, workload};

/// Reads and validates a rule's `spec`.
pub fn parse_rule(mut spec: Value) -> Result<KindRule, Invalid> {
    documents::strip_nulls(&mut spec);
    let mut rule: KindRule = invalid::typed(&spec)?;
    let mut invalid = Invalid::default();
    // The API cannot tell a false from an absent field, so what a file says this way is kept as `stateless`.
    rule.stateless |= spec["stateful"] == false;
    if rule.stateful && rule.stateless {
        invalid.add("stateless", "give stateful or stateless, and not both");
    }
    let is_name = |text: &str, more: &str| {
        (1..=253).contains(&text.len())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || more.contains(c))
    };
    if !is_name(&rule.group, ".-") {
        invalid.add(
            "group",
            "expected an API group with no version, such as example.com",
        );
    }
    if !is_name(&rule.kind, "-") {
        invalid.add("kind", "expected a kind, such as Widget");
    } else if !table::lookup(&rule.group, &rule.kind).is_custom() {
        invalid.add("kind", "Skerry knows this kind; a rule is for custom ones");
    }
    let paths = [
        ("replicasPath", &rule.replicas_path, "spec"),
        ("templatePath", &rule.template_path, "spec"),
        ("readyReplicasPath", &rule.ready_replicas_path, "status"),
    ];
    for (field, path, top) in paths {
        invalid.nest(
            field,
            path.as_ref().map_or(Ok(()), |path| path.require_under(top)),
        );
    }
    for (i, path) in rule.sum.iter().enumerate() {
        invalid.nest(&format!("sum[{i}]"), path.require_under("status"));
    }
    if rule.sum.len() > 64 {
        invalid.add("sum", "more than the limit of 64 fields");
    }
    invalid.nest("health", cel_rule::validate(&rule.health));
    invalid.into_result().map(|()| rule)
}

/// The version of a CRD among the manifests that defines an object.
fn definition<'a>(manifests: &'a [Manifest], object: &ObjectRef) -> Option<&'a Value> {
    let definitions = manifests
        .iter()
        .filter(|it| contents::is_definition(&it.object.key))
        .map(|it| &it.body["spec"]);
    let mut own = definitions.filter(|spec| {
        object
            .key
            .is(text(&spec["group"]), text(&spec["names"]["kind"]))
    });
    own.next()?["versions"]
        .as_array()?
        .iter()
        .find(|version| version["name"] == *object.version)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The custom resources about which only the members can tell.
pub fn undefined(manifests: &[Manifest]) -> impl Iterator<Item = &ObjectRef> {
    let objects = manifests.iter().map(|manifest| &manifest.object);
    objects.filter(|object| {
        table::of(&object.key).is_custom() && definition(manifests, object).is_none()
    })
}

/// Gives each custom workload its shape, and takes its count out. `served` tells what the members' CRDs say.
pub fn resolve_workload_paths(
    manifests: &mut [Manifest],
    rules: &KindRules,
    served: impl Fn(&ObjectRef) -> Result<Option<WorkloadPaths>, String>,
) -> Result<Vec<String>, Invalid> {
    let mut warnings = Vec::new();
    for i in 0..manifests.len() {
        let object = manifests[i].object.clone();
        if !table::of(&object.key).is_custom() || manifests[i].hook.is_some() {
            continue;
        }
        let (label, rule) = (
            object.key.label(),
            rules.get(&KindRule::name_for(&object.key)),
        );
        let defined = definition(manifests, &object);
        let scale = match defined.map_or_else(
            || served(&object),
            |version| Ok(WorkloadPaths::of_version(version)),
        ) {
            Err(_) if rule.is_some_and(|rule| rule.replicas_path.is_some()) => None,
            scale => scale.map_err(|fault| Invalid::at("", format!("{label}: {fault}")))?,
        };
        let Some(shape) = combine(scale, rule, &manifests[i].body) else {
            continue;
        };
        let default = defined
            .zip(shape.replicas.as_ref())
            .and_then(|(version, path)| default_count(version, path));
        let manifest = &mut manifests[i];
        let located = |invalid: Invalid| Invalid::at("", format!("{label}: {invalid}"));
        if let Some(path) = &shape.replicas {
            let stated = workload::take_replicas(path, &mut manifest.body).map_err(located)?;
            let unknown = stated.or(default).is_none();
            if unknown && rule.is_some_and(|rule| rule.replicas_path.is_some()) {
                let fault = format!(
                    "it has no {}; give it a count, or correct its KindRule's replicasPath",
                    path.as_str()
                );
                return Err(located(Invalid::at("", fault)));
            }
            warnings.extend(
                unknown
                    .then(|| format!("{label} does not set {}, so Skerry runs 1", path.as_str())),
            );
            (manifest.replicas, manifest.states_count) =
                (stated.or(default).or(Some(1)), stated.is_some());
        }
        manifest.workload_paths = Some(Arc::new(shape));
        workload::describe(manifest).map_err(located)?;
    }
    Ok(warnings)
}

/// `None` if the object is no workload.
fn combine(
    scale: Option<WorkloadPaths>,
    rule: Option<&KindRule>,
    body: &Value,
) -> Option<WorkloadPaths> {
    let mut shape = scale.unwrap_or_default();
    if let Some(rule) = rule {
        shape.replicas = rule.replicas_path.clone().or(shape.replicas);
        (shape.template, shape.stateful) = (rule.template_path.clone(), rule.stateful);
    }
    if shape == WorkloadPaths::default() {
        return None;
    }
    if shape.template.is_none() && body["spec"]["template"]["spec"]["containers"].is_array() {
        shape.template = "spec.template".parse().ok();
    }
    Some(shape)
}

fn default_count(version: &Value, path: &FieldPath) -> Option<u32> {
    let field = path
        .steps()
        .fold(&version["schema"]["openAPIV3Schema"], |schema, step| {
            &schema["properties"][step]
        });
    workload::replica_count(field["default"].as_i64()).ok()
}
