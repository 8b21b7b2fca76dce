//! Translates Federation v1's annotations and KubeFed's ReplicaSchedulingPreference into the
//! replica rules of a Skerry policy.
//!
//! Replica rules say how a workload's replicas are divided over clusters.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use skerry_model::{
    Invalid, ObjectKey,
    input::{documents, invalid},
    kubernetes::selector::{Requirement, Selector},
    spec::policy::{ClusterMatch, Preference, ReplicaRules, Strategy, WorkloadRules},
};

use super::workload::replica_count;
use crate::untyped::{annotation, string};

const CLUSTER_SELECTOR: &str = "federation.alpha.kubernetes.io/cluster-selector";
const DEPLOYMENT_PREFERENCES: &str = "federation.kubernetes.io/deployment-preferences";
const REPLICA_SET_PREFERENCES: &str = "federation.kubernetes.io/replica-set-preferences";
const JOB_PREFERENCES: &str = "federation.kubernetes.io/job-preferences";
const HPA_TARGET_CLUSTERS: &str = "federation.kubernetes.io/hpa-target-cluster-list";

/// In place of a cluster's name, this stands for every cluster that is not named.
const OTHER_CLUSTERS: &str = "*";

/// How a workload's replicas are divided, as Federation and KubeFed write it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Preferences {
    /// Replicas that are running may be moved to meet the weights.
    rebalance: bool,
    /// The preference for each cluster, by its name.
    clusters: BTreeMap<String, ClusterEntry>,
}

/// One cluster's entry in [`Preferences`].
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct ClusterEntry {
    weight: u32,
    min_replicas: u32,
    max_replicas: Option<u32>,
}

impl Preferences {
    /// The same preferences as Skerry's rules, limited to the clusters that `selector` matches.
    fn into_rules(mut self, selector: &Selector) -> Result<ReplicaRules, Invalid> {
        if self.clusters.is_empty() {
            let evenly = ClusterEntry {
                weight: 1,
                ..ClusterEntry::default()
            };
            self.clusters.insert(OTHER_CLUSTERS.into(), evenly);
        }
        // The entry for the other clusters matches every cluster, so it must come after the named
        // ones.
        let other_clusters = self.clusters.remove_entry(OTHER_CLUSTERS);
        let mut preferences = Vec::new();
        for (name, entry) in self.clusters.into_iter().chain(other_clusters) {
            preferences.push(entry.into_preference(&name, selector)?);
        }
        Ok(ReplicaRules {
            strategy: Some(Strategy::KubeFed),
            preferences,
            rebalance: Some(self.rebalance),
            together: None,
        })
    }
}

impl ClusterEntry {
    fn into_preference(self, cluster: &str, selector: &Selector) -> Result<Preference, Invalid> {
        let field = format!("clusters.{cluster}");
        let min = self.min_replicas;
        if let Some(max) = self.max_replicas
            && min > max
        {
            return Err(Invalid::at(
                field + ".minReplicas",
                format!("{min} is above maxReplicas ({max})"),
            ));
        }
        let mut names = Vec::new();
        if cluster != OTHER_CLUSTERS {
            names.push(cluster.parse().map_err(|error| Invalid::at(field, error))?);
        }
        Ok(Preference {
            clusters: ClusterMatch {
                selector: selector.clone(),
                names,
            },
            weight: Some(self.weight),
            min,
            max: self.max_replicas,
        })
    }
}

/// The replica rules that a workload states in Federation's annotations, if it has any.
pub fn annotated_rules(key: &ObjectKey, manifest: &Value) -> Result<Option<ReplicaRules>, Invalid> {
    let selector = cluster_selector(manifest)?;
    let preferences_annotation = match (key.group(), key.kind()) {
        ("apps", "Deployment") => Some(DEPLOYMENT_PREFERENCES),
        ("apps", "ReplicaSet") => Some(REPLICA_SET_PREFERENCES),
        _ => None,
    };
    if let Some(name) = preferences_annotation {
        let rules = read_json_annotation(manifest, name, |json| {
            parse_preferences(json)?.into_rules(&selector.clone().unwrap_or_default())
        })?;
        if rules.is_some() {
            return Ok(rules);
        }
    }
    match selector {
        Some(selector) => Preferences::default().into_rules(&selector).map(Some),
        None => Ok(None),
    }
}

/// Whether a manifest has an annotation that Federation acted on and Skerry does not.
pub(crate) fn has_ignored_annotation(manifest: &Value, is_workload: bool) -> bool {
    let has = |name: &str| manifest["metadata"]["annotations"].get(name).is_some();
    has(JOB_PREFERENCES) || has(HPA_TARGET_CLUSTERS) || (!is_workload && has(CLUSTER_SELECTOR))
}

/// Parses an annotation that holds JSON, and gives it to `read`. An error names the annotation.
fn read_json_annotation<T>(
    manifest: &Value,
    name: &str,
    read: impl Fn(&Value) -> Result<T, Invalid>,
) -> Result<Option<T>, Invalid> {
    let Some(text) = annotation(manifest, name) else {
        return Ok(None);
    };
    let at_annotation = |invalid: Invalid| invalid.under(&format!("metadata.annotations[{name}]"));
    let mut json = documents::from_json(text.as_bytes())
        .map_err(|error| at_annotation(Invalid::at("", error)))?;
    documents::strip_nulls(&mut json);
    read(&json).map(Some).map_err(at_annotation)
}

