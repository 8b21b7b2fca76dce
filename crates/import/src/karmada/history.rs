//! Tracks the value that each field of an object has in each cluster, as Karmada's override rules
//! are applied to it one after another.
//!
//! An overrider is one change in a rule. Many overriders work from the field's present value, which
//! earlier rules may have changed in some clusters. So each field has a list of versions, each with
//! its clusters. The last version that matches a cluster is the field's value in that cluster.

use std::collections::BTreeMap;

use serde_json::Value;
use skerry_model::{limits, spec::policy::ClusterMatch};

use super::overriders::{Operation, Operator};

/// The value of a field in some clusters.
#[derive(Clone)]
pub(super) struct FieldVersion {
    pub clusters: ClusterMatch,
    /// A null stands for a field that is absent.
    pub value: Value,
}

/// What the rules so far have done to the fields of one object.
#[derive(Default)]
pub(super) struct FieldHistory {
    /// The versions of each field, by JSON pointer.
    versions: BTreeMap<String, Vec<FieldVersion>>,
    /// The paths that `plaintext` operations have changed. Their effect on the fields above and
    /// below those paths is not tracked.
    plaintext_paths: Vec<String>,
}

impl FieldHistory {
    /// Returns the versions of a field. The first is the value in `manifest`, for all clusters.
    pub fn versions(&mut self, manifest: &Value, path: &str) -> &mut Vec<FieldVersion> {
        self.versions.entry(path.into()).or_insert_with(|| {
            vec![FieldVersion {
                clusters: ClusterMatch::default(),
                value: manifest.pointer(path).cloned().unwrap_or_default(),
            }]
        })
    }

    /// Applies `change` to each version of a field within `rule_clusters`. Records and returns the
    /// new versions, or none if the change makes no difference in any cluster.
    pub fn record_change(
        &mut self,
        manifest: &Value,
        path: &str,
        rule_clusters: &ClusterMatch,
        change: impl Fn(&Value) -> Result<Value, String>,
    ) -> Result<Vec<FieldVersion>, String> {
        for other in &self.plaintext_paths {
            if is_below(path, other) || is_below(other, path) {
                return Err(format!(
                    "it depends on an earlier plaintext change to {other}"
                ));
            }
        }
        let versions = self.versions(manifest, path);
        let mut added = Vec::<FieldVersion>::new();
        let mut differs = false;
        for version in versions.iter() {
            let Some(clusters) = version.clusters.and(rule_clusters) else {
                continue;
            };
            let value = change(&version.value)?;
            differs |= value != version.value;
            added.retain(|earlier| earlier.clusters != clusters);
            added.push(FieldVersion { clusters, value });
        }
        // One version is enough if it covers all of the rule's clusters and the rest agree with it.
        if let Some(first) = added.first()
            && first.clusters == *rule_clusters
            && added.iter().all(|version| version.value == first.value)
        {
            added.truncate(1);
        }
        if versions.len() + added.len() > limits::OVERRIDES {
            return Err("too many rules for overlapping clusters change this field".into());
        }
        if !differs {
            return Ok(Vec::new());
        }
        versions.extend(added.clone());
        Ok(added)
    }

    /// Records a `plaintext` operation, which sets or removes a field whatever its value was.
    pub fn record_plaintext(
        &mut self,
        manifest: &Value,
        clusters: ClusterMatch,
        operation: &Operation,
    ) {
        let value = if operation.operator == Operator::Remove {
            Value::Null
        } else {
            operation.value.clone()
        };
        self.versions(manifest, &operation.path)
            .push(FieldVersion { clusters, value });
        // Adding or removing an item of a list moves those after it, so the whole list has changed.
        let mut changed_path = operation.path.as_str();
        if operation.operator != Operator::Replace
            && let Some((list, last)) = operation.path.rsplit_once('/')
            && (last == "-" || last.parse::<u32>().is_ok())
        {
            changed_path = list;
        }
        self.plaintext_paths.push(changed_path.into());
    }

    /// Whether a `plaintext` operation may have added or removed a container.
    pub fn has_changed_containers(&self) -> bool {
        self.plaintext_paths
            .iter()
            .any(|path| path.ends_with("/containers"))
    }
}

/// Whether the JSON pointer `inner` names something strictly inside `outer`.
fn is_below(inner: &str, outer: &str) -> bool {
    inner
        .strip_prefix(outer)
        .is_some_and(|rest| rest.starts_with('/'))
}
