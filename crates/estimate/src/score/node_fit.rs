//! Defines the input of the priorities: the nodes of a cluster that passed the predicates.
//!
//! Predicates filter nodes and priorities score them, as kube-scheduler's plugins do.

use std::borrow::Cow;

use crate::{
    fit::{Fit, FitContext},
    node_info::NodeInfo,
    node_snapshot::{ClusterNodes, NodeSnapshot},
    workload_info::WorkloadInfo,
};

/// One workload, fitted to the nodes of one cluster.
pub(super) struct NodeFit<'a> {
    pub context: FitContext<'a>,
    /// The cluster's nodes, without the workload's own pods.
    pub snapshot: Cow<'a, NodeSnapshot>,
    pub fit: Fit,
}

impl<'a> NodeFit<'a> {
    pub fn new(info: &'a WorkloadInfo<'a>, nodes: &ClusterNodes<'a>) -> Self {
        let context = FitContext::new(nodes.cluster, info);
        let (snapshot, fit) = context.fit(nodes.snapshot);
        Self {
            context,
            snapshot,
            fit,
        }
    }

    /// The nodes that can take at least one pod.
    pub fn feasible_nodes(&self) -> impl Iterator<Item = &NodeInfo> {
        let nodes = self.snapshot.nodes.iter().zip(&self.fit.capacities);
        nodes
            .filter(|(_, capacity)| **capacity > 0)
            .map(|(node, _)| node)
    }
}

/// The values that one priority gives, by cluster and then by feasible node.
pub(super) type NodeScores = Vec<Vec<i64>>;

/// Applies a function to each feasible node of each cluster.
pub(super) fn score_each_node(
    fits: &[NodeFit<'_>],
    score: impl Fn(&FitContext<'_>, &NodeInfo) -> i64,
) -> NodeScores {
    let mut by_cluster = Vec::with_capacity(fits.len());
    for fit in fits {
        let mut by_node = Vec::with_capacity(fit.snapshot.nodes.len());
        by_node.extend(fit.feasible_nodes().map(|node| score(&fit.context, node)));
        by_cluster.push(by_node);
    }
    by_cluster
}
