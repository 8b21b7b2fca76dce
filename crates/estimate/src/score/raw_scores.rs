//! Runs each priority over the feasible nodes, and condenses its values into a few raw scores for
//! the cluster.
//!
//! A priority is a score plugin, and a node is feasible if it can take a pod. An absolute priority
//! gives scores from 0 to 10, so one mean per cluster is enough. A relative priority's values are
//! kept, to be scaled later against those of all clusters.

use skerry_model::{kubernetes::selector::Selector, spec::profile::Priority};

use super::{
    node_fit::NodeFit,
    node_priorities,
    normalize::{Scaling, weighted_mean},
    peer_priorities, spreading,
};
use crate::estimate::RawScore;

/// Returns the raw scores in the order of the profile's priorities.
pub(super) fn run_priorities(fit: &NodeFit<'_>, service: Option<&Selector>) -> Vec<RawScore> {
    let info = fit.context.info;
    let priorities = &info.profile.priorities;
    let mut raw_scores = Vec::with_capacity(priorities.len());
    for (index, (priority, _)) in priorities.values().enumerate() {
        if is_zero_on_every_node(priority, fit) {
            if fit.feasible_nodes().next().is_some() {
                raw_scores.push(RawScore::new(index, 0, 1));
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
        let values = match priority {
            Priority::Equal => fit.score_each_node(|_, _| 1),
            Priority::LeastRequested => fit.score_each_node(node_priorities::least_requested),
            Priority::MostRequested => fit.score_each_node(node_priorities::most_requested),
            Priority::Balanced => fit.score_each_node(node_priorities::balanced_allocation),
            Priority::ImageLocality => fit.score_each_node(node_priorities::image_locality),
            Priority::PreferAvoidPods => fit.score_each_node(node_priorities::prefer_avoid_pods),
            Priority::LabelPreference { label, presence } => {
                fit.score_each_node(|context, node| {
                    node_priorities::label_preference(context, node, label, *presence)
                })
            }
            Priority::NodeAffinity => fit.score_each_node(node_priorities::preferred_node_affinity),
            Priority::TaintToleration => fit.score_each_node(node_priorities::count_soft_taints),
            Priority::InterPodAffinity => peer_priorities::pod_affinity(fit),
            Priority::ServiceSpreading | Priority::SelectorSpread => {
                raw_scores.push(spreading::count_peers(fit, index, priority));
                continue;
            }
            Priority::ServiceAntiAffinity { label } => {
                let by_domain =
                    spreading::count_peers_by_domain(fit, index, label, service, max_weight);
                raw_scores.extend(by_domain);
                continue;
            }
        };
        let weighted_values = values.into_iter().zip(fit.weights(max_weight));
        if Scaling::of(priority) == Scaling::Absolute {
            let mean = weighted_mean(weighted_values);
            raw_scores.push(RawScore::new(index, mean.into(), 1));
        } else {
            push_merging_equal_values(&mut raw_scores, index, weighted_values);
        }
    }
    raw_scores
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
            _ => raw_scores.push(RawScore::new(priority, value, weight)),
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
