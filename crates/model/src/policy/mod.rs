//! A placement policy: where applications may run, and how their replicas divide.
//!
//! Unknown fields are refused everywhere, so that a misspelt rule is never silently dropped.

mod clusters;
mod replicas;

pub use clusters::{ClusterMatch, ClusterRules};
use jiff::Timestamp;
pub use replicas::{Preference, ReplicaRules, Strategy, WorkloadRules};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ClusterName, Generation, Invalid, ObjectKey, PolicyId, documents, duration::Duration, invalid, is_default, limits,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub id: PolicyId,
    pub generation: Generation,
    pub spec: PolicySpec,
    pub create_time: Timestamp,
    pub update_time: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct PolicySpec {
    #[serde(skip_serializing_if = "is_default")]
    pub clusters: ClusterRules,
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: ReplicaRules,
    #[serde(skip_serializing_if = "is_default")]
    pub workloads: Vec<WorkloadRules>,
    #[serde(skip_serializing_if = "is_default")]
    pub move_delay: Option<Duration>,
}

impl PolicySpec {
    /// Reads and validates a policy's `spec`.
    pub fn parse(mut spec: Value) -> Result<Self, Invalid> {
        if spec.to_string().len() > limits::SETTINGS_BYTES {
            return Err(Invalid::at("", "the policy is larger than the limit of 1 MiB"));
        }
        documents::strip_nulls(&mut spec);
        let spec: Self = if spec.is_null() { Self::default() } else { invalid::typed(&spec)? };
        spec.validate().map(|()| spec)
    }

    fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        invalid.nest("clusters", self.clusters.validate());
        invalid.nest("replicas", self.replicas.validate());
        for (i, rules) in self.workloads.iter().enumerate() {
            invalid.nest(&format!("workloads[{i}]"), rules.validate());
        }
        invalid.into_result()
    }

    pub fn together(&self) -> bool {
        self.replicas.together.unwrap_or(true)
    }

    /// How long a cluster's last replica stays once its replacement is ready.
    pub fn move_delay(&self) -> Duration {
        self.move_delay.unwrap_or(Duration::seconds(60))
    }

    /// The first `workloads` entry that names this workload.
    pub fn entry_for(&self, workload: &ObjectKey) -> Option<&WorkloadRules> {
        self.workloads.iter().find(|rules| rules.names(workload))
    }

    /// Every cluster that the policy mentions by name.
    pub fn named_clusters(&self) -> impl Iterator<Item = &ClusterName> {
        let rules = self.workloads.iter().map(|entry| &entry.replicas).chain([&self.replicas]);
        let preferred = rules.flat_map(|rules| &rules.preferences).flat_map(|preference| &preference.clusters.names);
        self.clusters.names.iter().chain(&self.clusters.exclude).chain(preferred)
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
            (json!({"replicas": {"stratgy": "Duplicate"}}), "replicas.stratgy: unknown field; did you mean strategy?"),
            (json!({"replicas": {"strategy": "weighted"}}), "replicas.strategy: unknown value \"weighted\"; did you"),
            (preference(json!({"min": 3, "max": 2})), "replicas.preferences[0].min: 3 is above max (2)"),
            (preference(json!({"weight": -1})), "replicas.preferences[0].weight: "),
            (json!({"clusters": {"names": []}}), "clusters.names: an empty list"),
            (json!({"clusters": {"names": ["a b"]}}), "clusters.names[0]: \"a b\" is not a valid cluster name"),
            (json!({"workloads": [{"name": "a", "replicas": {"together": false}}]}), "workloads[0].replicas.together"),
            (json!({"moveDelay": "soon"}), "moveDelay: \"soon\" is not a duration"),
            (json!({"failover": {"enabled": true}}), "failover: unknown field"),
        ];
        for (spec, expected) in cases {
            let error = PolicySpec::parse(spec).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn a_null_is_an_absent_field() {
        assert_eq!(PolicySpec::parse(json!({"clusters": null})), Ok(PolicySpec::default()));
        assert_eq!(PolicySpec::parse(Value::Null), Ok(PolicySpec::default()));
    }
}
