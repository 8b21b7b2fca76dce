//! One object of a draft application. It collects the ways in which the object differs by cluster,
//! and turns them into overrides and replica preferences for the application's policy.
//!
//! A draft is an application that is being imported from Karmada or KubeFed. An override patches a
//! manifest for some clusters, and a preference weights or bounds the replicas in some clusters.

use serde_json::{Map, Value, json};
use skerry_kinds::{accept::accept, manifest::Manifest, render::overrides};
use skerry_model::{
    Invalid, Namespace,
    spec::policy::{ClusterMatch, ObjectMatch, Override, PolicySpec, Preference, Strategy},
};

use crate::{
    error::ImportError,
    source::{Notes, Source},
};

/// One manifest, and how it differs by cluster.
pub(crate) struct DraftObject<'a> {
    pub manifest: Manifest,
    overrides: Vec<DraftOverride<'a>>,
    /// Where two of these match a cluster, the later one wins.
    replica_overrides: Vec<ReplicaOverride<'a>>,
}

/// An override that is not yet validated, with the object and field of the input that it came from.
struct DraftOverride<'a> {
    source: &'a Source<'a>,
    field: String,
    entry: Override,
}

/// A replica count for some clusters, with the object and field of the input that it came from.
struct ReplicaOverride<'a> {
    source: &'a Source<'a>,
    field: String,
    clusters: ClusterMatch,
    count: u32,
}

/// One operation of a JSON patch.
pub(crate) struct PatchOperation<'a> {
    pub op: &'a str,
    pub path: &'a str,
    /// This is ignored if `op` is `remove`.
    pub value: &'a Value,
}

impl<'a> DraftObject<'a> {
    /// Validates `object` as a manifest. An error is reported against `source`.
    pub fn new(
        source: &Source,
        object: &Value,
        namespace: &Namespace,
    ) -> Result<Self, ImportError> {
        match accept(namespace, &[object.to_string()], true) {
            Ok(mut accepted) => Ok(Self {
                manifest: accepted.manifests.remove(0),
                overrides: Vec::new(),
                replica_overrides: Vec::new(),
            }),
            Err(mut invalid) => {
                // The paths start with an index into a list of one, which means nothing to users.
                for violation in &mut invalid.0 {
                    let field = violation.field.trim_start_matches("[0]");
                    violation.field = field.trim_start_matches('.').into();
                }
                Err(source.error(invalid))
            }
        }
    }

    /// Adds an override, and makes this object its target.
    pub fn add_override(&mut self, source: &'a Source, field: &str, mut entry: Override) {
        let key = &self.manifest.object.key;
        entry.target = ObjectMatch {
            kind: key.kind().into(),
            name: key.name().into(),
            namespace: String::new(),
        };
        for patch in entry.patch.iter_mut().chain(&mut entry.json_patch) {
            for value in patch.values_mut() {
                escape_variables(value);
            }
        }
        self.overrides.push(DraftOverride {
            source,
            field: field.into(),
            entry,
        });
    }

    /// Adds one operation of a JSON patch. One that sets the replica count is kept apart, because
    /// Skerry holds counts in the policy's preferences and not in overrides.
    pub fn add_patch(
        &mut self,
        source: &'a Source,
        field: &str,
        clusters: ClusterMatch,
        operation: PatchOperation,
    ) {
        let PatchOperation { op, path, value } = operation;
        let sets_replicas =
            path == "/spec/replicas" && op != "remove" && self.manifest.replicas.is_some();
        if sets_replicas
            && let Some(count) = value.as_u64()
            && let Ok(count) = u32::try_from(count)
        {
            self.replica_overrides.push(ReplicaOverride {
                source,
                field: field.into(),
                clusters,
                count,
            });
            return;
        }
        let mut operation = Map::new();
        operation.insert("op".into(), op.into());
        operation.insert("path".into(), path.into());
        if op != "remove" {
            operation.insert("value".into(), value.clone());
        }
        let entry = Override {
            clusters,
            json_patch: vec![operation],
            ..Override::default()
        };
        self.add_override(source, field, entry);
    }

