//! Implements the priorities that spread a Service's or a controller's pods over clusters, regions
//! or the values of a label. Each cluster counts its peers, and the counts of all clusters are then
//! turned into scores together.
//!
//! A priority is a score plugin, in kube-scheduler's terms. A *peer* is a pod that shares a Service
//! or a controller with the workload, and a *feasible* node can take at least one more pod.

use std::collections::BTreeMap;

use skerry_model::{
    inventory::{InventoryKind, Pod},
    kubernetes::selector::Selector,
    spec::profile::Priority,
};

use super::{node_fit::NodeFit, normalize::MAX_SCORE};
use crate::{estimate::RawScore, node_info::NodeInfo};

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

/// For `SelectorSpreadPriority` or `ServiceSpreadingPriority`, at this position in the profile: the
/// number of peers in the cluster. It has no weight if no node is feasible.
pub(super) fn count_peers(fit: &NodeFit<'_>, index: usize, priority: &Priority) -> RawScore {
    use InventoryKind::{ReplicaSets, ReplicationControllers, Services};
    let kinds: &[InventoryKind] = match priority {
        Priority::SelectorSpread => &[Services, ReplicaSets, ReplicationControllers],
        _ => &[Services],
    };
    let selectors: Vec<Selector> = kinds
        .iter()
        .flat_map(|kind| fit.context.selectors_of(*kind))
        .map(|(_, selector)| selector)
        .collect();
    let is_feasible = fit.feasible_nodes().next().is_some();
    RawScore::new(index, peers_in_cluster(fit, &selectors), is_feasible.into())
}

/// For `serviceAntiAffinity`, at this position in the profile: the Service's pods on the feasible
/// nodes with each value of `label`. One more entry, with no domain, has the Service's pods in the
/// whole cluster, and the weight of the feasible nodes that lack the label.
pub(super) fn count_peers_by_domain(
    fit: &NodeFit<'_>,
    index: usize,
    label: &str,
    service: Option<&Selector>,
    max_weight: u64,
) -> Vec<RawScore> {
    let selectors = service.map(std::slice::from_ref).unwrap_or_default();
    let mut whole_cluster = RawScore::new(index, peers_in_cluster(fit, selectors), 0);
    let mut by_domain = BTreeMap::<&str, RawScore>::new();
    for (node, weight) in fit.feasible_nodes().zip(fit.weights(max_weight)) {
        let Some(domain) = fit.context.node_label(node.node(), label) else {
            whole_cluster.weight += weight;
            continue;
        };
        let raw = by_domain.entry(domain).or_insert_with(|| RawScore {
            domain: Some(domain.into()),
            ..RawScore::new(index, 0, 0)
        });
        raw.value += peers_on_node(fit, node, selectors);
        raw.weight += weight;
    }
    by_domain.into_values().chain([whole_cluster]).collect()
}

/// The results of [`count_peers`] in all the clusters that are compared.
#[derive(Default)]
pub(super) struct PeersByRegion<'a> {
    by_region: BTreeMap<&'a str, i64>,
    most_in_a_cluster: i64,
    most_in_a_region: i64,
}

impl<'a> PeersByRegion<'a> {
    pub fn add(&mut self, raw: &RawScore, region: Option<&'a str>) {
        self.most_in_a_cluster = self.most_in_a_cluster.max(raw.value);
        if let Some(region) = region {
            let peers = self.by_region.entry(region).or_default();
            *peers += raw.value;
            self.most_in_a_region = self.most_in_a_region.max(*peers);
        }
    }

    /// Prefers clusters with few peers. A third of the score is for the cluster, and two thirds are
    /// for its region.
    pub fn score(&self, raw: &RawScore, region: Option<&str>) -> i64 {
        let cluster_max = self.most_in_a_cluster.max(1);
        let region_max = self.most_in_a_region.max(1);
        let Some(region) = region else {
            return MAX_SCORE * (cluster_max - raw.value) / cluster_max;
        };
        // Both parts are put over one denominator, so that the score is rounded only once.
        let cluster_part = (cluster_max - raw.value) * region_max;
        let region_part = (region_max - self.by_region[region]) * cluster_max;
        MAX_SCORE * (cluster_part + 2 * region_part) / (3 * cluster_max * region_max)
    }
}

/// The results of [`count_peers_by_domain`] in all the clusters that are compared.
#[derive(Default)]
pub(super) struct PeersByDomain<'a> {
    by_domain: BTreeMap<&'a str, i64>,
    total: i64,
}

impl<'a> PeersByDomain<'a> {
    pub fn add(&mut self, raw: &'a RawScore) {
        match &raw.domain {
            Some(domain) => *self.by_domain.entry(domain).or_default() += raw.value,
            None => self.total += raw.value,
        }
    }

    /// Prefers the domains with few of the Service's pods. A node without the label scores 0.
    pub fn score(&self, raw: &RawScore) -> i64 {
        let Some(domain) = &raw.domain else {
            return 0;
        };
        (MAX_SCORE * (self.total - self.by_domain[&**domain]))
            .checked_div(self.total)
            .unwrap_or(MAX_SCORE)
    }
}
