//! A pod's affinity and topology spread constraints: what it asks of nodes and of other pods.

use super::Node;
use crate::kubernetes::selector::{Requirement, Selector};

trimmed! {
    /// A pod's `spec.affinity`.
    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    /// The nodes that a pod requires, and those that it prefers.
    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredNodes>,
    }

    /// Matches the nodes that any one of its terms matches.
    pub struct NodeSelector {
        pub node_selector_terms: Vec<NodeTerm>,
    }

    /// A `NodeSelectorTerm`. It matches the nodes that meet all of its requirements.
    pub struct NodeTerm {
        pub match_expressions: Vec<Requirement>,
        pub match_fields: Vec<Requirement>,
    }

    /// A `PreferredSchedulingTerm`. It adds its weight to the score of the nodes that it matches.
    pub struct PreferredNodes {
        pub weight: i32,
        pub preference: NodeTerm,
    }

    /// A pod's `podAffinity` or its `podAntiAffinity`.
    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<PodTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredPods>,
    }

    /// A `PodAffinityTerm`: the pods with which a pod must, or must not, share a topology domain.
    pub struct PodTerm {
        /// If this is `None`, the term selects no pod.
        pub label_selector: Option<Selector>,
        pub namespaces: Vec<String>,
        pub namespace_selector: Option<Selector>,
        pub topology_key: String,
        pub match_label_keys: Vec<String>,
        pub mismatch_label_keys: Vec<String>,
    }

    /// A `WeightedPodAffinityTerm`, which bears on a node's score and does not rule the node out.
    pub struct PreferredPods {
        pub weight: i32,
        pub pod_affinity_term: PodTerm,
    }

    /// A `TopologySpreadConstraint`.
    pub struct TopologySpread {
        pub max_skew: u32,
        pub min_domains: u32,
        pub topology_key: String,
        pub when_unsatisfiable: String,
        pub label_selector: Option<Selector>,
        pub match_label_keys: Vec<String>,
        pub node_affinity_policy: String,
        pub node_taints_policy: String,
    }
}

impl NodeSelector {
    pub fn matches(&self, node: &Node) -> bool {
        self.node_selector_terms
            .iter()
            .any(|term| term.matches(node))
    }
}

impl NodeTerm {
    /// Whether the node meets the term. An empty term matches nothing, and the only field that
    /// Kubernetes selects on is the node's name.
    pub fn matches(&self, node: &Node) -> bool {
        if self.match_expressions.is_empty() && self.match_fields.is_empty() {
            return false;
        }
        let metadata = &node.metadata;
        let matches_labels = self
            .match_expressions
            .iter()
            .all(|requirement| requirement.matches_value(metadata.labels.get(&requirement.key)));
        matches_labels
            && self
                .match_fields
                .iter()
                .all(|requirement| requirement.matches_value(Some(&metadata.name)))
    }
}

impl Affinity {
    /// Every term about other pods: those of the affinity, and then those of the anti-affinity.
    pub fn pod_terms(&self) -> impl Iterator<Item = &PodTerm> {
        self.pod_affinity
            .terms()
            .chain(self.pod_anti_affinity.terms())
    }

    pub(super) fn pod_terms_mut(&mut self) -> impl Iterator<Item = &mut PodTerm> {
        self.pod_affinity
            .terms_mut()
            .chain(self.pod_anti_affinity.terms_mut())
    }
}

impl PodAffinity {
    /// The required terms, and then the preferred ones.
    fn terms(&self) -> impl Iterator<Item = &PodTerm> {
        let preferred = self
            .preferred
            .iter()
            .map(|weighted| &weighted.pod_affinity_term);
        self.required.iter().chain(preferred)
    }

    fn terms_mut(&mut self) -> impl Iterator<Item = &mut PodTerm> {
        let preferred = self
            .preferred
            .iter_mut()
            .map(|weighted| &mut weighted.pod_affinity_term);
        self.required.iter_mut().chain(preferred)
    }
}
