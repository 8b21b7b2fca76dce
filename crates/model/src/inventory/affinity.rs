//! What a pod asks of nodes and of other pods.

use super::Node;
use crate::selector::{Requirement, Selector};

trimmed! {
    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredNodes>,
    }

    pub struct NodeSelector {
        pub node_selector_terms: Vec<NodeTerm>,
    }

    pub struct NodeTerm {
        pub match_expressions: Vec<Requirement>,
        pub match_fields: Vec<Requirement>,
    }

    pub struct PreferredNodes {
        pub weight: i32,
        pub preference: NodeTerm,
    }

    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<PodTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredPods>,
    }

    pub struct PodTerm {
        /// With none, the term selects no pod.
        pub label_selector: Option<Selector>,
        pub namespaces: Vec<String>,
        pub namespace_selector: Option<Selector>,
        pub topology_key: String,
        pub match_label_keys: Vec<String>,
        pub mismatch_label_keys: Vec<String>,
    }

    pub struct PreferredPods {
        pub weight: i32,
        pub pod_affinity_term: PodTerm,
    }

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
    /// An empty term matches nothing. The only field that Kubernetes selects on is the name.
    pub fn matches(&self, node: &Node) -> bool {
        let label = |key: &str| node.metadata.labels.get(key);
        *self != Self::default()
            && self
                .match_expressions
                .iter()
                .all(|requirement| requirement.matches_value(label(&requirement.key)))
            && self
                .match_fields
                .iter()
                .all(|requirement| requirement.matches_value(Some(&node.metadata.name)))
    }
}

impl Affinity {
    pub(super) fn pod_terms_mut(&mut self) -> impl Iterator<Item = &mut PodTerm> {
        [&mut self.pod_affinity, &mut self.pod_anti_affinity]
            .into_iter()
            .flat_map(|terms| {
                let preferred = terms
                    .preferred
                    .iter_mut()
                    .map(|preferred| &mut preferred.pod_affinity_term);
                terms.required.iter_mut().chain(preferred)
            })
    }

    pub fn pod_terms(&self) -> impl Iterator<Item = &PodTerm> {
        [&self.pod_affinity, &self.pod_anti_affinity]
            .into_iter()
            .flat_map(|terms| {
                terms.required.iter().chain(
                    terms
                        .preferred
                        .iter()
                        .map(|preferred| &preferred.pod_affinity_term),
                )
            })
    }
}
