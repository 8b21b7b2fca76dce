//! The part of a policy that says how a workload's replicas are divided among clusters.

use serde::{Deserialize, Serialize};

use super::ClusterMatch;
use crate::{Invalid, ObjectKey, is_default};

/// How a workload's replicas are divided among the chosen clusters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    /// In proportion to the clusters' weights.
    #[default]
    Weighted,
    /// They are not divided: each cluster gets the full count.
    Duplicate,
    /// In proportion to each cluster's room, which is how many replicas fit in it at present, times
    /// its weight.
    Capacity,
    /// Among as few clusters as can hold them.
    Packed,
    /// Exactly as KubeFed's planner would.
    KubeFed,
}

/// A policy's `replicas`, or those of one of its `workloads` entries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ReplicaRules {
    #[serde(skip_serializing_if = "is_default")]
    pub strategy: Option<Strategy>,
    /// The first preference that matches a cluster applies to it. If there are preferences and none
    /// matches a cluster, that cluster gets no replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub preferences: Vec<Preference>,
    /// Whether replicas are divided afresh when a cluster joins the fleet or recovers.
    #[serde(skip_serializing_if = "is_default")]
    pub rebalance: Option<bool>,
    /// Whether the application's workloads are placed in the same clusters. The default is true.
    #[serde(skip_serializing_if = "is_default")]
    pub together: Option<bool>,
}

/// The weight of some clusters, and the bounds on how many replicas each of them gets.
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

/// Rules for the workloads that have this kind and name, where an empty one matches any. What the
/// rules leave unset comes from the policy's `replicas`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WorkloadRules {
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub replicas: ReplicaRules,
    /// Whether a stateful workload may be divided among clusters.
    #[serde(skip_serializing_if = "is_default")]
    pub divide: bool,
    /// Whether a stateful workload may move to another cluster, and leave its data behind.
    #[serde(skip_serializing_if = "is_default")]
    pub movable: bool,
}

impl Preference {
    /// The weight, which is 1 if it is unset.
    pub fn weight(&self) -> u32 {
        self.weight.unwrap_or(1)
    }
}

impl ReplicaRules {
    /// Rewrites the preferences so that two ways of writing the same clusters compare equal.
    pub(super) fn normalize(&mut self) {
        for preference in &mut self.preferences {
            preference.clusters.normalize();
        }
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        for (i, preference) in self.preferences.iter().enumerate() {
            invalid.nest(
                &format!("preferences[{i}].clusters.selector"),
                preference.clusters.selector.validate(),
            );
            if let Some(max) = preference.max
                && preference.min > max
            {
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
    /// Whether these rules are for this workload.
    pub fn matches(&self, workload: &ObjectKey) -> bool {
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
