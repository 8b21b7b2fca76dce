//! Federation v1's annotations and KubeFed's ReplicaSchedulingPreference, as Skerry's rules.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use skerry_model::{
    Invalid, ObjectKey, documents, invalid,
    policy::{ClusterMatch, Preference, ReplicaRules, Strategy, WorkloadRules},
    selector::{Requirement, Selector},
};

use crate::workload::replica_count;

const SELECTOR: &str = "federation.alpha.kubernetes.io/cluster-selector";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Preferences {
    rebalance: bool,
    clusters: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Entry {
    weight: u32,
    min_replicas: u32,
    max_replicas: Option<u32>,
}

impl Preferences {
    fn rules(mut self, selector: Selector) -> Result<ReplicaRules, Invalid> {
        if self.clusters.is_empty() {
            self.clusters.insert(
                "*".into(),
                Entry {
                    weight: 1,
                    ..Entry::default()
                },
            );
        }
        let rest = self.clusters.remove_entry("*");
        let preference = |(
            name,
            Entry {
                weight,
                min_replicas: min,
                max_replicas: max,
            },
        ): (String, Entry)| {
            let at = format!("clusters.{name}");
            if let Some(max) = max.filter(|max| min > *max) {
                return Err(Invalid::at(
                    at + ".minReplicas",
                    format!("{min} is above maxReplicas ({max})"),
                ));
            }
            let names = (name != "*")
                .then(|| name.parse())
                .transpose()
                .map_err(|error| Invalid::at(at, error))?;
            let clusters = ClusterMatch {
                selector: selector.clone(),
                names: Vec::from_iter(names),
            };
            Ok(Preference {
                clusters,
                weight: Some(weight),
                min,
                max,
            })
        };
        let preferences = self
            .clusters
            .into_iter()
            .chain(rest)
            .map(preference)
            .collect::<Result<_, _>>()?;
        Ok(ReplicaRules {
            strategy: Some(Strategy::KubeFed),
            preferences,
            rebalance: Some(self.rebalance),
            together: None,
        })
    }
}

/// Go matches field names in any case, and skips those that it does not know.
fn as_go_reads(object: &Value, fields: &[&str]) -> Value {
    let Some(object) = object.as_object() else {
        return object.clone();
    };
    let known = |name: &str| fields.iter().find(|field| field.eq_ignore_ascii_case(name));
    object
        .iter()
        .filter_map(|(name, value)| Some((*known(name)?, value.clone())))
        .collect()
}

fn annotation<T>(
    manifest: &Value,
    name: &str,
    read: impl Fn(Value) -> Result<T, Invalid>,
) -> Result<Option<T>, Invalid> {
    let parse = |text: &str| {
        let mut json =
            documents::from_json(text.as_bytes()).map_err(|error| Invalid::at("", error))?;
        documents::strip_nulls(&mut json);
        read(json)
    };
    let text = manifest["metadata"]["annotations"][name].as_str();
    text.map(parse)
        .transpose()
        .map_err(|invalid| invalid.under(&format!("metadata.annotations[{name}]")))
}

fn cluster_selector(manifest: &Value) -> Result<Option<Selector>, Invalid> {
    let requirement = |entry: &Value| {
        let mut entry = as_go_reads(entry, &["key", "operator", "values"]);
        entry["operator"] = match entry["operator"].as_str().unwrap_or_default() {
            "=" | "==" | "in" => "In",
            "!=" | "notin" => "NotIn",
            "exists" => "Exists",
            "!" => "DoesNotExist",
            "gt" | ">" => "Gt",
            "lt" | "<" => "Lt",
            _ => return entry,
        }
        .into();
        entry
    };
    annotation(manifest, SELECTOR, |json| {
        let entries = json.as_array().map_or(json.clone(), |entries| {
            entries.iter().map(requirement).collect()
        });
        let selector = Selector {
            match_expressions: invalid::typed::<Vec<Requirement>>(&entries)?,
            ..Selector::default()
        };
        selector.validate().map(|()| selector)
    })
}

/// Whether a manifest has an annotation that Federation acted on and Skerry does not.
pub(crate) fn has_ignored(manifest: &Value, is_workload: bool) -> bool {
    let names = [
        "federation.kubernetes.io/job-preferences",
        "federation.kubernetes.io/hpa-target-cluster-list",
    ];
    let mut names = names.into_iter().chain((!is_workload).then_some(SELECTOR));
    names.any(|name| manifest["metadata"]["annotations"].get(name).is_some())
}

/// The rules that a workload states in its annotations, if it does.
pub fn annotated(key: &ObjectKey, manifest: &Value) -> Result<Option<ReplicaRules>, Invalid> {
    let name = match (key.group(), key.kind()) {
        ("apps", "Deployment") => Some("federation.kubernetes.io/deployment-preferences"),
        ("apps", "ReplicaSet") => Some("federation.kubernetes.io/replica-set-preferences"),
        _ => None,
    };
    let selector = cluster_selector(manifest)?;
    let read = |json: Value| {
        let mut json = as_go_reads(&json, &["rebalance", "clusters"]);
        for entry in json
            .get_mut("clusters")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|map| map.values_mut())
        {
            *entry = as_go_reads(entry, &["weight", "minReplicas", "maxReplicas"]);
        }
        invalid::typed::<Preferences>(&json)?.rules(selector.clone().unwrap_or_default())
    };
    let stated = name.map_or(Ok(None), |name| annotation(manifest, name, read))?;
    stated
        .map(Ok)
        .or_else(|| selector.map(|selector| Preferences::default().rules(selector)))
        .transpose()
}

