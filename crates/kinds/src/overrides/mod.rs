//! Makes each cluster's own manifests: it picks a Secret's values for it, and applies a policy's overrides.
//!
//! Everything here works on parsed JSON, so a cluster's values stay data whatever characters they hold.

mod fan_out;
mod patch;
mod registry;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

pub use fan_out::FanOut;
use serde_json::{Map, Value, json};
use skerry_model::{
    ClusterName, Invalid, ObjectKey, Violation,
    cluster::Cluster,
    documents, limits,
    policy::{ClusterMatch, ObjectMatch, Override},
    size::Size,
    text,
    workload::{Contents, WorkloadClass},
};

use crate::{
    accept,
    accept::Manifest,
    annotations,
    body::Body,
    cluster_values::{self, Choices},
    exported,
    interpret::count_path,
    reach, secret, table, workload,
};

/// An override, and its place in the policy.
pub type IndexedOverride = (usize, Override);

/// For each cluster that gets manifests of its own, those manifests, or why they cannot be made.
pub type OverriddenByCluster = BTreeMap<ClusterName, Result<Vec<Arc<Manifest>>, String>>;

/// The overrides that pick any of these objects.
pub fn relevant<'a>(
    overrides: &[Override],
    keys: impl Iterator<Item = &'a ObjectKey> + Clone,
) -> Vec<IndexedOverride> {
    overrides
        .iter()
        .cloned()
        .enumerate()
        .filter(|(_, it)| keys.clone().any(|key| picks(it, key)))
        .collect()
}

/// Whether an override could change an object. A registry alone changes only what can hold a pod.
pub fn picks(entry: &Override, key: &ObjectKey) -> bool {
    let (kind, patches) = (
        table::of(key),
        entry.patch.is_some() || !entry.json_patch.is_empty(),
    );
    let may_hold_a_pod = kind.template.is_some() || kind.is_custom() || key.is("", "PodTemplate");
    entry.target.matches(key) && (patches || may_hold_a_pod)
}

/// How large overrides may make one manifest.
#[derive(Clone, Copy)]
struct Bounds {
    bytes: usize,
    /// Whether the result must be within the limits on a manifest that is submitted.
    as_input: bool,
}

impl Bounds {
    /// For overrides that are stored. An earlier release may have accepted them under wider limits.
    fn stored(manifest: &Manifest) -> Self {
        Self {
            bytes: manifest.body.bytes() + limits::SETTINGS_BYTES,
            as_input: false,
        }
    }

    /// For new overrides. A manifest that was stored past the limits can still be given some.
    fn new(manifest: &Manifest) -> Self {
        let as_input =
            accept::check_object_size(Size::of(&manifest.body), manifest.body.bytes()).is_ok();
        Self {
            as_input,
            ..Self::stored(manifest)
        }
    }

    fn check(self, body: &Value) -> Result<(), Invalid> {
        let json = body.to_string();
        if json.len() > self.bytes {
            return Err(Invalid::at(
                "",
                "overrides add more than the limit of 1 MiB to it",
            ));
        }
        let size = Size::of_json(json.as_bytes(), usize::MAX);
        if self.as_input {
            return accept::check_object_size(size, json.len());
        }
        documents::check_nesting(size).map_err(|error| Invalid::at("", error))
    }
}

/// `overrides` have their variables filled in.
fn apply(
    manifest: &Manifest,
    overrides: &[&IndexedOverride],
    bounds: Bounds,
) -> Result<Manifest, Invalid> {
    let mut changed = manifest.clone();
    let blame = |i: usize, invalid: Invalid| {
        Invalid::at(
            format!("overrides[{i}]"),
            format!("{}: {invalid}", manifest.object.key.label()),
        )
    };
    for (i, entry) in overrides {
        apply_one(entry, &manifest.object.key, &mut changed.body, bounds)
            .and_then(|()| guard(manifest, &changed.body))
            .map_err(|it| blame(*i, it))?;
    }
    // Unknown fields were allowed if the manifest itself has some.
    let allow_unknown_fields = accept::validate(&manifest.object, &manifest.body, false).is_err();
    let valid = accept::validate(&changed.object, &changed.body, allow_unknown_fields)
        .and_then(|()| keeps_nature(manifest, &changed));
    let (i, has_target) = overrides.last().map_or((0, true), |(i, it)| {
        (*i, it.target != ObjectMatch::default())
    });
    let hint = |mut invalid: Invalid| {
        invalid.0.extend((!has_target).then(|| Violation {
            field: "target".into(),
            message: "with none, it patches every object".into(),
        }));
        blame(i, invalid)
    };
    valid.map_err(hint)?;
    Ok(changed)
}

/// Whether a workload may be divided must not depend on which clusters there are.
fn keeps_nature(manifest: &Manifest, changed: &Manifest) -> Result<(), Invalid> {
    let nature = |it| Ok::<_, Invalid>(workload::describe(it)?.map(|workload| workload.class));
    match (nature(manifest)?, nature(changed)?) {
        (Some(WorkloadClass::Stateless), Some(WorkloadClass::Stateful)) => Err(Invalid::at(
            "",
            "an override cannot add the first claim, which makes it run whole; put that in the manifest",
        )),
        _ => Ok(()),
    }
}

