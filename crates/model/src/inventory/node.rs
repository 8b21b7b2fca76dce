//! Nodes, and what else a cluster as a whole offers.

use serde::{Deserialize, Deserializer};

use super::{Condition, Meta, Resources};
use crate::{
    SmallMap, SmallString, cluster::TaintEffect, kind_rule::WorkloadPaths, quantity::Quantity,
    selector::Labels, toleration::Toleration,
};

pub const AVOID_PODS: &str = "scheduler.alpha.kubernetes.io/preferAvoidPods";

/// `Resources` in one allocation, since a planner holds them for every node.
type Offer = SmallMap<SmallString, Quantity>;

/// Left to itself, a `SmallMap` would take a list of pairs as well, and would name itself in an error.
fn compact<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Offer, D::Error> {
    Ok(Resources::deserialize(deserializer)?
        .into_iter()
        .map(|(name, amount)| (name.into(), amount))
        .collect())
}

trimmed! {
    pub struct Node {
        pub metadata: Meta,
        pub spec: NodeSpec,
        pub status: NodeStatus,
    }

    pub struct NodeSpec {
        pub unschedulable: bool,
        pub taints: Vec<NodeTaint>,
    }

    pub struct NodeTaint {
        pub key: String,
        pub value: String,
        pub effect: Option<TaintEffect>,
    }

    pub struct NodeStatus {
        #[serde(deserialize_with = "compact")]
        pub allocatable: Offer,
        #[serde(deserialize_with = "compact")]
        pub capacity: Offer,
        pub conditions: Vec<Condition>,
        pub images: Vec<Image>,
    }

    pub struct Image {
        pub names: Vec<String>,
        pub size_bytes: i64,
    }

    pub struct RuntimeClass {
        pub metadata: Meta,
        pub overhead: Overhead,
        pub scheduling: RuntimeScheduling,
    }

    pub struct Overhead {
        pub pod_fixed: Resources,
    }

    pub struct RuntimeScheduling {
        pub node_selector: Labels,
        pub tolerations: Vec<Toleration>,
    }

    /// The kinds that a cluster serves in one API version.
    pub struct ServedApiVersion {
        pub group_version: String,
        pub resources: Vec<ServedKind>,
        /// The API server cannot reach the aggregated API behind this version, so `resources` is old or empty.
        pub stale: bool,
    }

    pub struct ServedKind {
        pub kind: String,
        /// Its plural.
        pub name: String,
        pub namespaced: bool,
        /// Whether the member's `edit` role covers it. `None` if the role cannot be read, or the kind has no namespace.
        pub editable: Option<bool>,
        /// From the scale subresource of its CRD.
        #[serde(rename = "shape")]
        pub workload_paths: Option<WorkloadPaths>,
    }
}

impl Node {
    /// What is left does not change with a heartbeat.
    pub(super) fn trimmed(mut self) -> Self {
        let capacity = std::mem::take(&mut self.status.capacity);
        if self.status.allocatable.is_empty() {
            self.status.allocatable = capacity;
        }
        for Condition {
            reason,
            last_transition_time,
            ..
        } in &mut self.status.conditions
        {
            (*reason, *last_transition_time) = Default::default();
        }
        self.status.conditions.shrink_to_fit();
        self
    }

    /// "True", "False" or "Unknown", if the node reports it.
    pub fn condition(&self, name: &str) -> Option<&str> {
        self.status
            .conditions
            .iter()
            .find(|condition| condition.r#type == name)
            .map(|condition| &*condition.status)
    }

    /// The effects of the taints that none of these tolerates.
    pub fn untolerated(&self, tolerations: &[Toleration]) -> impl Iterator<Item = TaintEffect> {
        self.spec
            .taints
            .iter()
            .filter_map(move |NodeTaint { key, value, effect }| {
                let effect = effect.unwrap_or_default();
                (!tolerations
                    .iter()
                    .any(|toleration| toleration.tolerates(key, value, effect)))
                .then_some(effect)
            })
    }
}
