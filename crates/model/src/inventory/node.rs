//! Nodes, and what else a cluster as a whole offers: its RuntimeClasses and the kinds it serves.

use serde::{Deserialize, Deserializer};

use super::{Condition, Meta, Resources};
use crate::{
    SmallMap, SmallString,
    kubernetes::{
        quantity::Quantity, selector::Labels, taint::TaintEffect, toleration::Toleration,
    },
    spec::kind_rule::WorkloadPaths,
};

/// The annotation with which a node asks the pods of some controllers to stay away.
pub const AVOID_PODS: &str = "scheduler.alpha.kubernetes.io/preferAvoidPods";

/// [`Resources`] in one allocation, since a planner holds them for every node.
type NodeResources = SmallMap<SmallString, Quantity>;

/// Reads a node's resources as an ordinary map. `SmallMap`'s own deserializer would also accept a
/// list of pairs, and would name the Rust type in its errors.
fn deserialize_resources<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<NodeResources, D::Error> {
    Ok(Resources::deserialize(deserializer)?
        .into_iter()
        .map(|(name, amount)| (name.into(), amount))
        .collect())
}

trimmed! {
    /// A Node.
    pub struct Node {
        pub metadata: Meta,
        pub spec: NodeSpec,
        pub status: NodeStatus,
    }

    /// Whether a node is cordoned, and its taints.
    pub struct NodeSpec {
        pub unschedulable: bool,
        pub taints: Vec<NodeTaint>,
    }

    /// A taint on a node.
    pub struct NodeTaint {
        pub key: String,
        pub value: String,
        pub effect: Option<TaintEffect>,
    }

    /// A node's resources, conditions and images.
    pub struct NodeStatus {
        #[serde(deserialize_with = "deserialize_resources")]
        pub allocatable: NodeResources,
        /// Trimming empties this. It is used only in place of a missing `allocatable`.
        #[serde(deserialize_with = "deserialize_resources")]
        pub capacity: NodeResources,
        pub conditions: Vec<Condition>,
        pub images: Vec<Image>,
    }

    /// A container image that a node has pulled.
    pub struct Image {
        pub names: Vec<String>,
        pub size_bytes: i64,
    }

    /// A RuntimeClass, which adds overhead and scheduling constraints to the pods that use it.
    pub struct RuntimeClass {
        pub metadata: Meta,
        pub overhead: Overhead,
        pub scheduling: RuntimeScheduling,
    }

    /// The resources that a RuntimeClass adds to each pod.
    pub struct Overhead {
        pub pod_fixed: Resources,
    }

    /// The node selector and tolerations that a RuntimeClass adds to each pod.
    pub struct RuntimeScheduling {
        pub node_selector: Labels,
        pub tolerations: Vec<Toleration>,
    }

    /// The kinds that a cluster serves in one API version, like an `APIResourceList`.
    pub struct ServedApiVersion {
        pub group_version: String,
        pub resources: Vec<ServedKind>,
        /// Whether the aggregated API behind this version is unavailable, so that `resources` is
        /// old or empty.
        pub stale: bool,
    }

    /// One kind that a cluster serves, like an `APIResource`.
    pub struct ServedKind {
        pub kind: String,
        /// The plural name of the resource, such as `deployments`.
        pub name: String,
        pub namespaced: bool,
        /// Whether the cluster's ClusterRole `edit` covers the kind. It is `None` if the role
        /// cannot be read, or if the kind is cluster-scoped.
        pub editable: Option<bool>,
        /// Where the kind has its replica count, from the scale subresource of its CRD.
        #[serde(rename = "shape")]
        pub workload_paths: Option<WorkloadPaths>,
    }
}

impl Node {
    /// Drops what scheduling does not need, so that the result does not change with a heartbeat.
    pub(super) fn trimmed(mut self) -> Self {
        let capacity = std::mem::take(&mut self.status.capacity);
        if self.status.allocatable.is_empty() {
            self.status.allocatable = capacity;
        }
        for condition in &mut self.status.conditions {
            condition.reason = String::new();
            condition.last_transition_time = None;
        }
        self.status.conditions.shrink_to_fit();
        self
    }

    /// The status of a condition, which is "True", "False" or "Unknown", if the node reports it.
    pub fn condition(&self, name: &str) -> Option<&str> {
        self.status
            .conditions
            .iter()
            .find(|condition| condition.r#type == name)
            .map(|condition| &*condition.status)
    }

    /// The effect of each of the node's taints that none of these tolerations tolerates.
    pub fn untolerated(&self, tolerations: &[Toleration]) -> impl Iterator<Item = TaintEffect> {
        self.spec
            .taints
            .iter()
            .filter(|taint| !taint.is_tolerated_by(tolerations))
            .map(|taint| taint.effect.unwrap_or_default())
    }
}

impl NodeTaint {
    fn is_tolerated_by(&self, tolerations: &[Toleration]) -> bool {
        let effect = self.effect.unwrap_or_default();
        tolerations
            .iter()
            .any(|toleration| toleration.tolerates(&self.key, &self.value, effect))
    }
}
