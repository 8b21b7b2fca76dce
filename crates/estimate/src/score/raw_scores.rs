//! Runs each priority over the feasible nodes, and condenses its values into a few raw scores for
//! each cluster.
//!
//! A priority is a score plugin, and a node is feasible if it can take a pod. An absolute priority
//! gives scores from 0 to 10, so one mean per cluster is enough. A relative priority's values are
//! kept, to be scaled later against those of all clusters.

use skerry_model::{inventory::InventoryKind, spec::profile::Priority};

use super::{
    node_fit::{NodeFit, NodeScores, score_each_node},
    node_priorities,
    normalize::{Scaling, weighted_mean},
    peer_priorities,
};
use crate::{estimate::RawScore, workload_info::WorkloadInfo};

/// Returns the raw scores of each cluster, in the order of the profile's priorities.
pub(super) fn run_priorities(info: &WorkloadInfo<'_>, fits: &[NodeFit<'_>]) -> Vec<Vec<RawScore>> {
    let priorities = &info.profile.priorities;
    let mut by_cluster: Vec<Vec<RawScore>> = fits
        .iter()
        .map(|_| Vec::with_capacity(priorities.len()))
        .collect();
    for (index, (priority, _)) in priorities.values().enumerate() {
        if fits.iter().all(|fit| is_zero_on_every_node(priority, fit)) {
            for (fit, raw_scores) in fits.iter().zip(&mut by_cluster) {
                if fit.feasible_nodes().next().is_some() {
                    raw_scores.push(RawScore {
                        priority: index,
                        value: 0,
                        weight: 1,
                    });
                }
            }
            continue;
        }
        // In its cluster's mean, a node's weight is the number of the replicas that it can take.
        // Under MostRequested all nodes weigh the same, because such weights would hide the nearly
        // full nodes that this priority looks for.
        let max_weight = match priority {
            Priority::MostRequested => 1,
            _ => u64::from(info.workload.replicas.max(1)),
        };
        let node_scores = score_nodes(priority, fits);
        for ((fit, values), raw_scores) in fits.iter().zip(node_scores).zip(&mut by_cluster) {
            let capacities = fit.fit.capacities.iter();
            let weights = capacities
                .filter(|capacity| **capacity > 0)
                .map(|capacity| max_weight.min(*capacity) as i64);
            let weighted_values = values.into_iter().zip(weights);
            if Scaling::of(priority) == Scaling::Absolute {
                raw_scores.push(RawScore {
                    priority: index,
                    value: weighted_mean(weighted_values).into(),
                    weight: 1,
                });
            } else {
                push_merging_equal_values(raw_scores, index, weighted_values);
            }
        }
    }
    by_cluster
}

/// Records the values of a relative priority, which cannot be averaged before they are scaled.
/// Neighboring nodes with the same value share one entry.
fn push_merging_equal_values(
    raw_scores: &mut Vec<RawScore>,
    priority: usize,
    weighted_values: impl Iterator<Item = (i64, i64)>,
) {
    for (value, weight) in weighted_values {
        match raw_scores.last_mut() {
            Some(last) if last.priority == priority && last.value == value => last.weight += weight,
            _ => raw_scores.push(RawScore {
                priority,
                value,
                weight,
            }),
        }
    }
}

/// Whether a priority is sure to give every node the value 0, so that it need not be run. Most pods
/// state no preference, and most nodes have no taint.
fn is_zero_on_every_node(priority: &Priority, fit: &NodeFit<'_>) -> bool {
    match priority {
        Priority::NodeAffinity => fit.context.pod.spec.affinity.is_none(),
        Priority::InterPodAffinity => !fit.context.involves_pod_affinity(&fit.snapshot),
        Priority::TaintToleration => !fit.snapshot.has_tainted_node(),
        _ => false,
    }
}

fn score_nodes(priority: &Priority, fits: &[NodeFit<'_>]) -> NodeScores {
    use InventoryKind::{ReplicaSets, ReplicationControllers, Services};
    match priority {
        Priority::Equal => score_each_node(fits, |_, _| 1),
        Priority::LeastRequested => score_each_node(fits, node_priorities::least_requested),
        Priority::MostRequested => score_each_node(fits, node_priorities::most_requested),
        Priority::Balanced => score_each_node(fits, node_priorities::balanced_allocation),
        Priority::ImageLocality => score_each_node(fits, node_priorities::image_locality),
        Priority::PreferAvoidPods => score_each_node(fits, node_priorities::prefer_avoid_pods),
        Priority::LabelPreference { label, presence } => score_each_node(fits, |context, node| {
            node_priorities::label_preference(context, node, label, *presence)
        }),
        Priority::NodeAffinity => score_each_node(fits, node_priorities::preferred_node_affinity),
        Priority::TaintToleration => score_each_node(fits, node_priorities::count_soft_taints),
        Priority::InterPodAffinity => fits.iter().map(peer_priorities::pod_affinity).collect(),
        Priority::ServiceSpreading => peer_priorities::selector_spread(fits, &[Services]),
        Priority::SelectorSpread => {
            peer_priorities::selector_spread(fits, &[Services, ReplicaSets, ReplicationControllers])
        }
        Priority::ServiceAntiAffinity { label } => {
            peer_priorities::service_anti_affinity(fits, label)
        }
    }
}
