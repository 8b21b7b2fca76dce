//! Estimates a workload in several clusters: fits it to each one's nodes, and runs the priorities.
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

use std::sync::Arc;

use node_fit::NodeFit;
pub use normalize::{ClusterScore, score_clusters};
use signature::PodSignature;

use crate::{
    cluster_view::InventoryState,
    estimate::{Estimate, RawScore},
    node_snapshot::ClusterNodes,
    workload_info::WorkloadInfo,
};

/// Estimates a workload in each of the clusters, in their order. The priorities that spread pods
/// compare the clusters with each other, so all that are to be compared must be given at once.
pub fn estimate(info: &WorkloadInfo<'_>, clusters: &[ClusterNodes<'_>]) -> Vec<Arc<Estimate>> {
    let Some(signature) = PodSignature::of(info) else {
        return estimate_uncached(info, clusters);
    };
    // This check is a separate loop because it takes no lock, which lets the processor fetch the
    // memory of several clusters at once.
    let can_use_cache: Vec<bool> = clusters
        .iter()
        .map(|nodes| signature.has_no_pods_in(nodes))
        .collect();
    let mut estimates = Vec::with_capacity(clusters.len());
    for (nodes, can_use_cache) in clusters.iter().zip(can_use_cache) {
        let compute = || estimate_uncached(info, &[*nodes]).remove(0);
        if can_use_cache {
            let cache = &nodes.snapshot.estimate_cache;
            estimates.push(cache.get_or_insert_with(signature.cache_key(nodes), compute));
        } else {
            estimates.push(compute());
        }
    }
    estimates
}

fn estimate_uncached(info: &WorkloadInfo<'_>, clusters: &[ClusterNodes<'_>]) -> Vec<Arc<Estimate>> {
    let fits: Vec<NodeFit<'_>> = clusters
        .iter()
        .map(|nodes| NodeFit::new(info, nodes))
        .collect();
    let raw_scores = raw_scores::run_priorities(info, &fits);
    fits.into_iter()
        .zip(raw_scores)
        .map(|(fit, raw_scores)| Arc::new(summarize(fit, raw_scores)))
        .collect()
}

/// Drops the detail for each node, so that an estimate is small enough to cache.
fn summarize(node_fit: NodeFit<'_>, raw_scores: Vec<RawScore>) -> Estimate {
    let cluster = node_fit.context.cluster;
    let node_count = match cluster.inventory_state {
        InventoryState::Synced(_) => node_fit.snapshot.nodes.len(),
        InventoryState::Uncounted => cluster.inventory.nodes().count(),
    };
    let rejected = node_fit.fit.rejected_nodes;
    Estimate {
        room: node_fit.fit.room,
        rejected_nodes: (!rejected.is_empty()).then(|| Arc::new(rejected)),
        node_count: node_count as u32,
        raw_scores,
    }
}