    /// Turns the counts for particular clusters into preferences. Under `Duplicate` a cluster runs
    /// the manifest's count, or its `max` if that is lower. So the manifest gets the highest count,
    /// and each cluster's own count becomes its `max`.
    pub(super) fn take_replica_preferences(
        &mut self,
        strategy: Strategy,
        notes: &mut Notes,
    ) -> Vec<Preference> {
        let overrides = std::mem::take(&mut self.replica_overrides);
        let Some(first) = overrides.first() else {
            return Vec::new();
        };
        if strategy != Strategy::Duplicate {
            let why = "not carried over: the replicas are divided, so give replicas.preferences";
            for entry in &overrides {
                notes.add(entry.source, &entry.field, why);
            }
            return Vec::new();
        }
        let how = "each cluster's count is now a `max` in the policy, so raise those too when you scale up";
        notes.add(first.source, &first.field, how);

        let default_count = self.manifest.replicas.unwrap_or(1);
        let mut highest_count = default_count;
        let mut preferences = Vec::new();
        // Of the overrides that match a cluster the last wins, while of the preferences the first
        // wins. So the order is reversed.
        for entry in overrides.into_iter().rev() {
            highest_count = highest_count.max(entry.count);
            preferences.push(max_replicas(entry.clusters, entry.count));
        }
        preferences.push(max_replicas(ClusterMatch::default(), default_count));
        self.manifest.replicas = Some(highest_count);
        preferences
    }

    /// Returns the overrides that Skerry would accept, and adds a note for each of the others.
    /// Consecutive JSON patches for the same clusters are joined into one override.
    pub(super) fn valid_overrides(&self, notes: &mut Notes) -> Vec<Override> {
        let mut valid = Vec::<Override>::new();
        for DraftOverride {
            source,
            field,
            entry,
        } in &self.overrides
        {
            let mut candidate = valid.clone();
            match candidate.last_mut() {
                Some(last)
                    if last.clusters == entry.clusters
                        && is_json_patch_only(last)
                        && is_json_patch_only(entry) =>
                {
                    last.json_patch.extend(entry.json_patch.clone());
                }
                _ => candidate.push(entry.clone()),
            }
            match self.validate(&candidate) {
                Ok(()) => valid = candidate,
                Err(invalid) => {
                    let message = format!(
                        "not carried over, so adopting would undo it: {}",
                        invalid.0[0].message
                    );
                    notes.add(source, field, message);
                }
            }
        }
        valid
    }

    /// Checks that the overrides are valid in a policy, and that they apply to this manifest.
    fn validate(&self, entries: &[Override]) -> Result<(), Invalid> {
        PolicySpec::parse(json!({"overrides": entries}))?;
        let indexed: Vec<_> = entries.iter().cloned().enumerate().collect();
        overrides::check(std::slice::from_ref(&self.manifest), &indexed)
    }

    /// Returns the manifest as it is to be written. A count of 1 that the input left to the default
    /// is left out.
    pub(super) fn into_manifest(self) -> Value {
        let Manifest {
            mut body,
            replicas,
            states_count,
            ..
        } = self.manifest;
        if let Some(count) = replicas
            && (states_count || count != 1)
        {
            body["spec"]["replicas"] = count.into();
        }
        body.into_value()
    }
}

fn max_replicas(clusters: ClusterMatch, max: u32) -> Preference {
    Preference {
        clusters,
        weight: None,
        min: 0,
        max: Some(max),
    }
}

fn is_json_patch_only(entry: &Override) -> bool {
    entry.patch.is_none() && entry.registry.is_none()
}

/// Escapes text such as `${cluster.name}`, which is literal in both source formats but which Skerry
/// would read as a variable.
fn escape_variables(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.replace("${cluster.", "$${cluster."),
        Value::Array(items) => {
            for item in items {
                escape_variables(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                escape_variables(field);
            }
        }
        _ => {}
    }
}