/// A ReplicaSchedulingPreference: rules for one workload, and its count.
pub struct SchedulingPreference {
    pub rules: WorkloadRules,
    pub total: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PreferenceSpec {
    target_kind: TargetKind,
    total_replicas: i64,
    #[serde(default)]
    rebalance: bool,
    #[serde(default)]
    intersect_with_cluster_selector: bool,
    #[serde(default)]
    clusters: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
enum TargetKind {
    FederatedDeployment,
    FederatedReplicaSet,
}

impl SchedulingPreference {
    pub fn is_one(manifest: &Value) -> bool {
        manifest["kind"] == "ReplicaSchedulingPreference"
    }

    /// `find` gives the manifest of the workload with a kind and a name.
    pub fn parse<'a>(
        manifest: &Value,
        find: impl Fn(&str, &str) -> Option<&'a Value>,
    ) -> Result<Self, Invalid> {
        let mut spec = manifest["spec"].clone();
        documents::strip_nulls(&mut spec);
        let spec: PreferenceSpec =
            invalid::typed(&spec).map_err(|invalid| invalid.under("spec"))?;
        let name = manifest["metadata"]["name"]
            .as_str()
            .ok_or_else(|| Invalid::at("metadata.name", "required"))?;
        let kind = match spec.target_kind {
            TargetKind::FederatedDeployment => "Deployment",
            TargetKind::FederatedReplicaSet => "ReplicaSet",
        };
        let absent = || {
            Invalid::at(
                "metadata.name",
                format!("there is no {kind} of this name and namespace among the files"),
            )
        };
        let selector = cluster_selector(find(kind, name).ok_or_else(absent)?)?;
        let selector = selector
            .filter(|_| spec.intersect_with_cluster_selector)
            .unwrap_or_default();
        let replicas = Preferences {
            rebalance: spec.rebalance,
            clusters: spec.clusters,
        }
        .rules(selector);
        let replicas = replicas.map_err(|invalid| invalid.under("spec"))?;
        Ok(Self {
            rules: WorkloadRules {
                kind: kind.into(),
                name: name.into(),
                replicas,
                ..WorkloadRules::default()
            },
            total: replica_count(Some(spec.total_replicas))
                .map_err(|invalid| invalid.under("spec.totalReplicas"))?,
        })
    }
}
