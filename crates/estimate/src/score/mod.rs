//! Estimates a workload in a cluster: fits it to the nodes, and runs the priorities.
//!
//! Each priority scores the feasible nodes from 0 to 10, and a cluster gets their weighted mean.
//! Some priorities are relative. Their values are scaled over the nodes of all clusters, because
//! scaling within each cluster would make all clusters look alike. So [`estimate`] returns raw
//! scores, and [`score_clusters`] scales them.
//!
//! A priority is a score plugin, in kube-scheduler's terms. A node is feasible if it can take at
//! least one of the workload's pods.

mod node_fit;
mod node_priorities;
mod normalize;
mod peer_priorities;
mod raw_scores;
mod signature;
mod spreading;

use std::sync::Arc;

use node_fit::NodeFit;
pub use normalize::{ClusterScore, score_clusters};
pub(crate) use signature::PodSignature;
use skerry_model::kubernetes::selector::Selector;

use crate::{
    cluster_view::InventoryState, estimate::Estimate, fit::FitContext, node_snapshot::NodeSnapshot,
};

/// `service` selects the pods that `serviceAntiAffinity` spreads. The estimate has no detail for
/// each node, so it is small enough to cache and to send.
pub(crate) fn estimate<'a>(
    context: FitContext<'a>,
    nodes: &'a NodeSnapshot,
    service: Option<&Selector>,
) -> Arc<Estimate> {
    let node_fit = NodeFit::new(context, nodes);
    let raw_scores = raw_scores::run_priorities(&node_fit, service);
    let cluster = node_fit.context.cluster;
    let node_count = match cluster.inventory_state {
        InventoryState::Synced(_) => node_fit.snapshot.nodes.len(),
        InventoryState::Uncounted => cluster.inventory.nodes().count(),
    };
    let rejected = node_fit.fit.rejected_nodes;
    Arc::new(Estimate {
        room: node_fit.fit.room,
        rejected_nodes: (!rejected.is_empty()).then(|| Arc::new(rejected)),
        node_count: node_count as u32,
        raw_scores,
    })
}
