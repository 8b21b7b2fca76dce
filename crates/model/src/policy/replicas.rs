//! The part of a policy that says how replicas divide.

use serde::{Deserialize, Serialize};

use super::ClusterMatch;
use crate::{Invalid, ObjectKey, is_default};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    /// In proportion to weights.
    #[default]
    Weighted,
    /// The full count in each cluster.
    Duplicate,
    /// In proportion to present room, times the weights.
    Capacity,
    /// In as few clusters as can hold it.
    Packed,
    /// Exactly as KubeFed's planner would.
    KubeFed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ReplicaRules {
    #[serde(skip_serializing_if = "is_default")]
    pub strategy: Option<Strategy>,
    /// The first that matches a cluster applies to it. If there are some and none matches, it gets no replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub preferences: Vec<Preference>,
    #[serde(skip_serializing_if = "is_default")]
    pub rebalance: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub together: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Preference {
    #[serde(skip_serializing_if = "is_default")]
    pub clusters: ClusterMatch,
    #[serde(skip_serializing_if = "is_default")]
    pub weight: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub min: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub max: Option<u32>,
}

/// Rules for some of an application's workloads. What they leave unsaid comes from the policy's `replicas`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WorkloadRules {
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: ReplicaRules,
    /// A stateful workload may be split.
    #[serde(skip_serializing_if = "is_default")]
    pub divide: bool,
    /// A stateful workload may leave its cluster, and its data, behind.
    #[serde(skip_serializing_if = "is_default")]
    pub movable: bool,
}

impl Preference {
    pub fn weight(&self) -> u32 {
        self.weight.unwrap_or(1)
    }
}

impl ReplicaRules {
    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        for (i, preference) in self.preferences.iter().enumerate() {
            invalid.nest(
                &format!("preferences[{i}].clusters.selector"),
                preference.clusters.selector.validate(),
            );
            if let Some(max) = preference.max.filter(|max| preference.min > *max) {
                invalid.add(
                    format!("preferences[{i}].min"),
                    format!("{} is above max ({max})", preference.min),
                );
            }
        }
        invalid.into_result()
    }
}

impl WorkloadRules {
    pub fn names(&self, workload: &ObjectKey) -> bool {
        (self.kind.is_empty() || self.kind == workload.kind())
            && (self.name.is_empty() || self.name == workload.name())
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        if self.kind.is_empty() && self.name.is_empty() {
            invalid.add("", "give a kind, a name or both");
        }
        if self.replicas.together.is_some() {
            invalid.add(
                "replicas.together",
                "it holds for the whole application; set it in the policy's replicas",
            );
        }
        invalid.nest("replicas", self.replicas.validate());
        invalid.into_result()
    }
}