fn parse_preferences(json: &Value) -> Result<Preferences, Invalid> {
    let mut json = normalize_field_names(json, &["rebalance", "clusters"]);
    if let Some(Value::Object(clusters)) = json.get_mut("clusters") {
        for entry in clusters.values_mut() {
            *entry = normalize_field_names(entry, &["weight", "minReplicas", "maxReplicas"]);
        }
    }
    invalid::typed(&json)
}

/// The selector in a manifest's cluster-selector annotation, which holds a list of requirements.
fn cluster_selector(manifest: &Value) -> Result<Option<Selector>, Invalid> {
    read_json_annotation(manifest, CLUSTER_SELECTOR, |json| {
        let requirements = match json {
            Value::Array(entries) => entries.iter().map(normalize_requirement).collect(),
            other => other.clone(),
        };
        let selector = Selector {
            match_expressions: invalid::typed::<Vec<Requirement>>(&requirements)?,
            ..Selector::default()
        };
        selector.validate()?;
        Ok(selector)
    })
}

/// Rewrites a requirement with the operator that a label selector uses, since Federation allowed
/// several spellings of each.
fn normalize_requirement(requirement: &Value) -> Value {
    let mut requirement = normalize_field_names(requirement, &["key", "operator", "values"]);
    let operator = match string(&requirement["operator"]) {
        "=" | "==" | "in" => "In",
        "!=" | "notin" => "NotIn",
        "exists" => "Exists",
        "!" => "DoesNotExist",
        "gt" | ">" => "Gt",
        "lt" | "<" => "Lt",
        _ => return requirement,
    };
    requirement["operator"] = operator.into();
    requirement
}

/// Keeps only the `known` fields of a map, under their proper names. Federation read these maps
/// with Go's JSON decoder, which matches names in any case and skips those that it does not know.
fn normalize_field_names(map: &Value, known: &[&str]) -> Value {
    let Some(fields) = map.as_object() else {
        return map.clone();
    };
    let mut normalized = serde_json::Map::new();
    for (name, value) in fields {
        if let Some(proper) = known.iter().find(|known| known.eq_ignore_ascii_case(name)) {
            normalized.insert((*proper).to_owned(), value.clone());
        }
    }
    normalized.into()
}

/// A KubeFed ReplicaSchedulingPreference, translated for Skerry.
pub struct SchedulingPreference {
    /// The policy's rules for the one workload that the preference is about.
    pub rules: WorkloadRules,
    /// That workload's replica count for the whole fleet.
    pub total: u32,
}

/// The `spec` of a ReplicaSchedulingPreference.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PreferenceSpec {
    target_kind: TargetKind,
    total_replicas: i64,
    #[serde(default)]
    rebalance: bool,
    /// Only the clusters that the workload's own cluster selector matches are used.
    #[serde(default)]
    intersect_with_cluster_selector: bool,
    #[serde(default)]
    clusters: BTreeMap<String, ClusterEntry>,
}

/// The kinds that a ReplicaSchedulingPreference can be about.
#[derive(Deserialize)]
enum TargetKind {
    FederatedDeployment,
    FederatedReplicaSet,
}

impl SchedulingPreference {
    /// Whether a manifest is a ReplicaSchedulingPreference.
    pub fn is_one(manifest: &Value) -> bool {
        manifest["kind"] == "ReplicaSchedulingPreference"
    }

    /// Translates a ReplicaSchedulingPreference. `find_workload` gives the manifest of the workload
    /// that has a kind and a name.
    pub fn parse<'a>(
        manifest: &Value,
        find_workload: impl Fn(&str, &str) -> Option<&'a Value>,
    ) -> Result<Self, Invalid> {
        let mut spec = manifest["spec"].clone();
        documents::strip_nulls(&mut spec);
        let spec: PreferenceSpec =
            invalid::typed(&spec).map_err(|invalid| invalid.under("spec"))?;
        let Some(name) = manifest["metadata"]["name"].as_str() else {
            return Err(Invalid::at("metadata.name", "required"));
        };
        let kind = match spec.target_kind {
            TargetKind::FederatedDeployment => "Deployment",
            TargetKind::FederatedReplicaSet => "ReplicaSet",
        };
        let Some(workload) = find_workload(kind, name) else {
            return Err(Invalid::at(
                "metadata.name",
                format!("there is no {kind} of this name and namespace among the files"),
            ));
        };
        let selector = match cluster_selector(workload)? {
            Some(selector) if spec.intersect_with_cluster_selector => selector,
            _ => Selector::default(),
        };
        let preferences = Preferences {
            rebalance: spec.rebalance,
            clusters: spec.clusters,
        };
        let replicas = preferences
            .into_rules(&selector)
            .map_err(|invalid| invalid.under("spec"))?;
        let total = replica_count(Some(spec.total_replicas))
            .map_err(|invalid| invalid.under("spec.totalReplicas"))?;
        let rules = WorkloadRules {
            kind: kind.into(),
            name: name.into(),
            replicas,
            ..WorkloadRules::default()
        };
        Ok(Self { rules, total })
    }
}