fn apply_one(
    entry: &Override,
    key: &ObjectKey,
    body: &mut Value,
    bounds: Bounds,
) -> Result<(), Invalid> {
    let reads = |operation: &Map<String, Value>| {
        operation.contains_key("from") || operation.get("op").is_some_and(|op| op == "test")
    };
    if secret::is_secret(key) && entry.json_patch.iter().any(reads) {
        return Err(Invalid::at(
            "jsonPatch",
            "copy, move and test could give away a Secret's values",
        ));
    }
    if let Some(fields) = &entry.patch {
        patch::merge_fields(body, fields)?;
    }
    for (i, operation) in entry.operations()?.iter().enumerate() {
        json_patch::patch(body, std::slice::from_ref(operation)).map_err(|mut error| {
            error.operation = i;
            let is_absent = matches!(error.kind, json_patch::PatchErrorKind::InvalidPointer);
            let hint = if is_absent {
                "; the manifest has no such field"
            } else {
                ""
            };
            Invalid::at("jsonPatch", format!("{error}{hint}"))
        })?;
        // Each copy can double the manifest.
        if bounds.as_input && matches!(operation, json_patch::PatchOperation::Copy(_)) {
            Size::of(body)
                .check(limits::OBJECT_VALUES)
                .map_err(|error| Invalid::at("jsonPatch", error))?;
        }
    }
    entry
        .registry
        .iter()
        .for_each(|rule| registry::rewrite(body, rule));
    documents::strip_nulls(body);
    bounds.check(body)
}

/// What no override may change.
fn guard(manifest: &Manifest, changed: &Value) -> Result<(), Invalid> {
    let key = &manifest.object.key;
    let keep = |path: &str, why: &str| {
        let pointer = format!("/{}", path.replace('.', "/"));
        let same = manifest.body.pointer(&pointer) == changed.pointer(&pointer);
        if same {
            Ok(())
        } else {
            Err(Invalid::at(
                path,
                format!("an override cannot change {why}"),
            ))
        }
    };
    for path in ["apiVersion", "kind", "metadata.name", "metadata.namespace"] {
        keep(path, "an object's identity")?;
    }
    if let Some(count) = count_path(key, manifest.workload_paths.as_deref()) {
        keep(
            count.as_str(),
            "a count; use the policy's replicas.preferences",
        )?;
    }
    for field in table::of(key).divided {
        keep(
            &format!("spec.{field}"),
            "what Skerry divides over the fleet",
        )?;
    }
    for field in ["data", "stringData"]
        .into_iter()
        .filter(|_| secret::is_secret(key))
    {
        keep(
            field,
            "a Secret's values, since a policy is not stored encrypted",
        )?;
    }
    for name in annotations::ORDERING
        .into_iter()
        .chain([cluster_values::ANNOTATION])
    {
        if manifest.body["metadata"]["annotations"][name]
            != changed["metadata"]["annotations"][name]
        {
            let field = format!("metadata.annotations.{name}");
            return Err(Invalid::at(
                field,
                "an override cannot change this annotation; put it in the manifest",
            ));
        }
    }
    if reach::is_privileged(changed) && !reach::is_privileged(&manifest.body) {
        return Err(Invalid::at(
            "",
            "an override cannot give the first access to the node; put that in the manifest",
        ));
    }
    let mut stripped = changed.clone();
    exported::strip(key, &mut stripped);
    match stripped == *changed {
        true => Ok(()),
        false => Err(Invalid::at(
            "",
            "an override cannot set status, Skerry's markers or what an API server fills in",
        )),
    }
}

/// Refuses an override that would fail in any cluster.
///
/// Which overrides meet in one cluster depends on the fleet. So if they fail all together, each is tried after the
/// earlier ones that are sure to be there too, and then after all the earlier ones, and is refused only if both fail.
pub fn check(manifests: &[Manifest], overrides: &[IndexedOverride]) -> Result<(), Invalid> {
    let fill = |(i, entry): &IndexedOverride| {
        Ok((
            *i,
            entry
                .with_variables_expanded(&|_| Ok("x".into()))
                .map_err(|fault| Invalid::at("", fault))?,
        ))
    };
    let filled = overrides
        .iter()
        .map(fill)
        .collect::<Result<Vec<IndexedOverride>, Invalid>>()?;
    for manifest in manifests {
        let picking = Vec::from_iter(
            filled
                .iter()
                .filter(|(_, it)| picks(it, &manifest.object.key)),
        );
        if picking.is_empty() {
            continue;
        }
        // Only one stored body is parsed at a time, since each goes with its clone.
        let manifest = manifest.clone();
        let bounds = Bounds::new(&manifest);
        if apply(&manifest, &picking, bounds).is_ok() {
            continue;
        }
        for (n, (_, entry)) in picking.iter().enumerate() {
            let is_sure = |(_, it): &&IndexedOverride| {
                [&ClusterMatch::default(), &entry.clusters].contains(&&it.clusters)
            };
            let sure = Vec::from_iter(picking[..=n].iter().copied().filter(is_sure));
            if let Err(fault) = apply(&manifest, &sure, bounds)
                && apply(&manifest, &picking[..=n], bounds).is_err()
            {
                return Err(fault);
            }
        }
    }
    Ok(())
}

