//! Implements the priorities that look at where other pods are: preferred inter-pod affinity, and
//! the spreading of a Service's or a controller's pods.
//!
//! A priority is a score plugin, in kube-scheduler's terms. It scores only the feasible nodes,
//! which are those that can take at least one of the workload's pods.

use std::collections::BTreeMap;

use skerry_model::{
    inventory::{InventoryKind, Pod, PodTerm},
    kubernetes::selector::Selector,
};

use super::{
    node_fit::{NodeFit, NodeScores, score_each_node},
    normalize::MAX_SCORE,
};
use crate::{fit::first_service_selector, node_info::NodeInfo};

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

/// How many pods on a node are in the workload's namespace and match any of the selectors.
fn peers_on_node(fit: &NodeFit<'_>, node: &NodeInfo, selectors: &[Selector]) -> i64 {
    let is_peer = |pod: &Pod| {
        let mut selectors = selectors.iter();
        selectors.any(|selector| fit.context.is_peer(selector, pod))
    };
    node.count_pods(is_peer) as i64
}

fn peers_in_cluster(fit: &NodeFit<'_>, selectors: &[Selector]) -> i64 {
    let nodes = fit.snapshot.nodes.iter();
    nodes.map(|node| peers_on_node(fit, node, selectors)).sum()
}

fn region_of<'a>(fit: &NodeFit<'a>) -> Option<&'a str> {
    fit.context.cluster.cluster.label("region")
}

/// Prefers clusters with few pods that share a Service or a controller of these kinds with the
/// workload. A third of the score is for the cluster, and two thirds are for its region.
pub(super) fn selector_spread(fits: &[NodeFit<'_>], kinds: &[InventoryKind]) -> NodeScores {
    let mut peers_by_cluster = Vec::with_capacity(fits.len());
    let mut peers_by_region = BTreeMap::<&str, i64>::new();
    for fit in fits {
        let selectors: Vec<Selector> = kinds
            .iter()
            .flat_map(|kind| fit.context.selectors_of(*kind))
            .map(|(_, selector)| selector)
            .collect();
        let peers = peers_in_cluster(fit, &selectors);
        peers_by_cluster.push(peers);
        if let Some(region) = region_of(fit) {
            *peers_by_region.entry(region).or_default() += peers;
        }
    }
    let cluster_max = peers_by_cluster.iter().copied().fold(1, i64::max);
    let region_max = peers_by_region.values().copied().fold(1, i64::max);

    let mut scores = Vec::with_capacity(fits.len());
    for (fit, peers) in fits.iter().zip(peers_by_cluster) {
        let score = match region_of(fit) {
            // Both parts are put over one denominator, so that the score is rounded only once.
            Some(region) => {
                let cluster_part = (cluster_max - peers) * region_max;
                let region_part = (region_max - peers_by_region[region]) * cluster_max;
                MAX_SCORE * (cluster_part + 2 * region_part) / (3 * cluster_max * region_max)
            }
            None => MAX_SCORE * (cluster_max - peers) / cluster_max,
        };
        scores.push(vec![score; fit.feasible_nodes().count()]);
    }
    scores
}

/// Prefers nodes with a value of `label` under which the workload's Service has few pods. A node
/// without the label scores 0.
pub(super) fn service_anti_affinity(fits: &[NodeFit<'_>], label: &str) -> NodeScores {
    let service = first_service_selector(fits.iter().map(|fit| &fit.context));
    let selectors = service.as_slice();
    let mut all_peers = 0;
    let mut peers_by_value = BTreeMap::<&str, i64>::new();
    for fit in fits {
        all_peers += peers_in_cluster(fit, selectors);
        for node in fit.feasible_nodes() {
            if let Some(value) = fit.context.node_label(node.node(), label) {
                *peers_by_value.entry(value).or_default() += peers_on_node(fit, node, selectors);
            }
        }
    }
    score_each_node(fits, |context, node| {
        let Some(value) = context.node_label(node.node(), label) else {
            return 0;
        };
        (MAX_SCORE * (all_peers - peers_by_value[value]))
            .checked_div(all_peers)
            .unwrap_or(MAX_SCORE)
    })
}
