//! A placement policy: where applications may run, and how their replicas divide.
//!
//! Unknown fields are refused everywhere, so that a misspelt rule is never silently dropped.

mod change;
mod clusters;
mod ignore_drift;
mod overrides;
mod replicas;

use std::collections::BTreeSet;

pub use change::{FailoverRules, RolloutRules, Stage};
pub use clusters::{ClusterCount, ClusterMatch, ClusterRules, Near, NearStrategy, Spread};
pub use ignore_drift::{FieldPattern, IgnoreDrift};
use jiff::Timestamp;
pub use overrides::{ObjectMatch, Override, Registry, Variable};
pub use replicas::{Preference, ReplicaRules, Strategy, WorkloadRules};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ClusterName, Generation, Invalid, Name, ObjectKey, PolicyId, documents, duration::Duration,
    invalid, is_default, limits, profile::Profile, text, workload::Workload,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub id: PolicyId,
    pub generation: Generation,
    pub spec: PolicySpec,
    /// Empty if it is managed by hand.
    #[serde(default, skip_serializing_if = "is_default")]
    pub manager: String,
    pub create_time: Timestamp,
    pub update_time: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct PolicySpec {
    #[serde(skip_serializing_if = "is_default")]
    pub clusters: ClusterRules,
    /// Each takes what does not fit in those before it.
    #[serde(skip_serializing_if = "is_default")]
    pub fallbacks: Vec<ClusterRules>,
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: ReplicaRules,
    #[serde(skip_serializing_if = "is_default")]
    pub workloads: Vec<WorkloadRules>,
    #[serde(skip_serializing_if = "is_default")]
    pub move_delay: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub unschedulable_after: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: Vec<Override>,
    #[serde(skip_serializing_if = "is_default")]
    pub drift: Option<OnDrift>,
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_drift: Vec<IgnoreDrift>,
    #[serde(skip_serializing_if = "is_default")]
    pub disruptions: DisruptionRules,
    #[serde(skip_serializing_if = "is_default")]
    pub failover: FailoverRules,
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: RolloutRules,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnDrift {
    Repair,
    Report,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct DisruptionRules {
    /// If unset, `Cluster` for a budget that covers only duplicated workloads, and otherwise `Fleet`.
    #[serde(skip_serializing_if = "is_default")]
    pub scope: Option<BudgetScope>,
    #[serde(skip_serializing_if = "is_default")]
    pub rotate: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BudgetScope {
    Fleet,
    Cluster,
}

impl PolicySpec {
    /// Reads and validates a policy's `spec`.
    pub fn parse(mut spec: Value) -> Result<Self, Invalid> {
        if spec.to_string().len() > limits::SETTINGS_BYTES {
            return Err(Invalid::at(
                "",
                "the policy is larger than the limit of 1 MiB",
            ));
        }
        strip_nulls_but_in_patches(&mut spec);
        let mut spec: Self = if spec.is_null() {
            Self::default()
        } else {
            invalid::typed(&spec)?
        };
        for (i, entry) in spec.overrides.iter_mut().enumerate() {
            entry
                .restore_integers()
                .map_err(|invalid| invalid.under(&format!("overrides[{i}]")))?;
        }
        spec.validate().map(|()| spec)
    }

    fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.nest("clusters", self.clusters.validate());
        for (i, fallback) in self.fallbacks.iter().enumerate() {
            invalid.nest(&format!("fallbacks[{i}]"), fallback.validate());
            let overall = [
                ("count", !is_default(&fallback.count)),
                ("spread", !fallback.spread.is_empty()),
            ];
            for (field, _) in overall.into_iter().filter(|(_, given)| *given) {
                invalid.add(
                    format!("fallbacks[{i}].{field}"),
                    "it holds over all clusters; set it in clusters",
                );
            }
        }
        invalid.nest("replicas", self.replicas.validate());
        invalid.nest("rollout", self.rollout.validate());
        invalid.nest("ignoreDrift", IgnoreDrift::validate(&self.ignore_drift));
        for (i, rules) in self.workloads.iter().enumerate() {
            invalid.nest(&format!("workloads[{i}]"), rules.validate());
        }
        if self.overrides.len() > limits::OVERRIDES {
            invalid
                .add("overrides", "more than the limit of 256; one with a ${cluster...} value can serve many clusters");
        }
        for (i, entry) in self.overrides.iter().enumerate() {
            invalid.nest(&format!("overrides[{i}]"), entry.validate());
        }
        invalid.into_result()
    }

    /// With its sets of clusters written in one way.
    fn normalized(&self) -> Self {
        let mut spec = self.clone();
        for tier in spec.fallbacks.iter_mut().chain([&mut spec.clusters]) {
            tier.normalize();
        }
        for rules in spec
            .workloads
            .iter_mut()
            .map(|entry| &mut entry.replicas)
            .chain([&mut spec.replicas])
        {
            for preference in &mut rules.preferences {
                preference.clusters.normalize();
            }
        }
        spec
    }

    /// The top-level fields that say something else in `other`. The order of a set of clusters says nothing.
    pub fn differing_fields(&self, other: &Self) -> Vec<String> {
        let [own, other] = [self, other].map(|spec| serde_json::json!(spec.normalized()));
        let names = [&own, &other]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|fields| fields.keys());
        BTreeSet::from_iter(names)
            .into_iter()
            .filter(|name| own[name] != other[name])
            .cloned()
            .collect()
    }

    pub fn together(&self) -> bool {
        self.replicas.together.unwrap_or(true)
    }

    /// How long a cluster's last replica stays once its replacement is ready.
    pub fn move_delay(&self) -> Duration {
        self.move_delay.unwrap_or(Duration::seconds(60))
    }

    /// How long pods may be unschedulable before their replicas move.
    pub fn unschedulable_after(&self) -> Duration {
        self.unschedulable_after.unwrap_or(Duration::seconds(60))
    }

    pub fn profile(&self) -> &str {
        self.profile.as_ref().map_or(Profile::DEFAULT, Name::as_str)
    }

    /// The key of the setting that must exist for as long as this policy does.
    pub fn stored_profile(&self) -> Option<String> {
        Some(self.profile())
            .filter(|name| *name != Profile::DEFAULT)
            .map(crate::setting::SettingValue::profile_key)
    }

    /// What Federation's rules for single workloads amount to. Federation placed each workload by itself.
    pub fn federated(workloads: Vec<WorkloadRules>) -> Self {
        let replicas = ReplicaRules {
            together: (!workloads.is_empty()).then_some(false),
            ..ReplicaRules::default()
        };
        Self {
            replicas,
            workloads,
            ..Self::default()
        }
    }

    /// The first `workloads` entry that names this workload.
    pub fn entry_for(&self, workload: &ObjectKey) -> Option<&WorkloadRules> {
        self.workloads.iter().find(|rules| rules.names(workload))
    }

    /// The strategy that a workload's entry or the policy names. One that runs whole has no use for it.
    pub fn strategy_for(&self, workload: &ObjectKey) -> Strategy {
        let own = self
            .entry_for(workload)
            .and_then(|entry| entry.replicas.strategy);
        own.or(self.replicas.strategy).unwrap_or_default()
    }

    fn replica_rules(&self) -> impl Iterator<Item = &ReplicaRules> {
        self.workloads
            .iter()
            .map(|entry| &entry.replicas)
            .chain([&self.replicas])
    }

    /// Warnings for rules that do not do what they seem to. A shared policy may well name other workloads.
    pub fn warnings(&self, workloads: &[Workload]) -> Vec<String> {
        let unused = self
            .workloads
            .iter()
            .filter(|entry| workloads.iter().all(|it| !entry.names(&it.key)));
        let mut doubts = Vec::from_iter(unused.filter_map(|entry| {
            let label = |kind: &str, name: &str| {
                [(&entry.kind, kind), (&entry.name, name)]
                    .iter()
                    .filter(|it| !it.0.is_empty())
                    .map(|it| it.1)
                    .collect::<Vec<_>>()
                    .join("/")
            };
            let (given, known) = (
                label(&entry.kind, &entry.name),
                workloads
                    .iter()
                    .map(|it| label(it.key.kind(), it.key.name())),
            );
            let hint = text::suggestion(&given, Vec::from_iter(known).iter().map(String::as_str));
            (!hint.is_empty())
                .then(|| format!("the policy's entry for {given} matches no workload{hint}"))
        }));
        for rules in self.replica_rules() {
            let catches_all = rules
                .preferences
                .iter()
                .position(|it| it.clusters == ClusterMatch::default());
            let early = catches_all.filter(|i| i + 1 < rules.preferences.len());
            doubts.extend(early.map(|i| {
                format!("preferences[{i}] matches every cluster, so those after it never apply")
            }));
        }
        let federated = self
            .workloads
            .iter()
            .any(|entry| entry.replicas.strategy == Some(Strategy::KubeFed));
        if federated
            && !self.together()
            && workloads.iter().any(|it| self.entry_for(&it.key).is_none())
        {
            doubts.push("as in Federation, each workload is placed by itself, so calls between them may find no pod in their cluster".into());
        }
        doubts
    }

    /// A warning for each override or `ignoreDrift` entry whose target is none of these objects.
    pub fn missed_targets(&self, objects: &[&ObjectKey]) -> Vec<String> {
        let overrides = self
            .overrides
            .iter()
            .enumerate()
            .map(|(i, it)| ("overrides", i, &it.target));
        let ignored = self
            .ignore_drift
            .iter()
            .enumerate()
            .map(|(i, it)| ("ignoreDrift", i, &it.target));
        let mut warnings = Vec::new();
        for (field, i, target) in overrides.chain(ignored) {
            if !objects.is_empty() && !objects.iter().any(|key| target.matches(key)) {
                warnings.push(format!(
                    "{field}[{i}] matches no object of this application"
                ));
            }
        }
        warnings.truncate(5);
        warnings
    }

    /// A warning for each name in the policy that matches no cluster.
    pub fn unknown_clusters(&self, fleet: &BTreeSet<ClusterName>) -> Vec<String> {
        let preferred = self
            .replica_rules()
            .flat_map(|rules| &rules.preferences)
            .map(|it| &it.clusters);
        let staged = self.rollout.stages.iter().map(|it| &it.clusters);
        let preferred = preferred
            .chain(self.overrides.iter().map(|it| &it.clusters))
            .chain(staged)
            .flat_map(|it| &it.names);
        let tiers = self.fallbacks.iter().chain([&self.clusters]);
        let named = BTreeSet::from_iter(
            tiers
                .flat_map(|tier| tier.names.iter().chain(&tier.exclude))
                .chain(preferred),
        );
        let warning = |name: &ClusterName| {
            let distance =
                |known: &&ClusterName| strsim::damerau_levenshtein(name.as_str(), known.as_str());
            let hint = fleet
                .iter()
                .min_by_key(distance)
                .map(|nearest| format!("; the nearest name is {nearest}"));
            let is_staged = self
                .rollout
                .stages
                .iter()
                .any(|stage| stage.clusters.names.contains(name));
            let skipped = if is_staged {
                "; a stage with no clusters can hold a rollout for an approval"
            } else {
                ""
            };
            format!(
                "the policy names cluster {name}, which is not in the fleet{}{skipped}",
                hint.unwrap_or_default()
            )
        };
        named
            .into_iter()
            .filter(|name| !fleet.contains(name))
            .take(10)
            .map(warning)
            .collect()
    }
}

/// In a patch, a null deletes. Anywhere else it is an absent field.
fn strip_nulls_but_in_patches(spec: &mut Value) {
    let given = spec["overrides"].clone();
    documents::strip_nulls(spec);
    for (i, entry) in given.as_array().into_iter().flatten().enumerate() {
        for field in ["patch", "jsonPatch"]
            .into_iter()
            .filter(|field| !entry[field].is_null())
        {
            spec["overrides"][i][field] = entry[field].clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_policy_is_refused_at_its_field() {
        let preference = |preference| json!({"replicas": {"preferences": [preference]}});
        let cases = [
            (
                json!({"replicas": {"stratgy": "Duplicate"}}),
                "replicas.stratgy: unknown field; did you mean strategy?",
            ),
            (
                json!({"replicas": {"strategy": "weighted"}}),
                "replicas.strategy: unknown value \"weighted\"; did you",
            ),
            (
                preference(json!({"min": 3, "max": 2})),
                "replicas.preferences[0].min: 3 is above max (2)",
            ),
            (
                preference(json!({"weight": -1})),
                "replicas.preferences[0].weight: ",
            ),
            (
                json!({"clusters": {"names": []}}),
                "clusters.names: an empty list",
            ),
            (
                json!({"clusters": {"names": ["a b"]}}),
                "clusters.names[0]: \"a b\" is not a valid cluster name",
            ),
            (
                json!({"workloads": [{"name": "a", "replicas": {"together": false}}]}),
                "workloads[0].replicas.together",
            ),
            (
                json!({"moveDelay": "soon"}),
                "moveDelay: \"soon\" is not a duration",
            ),
            (
                json!({"rollout": {"stages": [{"maxConcurrent": "0%"}]}}),
                "rollout.stages[0].maxConcurrent: expected a number",
            ),
            (
                json!({"rollout": {"stages": [{}, {"approval": true}]}}),
                "rollout.stages[0].clusters: required",
            ),
            (
                json!({"clusters": {"count": {"min": 3, "max": 2}}}),
                "clusters.count.min: 3 is above max (2)",
            ),
            (
                json!({"clusters": {"networks": ["10.0.0.0"]}}),
                "clusters.networks[0]: ",
            ),
            (
                json!({"clusters": {"near": {"strategy": "Nearest"}}}),
                "clusters.near.strategy: unknown value",
            ),
            (
                json!({"clusters": {"tolerations": [{"value": "x"}]}}),
                "clusters.tolerations[0].key: required",
            ),
            (
                json!({"fallbacks": [{"count": {"max": 1}}]}),
                "fallbacks[0].count: ",
            ),
            (
                json!({"overrides": [{"target": {"name": "a"}}]}),
                "overrides[0]: give a patch",
            ),
            (
                json!({"overrides": [{"patch": {"a": "${cluster.zone}"}}]}),
                "overrides[0]: ${cluster.zone} is not known",
            ),
            (
                json!({"overrides": [{"patch": {"a": 1e16}}]}),
                "overrides[0]: 1e+16 is past the limit",
            ),
            (
                json!({"overrides": [{"jsonPatch": [{"op": "set"}]}]}),
                "overrides[0].jsonPatch[0].op: unknown value",
            ),
            (
                json!({"overrides": [{"registry": {"to": "https://a.example"}}]}),
                "overrides[0].registry.to: ",
            ),
            (json!({"drift": "Ignore"}), "drift: unknown value"),
            (
                json!({"ignoreDrift": [{"target": {"name": "a"}}]}),
                "ignoreDrift[0].fields: required",
            ),
            (
                json!({"ignoreDrift": [{"fields": ["/spec/x"]}]}),
                "ignoreDrift[0].fields[0]: expected a path",
            ),
            (
                json!({"ignoreDrift": [{"fields": ["spec.ports[http]"]}]}),
                "ignoreDrift[0].fields[0]: expected a path",
            ),
            (
                json!({"ignoreDrift": [{"fields": ["metadata"]}]}),
                "ignoreDrift[0].fields[0]: an object's kind",
            ),
        ];
        for (spec, expected) in cases {
            let error = PolicySpec::parse(spec).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn a_null_is_an_absent_field() {
        assert_eq!(
            PolicySpec::parse(json!({"clusters": null})),
            Ok(PolicySpec::default())
        );
        assert_eq!(PolicySpec::parse(Value::Null), Ok(PolicySpec::default()));
    }
}
