//! Formats what changed between two revisions of an application as a unified diff.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::json;
use similar::TextDiff;
use skerry_api::v1;
use skerry_kinds::manifest::cluster_values;
use skerry_model::{input::documents, spec::policy::PolicySpec};

/// One part of a revision that is compared on its own: an object, or all the overrides.
#[derive(Default)]
struct Part {
    yaml: String,
    /// For a Secret, the digest of each value by its key. The values themselves are redacted.
    value_digests: BTreeMap<String, String>,
}

/// Splits a revision into its parts, keyed by the title that the diff gives each.
fn parts(revision: &v1::Revision) -> Result<BTreeMap<String, Part>> {
    let mut parts = BTreeMap::new();
    for entry in &revision.objects {
        let v1::ObjectKey {
            kind,
            namespace,
            name,
            ..
        } = entry.object.clone().unwrap_or_default();
        let manifest = documents::from_json(&entry.manifest)?;
        let mut title = if namespace.is_empty() {
            format!("{kind}/{name}")
        } else {
            format!("{kind}/{name} in {namespace}")
        };
        if let Some(clusters) =
            manifest["metadata"]["annotations"][cluster_values::ANNOTATION].as_str()
        {
            title += &format!(" for {clusters}");
        }
        parts.insert(
            title,
            Part {
                yaml: serde_saphyr::to_string(&manifest)?,
                value_digests: entry.value_digests.clone(),
            },
        );
    }
    if !revision.overrides.is_empty() {
        let spec = PolicySpec::try_from(v1::PolicySpec {
            overrides: revision.overrides.clone(),
            ..Default::default()
        })?;
        parts.insert(
            "overrides".into(),
            Part {
                yaml: serde_saphyr::to_string(&json!(spec.overrides))?,
                ..Part::default()
            },
        );
    }
    Ok(parts)
}

/// The diff of each part that differs, under its title.
pub fn unified(before: &v1::Revision, after: &v1::Revision) -> Result<String> {
    let before = parts(before)?;
    let after = parts(after)?;
    let absent = Part::default();
    let mut text = String::new();
    let titles: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    for title in titles {
        let old = before.get(title).unwrap_or(&absent);
        let new = after.get(title).unwrap_or(&absent);
        let diff = TextDiff::configure()
            .timeout(std::time::Duration::from_secs(2))
            .diff_lines(&old.yaml, &new.yaml);
        let mut changes = diff.unified_diff().to_string();
        // A key that was added or removed shows in the redacted manifest.
        for (key, digest) in &new.value_digests {
            if old
                .value_digests
                .get(key)
                .is_some_and(|former| former != digest)
            {
                changes += &format!("the value of {key} changed\n");
            }
        }
        if !changes.is_empty() {
            text += &format!("--- {title}\n{changes}");
        }
    }
    Ok(text)
}
