//! Defines the input of the priorities: the nodes of a cluster that passed the predicates.
//!
//! Predicates filter nodes and priorities score them, as kube-scheduler's plugins do.

use std::borrow::Cow;

use crate::{
    fit::{Fit, FitContext},
    node_info::NodeInfo,
    node_snapshot::NodeSnapshot,
};

/// One workload, fitted to the nodes of one cluster.
pub(super) struct NodeFit<'a> {
    pub context: FitContext<'a>,
    /// The cluster's nodes, without the workload's own pods.
    pub snapshot: Cow<'a, NodeSnapshot>,
    pub fit: Fit,
}

impl<'a> NodeFit<'a> {
    pub fn new(context: FitContext<'a>, nodes: &'a NodeSnapshot) -> Self {
        let (snapshot, fit) = context.fit(nodes);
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

    /// Applies a function to each feasible node.
    pub fn score_each_node(&self, score: impl Fn(&FitContext<'_>, &NodeInfo) -> i64) -> Vec<i64> {
        let mut by_node = Vec::with_capacity(self.snapshot.nodes.len());
        by_node.extend(self.feasible_nodes().map(|node| score(&self.context, node)));
        by_node
    }

    /// How much each feasible node counts in its cluster's mean: the number of pods that it can
    /// take, up to `max`.
    pub fn weights(&self, max: u64) -> impl Iterator<Item = i64> {
        let capacities = self.fit.capacities.iter();
        capacities
            .filter(|capacity| **capacity > 0)
            .map(move |capacity| max.min(*capacity) as i64)
    }
}
