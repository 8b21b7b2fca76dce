//! What changed between two revisions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::json;
use similar::TextDiff;
use skerry_api::v1;
use skerry_kinds::cluster_values;
use skerry_model::{documents, policy::PolicySpec};

/// Each part by its title, with its digest and as YAML.
fn parts(revision: &v1::Revision) -> Result<BTreeMap<String, (&str, String)>> {
    let mut parts = BTreeMap::new();
    for v1::RevisionObject { object, manifest, digest } in &revision.objects {
        let v1::ObjectKey { kind, namespace, name, .. } = object.clone().unwrap_or_default();
        let manifest = documents::from_json(manifest)?;
        let mut title =
            if namespace.is_empty() { format!("{kind}/{name}") } else { format!("{kind}/{name} in {namespace}") };
        if let Some(clusters) = manifest["metadata"]["annotations"][cluster_values::ANNOTATION].as_str() {
            title += &format!(" for {clusters}");
        }
        parts.insert(title, (digest.as_str(), serde_saphyr::to_string(&manifest)?));
    }
    if !revision.overrides.is_empty() {
        let spec =
            PolicySpec::try_from(v1::PolicySpec { overrides: revision.overrides.clone(), ..Default::default() })?;
        parts.insert("overrides".into(), ("", serde_saphyr::to_string(&json!(spec.overrides))?));
    }
    Ok(parts)
}

pub fn unified(before: &v1::Revision, after: &v1::Revision) -> Result<String> {
    let (before, after, none) = (parts(before)?, parts(after)?, ("", String::new()));
    let diffs = BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter().filter_map(|title| {
        let (old, new) = (before.get(title).unwrap_or(&none), after.get(title).unwrap_or(&none));
        let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&old.1, &new.1);
        let hunks = if old.1 == new.1 { "its secret values changed\n".into() } else { diff.unified_diff().to_string() };
        (old != new).then(|| format!("--- {title}\n{hunks}"))
    });
    Ok(diffs.collect())
}