/// Clusters for which the overrides come to the same share one result. Its body is kept as text.
pub fn apply_for_clusters<'a>(
    manifests: &[Manifest],
    overrides: &[IndexedOverride],
    clusters: impl Iterator<Item = &'a Cluster>,
) -> OverriddenByCluster {
    if overrides.is_empty()
        && manifests
            .iter()
            .all(|manifest| manifest.alternatives.is_empty())
    {
        return OverriddenByCluster::new();
    }
    let mut tailor = OverrideApplier {
        manifests,
        choices: manifests.iter().map(Choices::of).collect(),
        numbers: HashMap::new(),
        made: HashMap::new(),
    };
    let mut tailored = OverriddenByCluster::new();
    for cluster in clusters {
        let result = tailor.variants(cluster, overrides);
        if !result.as_ref().is_ok_and(Vec::is_empty) {
            tailored.insert(cluster.name.clone(), result);
        }
    }
    tailored
}

struct OverrideApplier<'a> {
    manifests: &'a [Manifest],
    /// For each of the manifests.
    choices: Vec<Choices<'a>>,
    /// A number for each distinct override, as JSON with its variables filled in.
    numbers: HashMap<String, usize>,
    /// By object, chosen alternative and the numbers of the overrides.
    made: HashMap<(&'a ObjectKey, Option<usize>, Vec<usize>), Variant>,
}

/// `None` if the overrides change nothing.
type Variant = Result<Option<Arc<Manifest>>, String>;

impl OverrideApplier<'_> {
    fn variants(
        &mut self,
        cluster: &Cluster,
        overrides: &[IndexedOverride],
    ) -> Result<Vec<Arc<Manifest>>, String> {
        let mut filled = Vec::new();
        let mut numbers = Vec::new();
        for (i, entry) in overrides
            .iter()
            .filter(|(_, entry)| entry.clusters.matches(cluster))
        {
            let entry = entry.with_variables_expanded(&|variable| variable.of(cluster));
            let entry = (
                *i,
                entry.map_err(|fault| format!("overrides[{i}]: {fault}"))?,
            );
            let next = self.numbers.len();
            numbers.push(*self.numbers.entry(json!(entry).to_string()).or_insert(next));
            filled.push(entry);
        }
        let mut variants = Vec::new();
        for (manifest, choices) in self.manifests.iter().zip(&self.choices) {
            let key = &manifest.object.key;
            let chosen = choices.choose(cluster)?;
            if chosen.is_none() && !manifest.alternatives.is_empty() {
                return Err(cluster_values::missing_values_message(key));
            }
            let picking = Vec::from_iter((0..filled.len()).filter(|i| picks(&filled[*i].1, key)));
            if picking.is_empty() && chosen.is_none() {
                continue;
            }
            let made =
                self.made
                    .entry((key, chosen, picking.iter().map(|i| numbers[*i]).collect()));
            let make = || {
                make_variant(
                    manifest,
                    chosen,
                    &Vec::from_iter(picking.iter().map(|i| &filled[*i])),
                )
            };
            if let Some(variant) = made.or_insert_with(make).clone()? {
                variants.push(variant);
            }
        }
        Ok(variants)
    }
}

fn make_variant(
    manifest: &Manifest,
    alternative: Option<usize>,
    overrides: &[&IndexedOverride],
) -> Variant {
    let mut chosen = manifest.clone();
    if let Some(index) = alternative {
        chosen.body = std::mem::take(&mut chosen.alternatives)
            .swap_remove(index)
            .into();
    }
    let changed = apply(&chosen, overrides, Bounds::stored(&chosen));
    let changed = changed.map_err(|invalid| text::sanitize(&invalid.to_string()))?;
    // A Secret with alternatives is only ever sent as a variant, even the first of them.
    if alternative.is_none() && changed.body == chosen.body {
        return Ok(None);
    }
    let body = Body::from_text(&changed.body.to_string());
    Ok(Some(Arc::new(Manifest { body, ..changed })))
}

/// Tells the planner what pods each cluster would get, and which clusters can get none.
pub fn record_overridden_pods(contents: &mut Contents, tailored: &OverriddenByCluster) {
    // By the address of the variant, which clusters share.
    let mut described = HashMap::new();
    for (cluster, result) in tailored {
        contents.unrenderable.extend(
            result
                .as_ref()
                .err()
                .map(|fault| (cluster.clone(), fault.clone())),
        );
        for variant in result.iter().flatten() {
            let Some(workload) = contents
                .workloads
                .iter_mut()
                .find(|it| it.key == variant.object.key)
            else {
                continue;
            };
            let describe = || Some(workload::describe(&Manifest::clone(variant)).ok()??.pod);
            if let Some(pod) = described
                .entry(Arc::as_ptr(variant))
                .or_insert_with(describe)
            {
                Arc::make_mut(&mut workload.overridden).insert(cluster.clone(), pod.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests;
