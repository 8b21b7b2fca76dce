//! Implements the priority for preferred inter-pod affinity.
//!
//! A priority is a score plugin, in kube-scheduler's terms. It scores only the feasible nodes,
//! which are those that can take at least one of the workload's pods.

use std::collections::BTreeMap;

use skerry_model::inventory::{Pod, PodTerm};

use super::node_fit::NodeFit;
use crate::node_info::NodeInfo;

/// What a required affinity term of an existing pod adds to the nodes in that pod's domain.
const HARD_POD_AFFINITY_WEIGHT: i64 = 1;

/// A pod's preferred terms with their weights, which are negative for anti-affinity.
fn preferred_terms(pod: &Pod) -> impl Iterator<Item = (&PodTerm, i64)> {
    pod.spec.affinity.iter().flat_map(|affinity| {
        let toward = affinity.pod_affinity.preferred.iter();
        let toward = toward.map(|term| (&term.pod_affinity_term, i64::from(term.weight)));
        let away = affinity.pod_anti_affinity.preferred.iter();
        let away = away.map(|term| (&term.pod_affinity_term, -i64::from(term.weight)));
        toward.chain(away)
    })
}

/// The terms with which an existing pod draws or repels a new one, with their weights.
fn terms_of_existing_pod(pod: &Pod) -> impl Iterator<Item = (&PodTerm, i64)> {
    let affinity = pod.spec.affinity.iter();
    let required = affinity.flat_map(|affinity| &affinity.pod_affinity.required);
    preferred_terms(pod).chain(required.map(|term| (term, HARD_POD_AFFINITY_WEIGHT)))
}

/// The summed weights of affinity terms, by topology key and then by domain.
#[derive(Default)]
struct DomainWeights<'a>(BTreeMap<&'a str, BTreeMap<&'a str, i64>>);

impl<'a> DomainWeights<'a> {
    /// Adds a weight to the domain that a node is in under a term's topology key.
    fn add(&mut self, node: &'a NodeInfo, term: &'a PodTerm, weight: i64) {
        if let Some(domain) = node.domain(&term.topology_key) {
            let by_domain = self.0.entry(&term.topology_key).or_default();
            *by_domain.entry(domain).or_default() += weight;
        }
    }

    /// The total over all the domains that a node is in.
    fn total_for(&self, node: &NodeInfo) -> i64 {
        self.0
            .iter()
            .filter_map(|(key, by_domain)| by_domain.get(node.domain(key)?))
            .sum()
    }
}

/// For each feasible node, how much the workload's pod and the pods in that node's domains prefer
/// one another. The values are scaled later.
pub(super) fn pod_affinity(fit: &NodeFit<'_>) -> Vec<i64> {
    let context = &fit.context;
    if !context.involves_pod_affinity(&fit.snapshot) {
        return vec![0; fit.feasible_nodes().count()];
    }
    let incoming = &*context.pod;
    let has_preferences = preferred_terms(incoming).next().is_some();
    let mut weights = DomainWeights::default();
    for node in &fit.snapshot.nodes {
        if !has_preferences && node.pods_with_affinity <= 0 {
            continue;
        }
        for (existing, count) in node.pods() {
            for (term, weight) in preferred_terms(incoming) {
                if context.term_selects(incoming, term, existing) {
                    weights.add(node, term, weight * count as i64);
                }
            }
            for (term, weight) in terms_of_existing_pod(existing) {
                if context.term_selects(existing, term, incoming) {
                    weights.add(node, term, weight * count as i64);
                }
            }
        }
    }
    fit.feasible_nodes()
        .map(|node| weights.total_for(node))
        .collect()
}
