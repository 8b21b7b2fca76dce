//! Finds the label values for the `serviceAffinity` predicate, which keeps all the pods of a
//! Service on nodes that agree in some labels. The rule spans clusters, so this reads all of them.
//!
//! A *tier* is a cluster's level in the caller's order of preference, and *room* is how many
//! replicas fit.

use std::collections::BTreeMap;

use jiff::Timestamp;
use skerry_model::{
    inventory::Node,
    kubernetes::selector::{Labels, Selector},
    spec::profile::Predicate,
};

use crate::{
    fit::{FitContext, first_service_selector},
    node_snapshot::{ClusterNodes, NodeSnapshot},
    workload_info::WorkloadInfo,
};

/// A cluster in which pods of the workload's Service may run.
pub struct AffinityCandidate<'a, Tier> {
    pub nodes: ClusterNodes<'a>,
    /// The caller fills lower tiers first. `None` means that the cluster takes none of the
    /// workload, although its pods still count.
    pub tier: Option<Tier>,
}

/// A candidate, with the workload's pod as that cluster would admit it.
struct AdmittedCandidate<'a, Tier> {
    context: FitContext<'a>,
    snapshot: &'a NodeSnapshot,
    tier: Option<Tier>,
}

/// The label values that `serviceAffinity` holds a workload to.
///
/// Values in the workload's node selector come first. The other values are those of the node that
/// has the Service's oldest pod. If there is no such pod, they are the values with enough room in
/// the lowest tiers, so that the first replicas do not land on nodes with different values.
pub fn service_affinity_labels<Tier: Copy + Ord>(
    info: &WorkloadInfo<'_>,
    candidates: &[AffinityCandidate<'_, Tier>],
) -> Labels {
    let mut keys: Vec<&String> = Vec::new();
    for predicate in info.profile.predicates.values() {
        if let Predicate::ServiceAffinity { labels } = predicate {
            keys.extend(labels);
        }
    }
    let candidates: Vec<AdmittedCandidate<'_, Tier>> = candidates
        .iter()
        .map(|candidate| AdmittedCandidate {
            context: FitContext::new(candidate.nodes.cluster, info),
            snapshot: candidate.nodes.snapshot,
            tier: candidate.tier,
        })
        .collect();

    let mut labels = Labels::new();
    let contexts = candidates.iter().map(|candidate| &candidate.context);
    if let Some(service) = first_service_selector(contexts) {
        let replicas = info.workload.replicas.into();
        labels = labels_of_oldest_pod(&candidates, &keys, &service)
            .or_else(|| labels_with_most_room(&candidates, &keys, replicas))
            .unwrap_or_default();
    }
    for (key, value) in &info.workload.pod.spec.node_selector {
        if keys.contains(&key) {
            labels.insert(key.clone(), value.clone());
        }
    }
    labels
}

/// The values that a node has for those of `keys` that it has at all.
fn labels_of_node(context: &FitContext<'_>, node: &Node, keys: &[&String]) -> Labels {
    let mut labels = Labels::new();
    for &key in keys {
        if let Some(value) = context.node_label(node, key) {
            labels.insert(key.clone(), value.into());
        }
    }
    labels
}

/// The labels of the node that has the Service's oldest pod. A tie goes to the first such node.
fn labels_of_oldest_pod<Tier>(
    candidates: &[AdmittedCandidate<'_, Tier>],
    keys: &[&String],
    service: &Selector,
) -> Option<Labels> {
    let mut oldest: Option<(Timestamp, &FitContext<'_>, &Node)> = None;
    for candidate in candidates {
        let context = &candidate.context;
        for node in &candidate.snapshot.nodes {
            if let Some(created) = node.oldest_pod_time(|pod| context.is_peer(service, pod))
                && oldest.is_none_or(|(earliest, ..)| created < earliest)
            {
                oldest = Some((created, context, node.node()));
            }
        }
    }
    let (_, context, node) = oldest?;
    Some(labels_of_node(context, node, keys))
}

/// Adds up the room under each combination of values, tier by tier until one has room for all the
/// replicas, and returns the best combination.
fn labels_with_most_room<Tier: Copy + Ord>(
    candidates: &[AdmittedCandidate<'_, Tier>],
    keys: &[&String],
    replicas: u64,
) -> Option<Labels> {
    let mut open: Vec<&AdmittedCandidate<'_, Tier>> = candidates
        .iter()
        .filter(|candidate| candidate.tier.is_some())
        .collect();
    open.sort_by_key(|candidate| candidate.tier);

    let mut room_by_labels = BTreeMap::<Labels, u64>::new();
    for tier in open.chunk_by(|a, b| a.tier == b.tier) {
        for candidate in tier {
            let (_, fit) = candidate.context.fit(candidate.snapshot);
            for (node, capacity) in candidate.snapshot.nodes.iter().zip(fit.capacities) {
                let labels = labels_of_node(&candidate.context, node.node(), keys);
                *room_by_labels.entry(labels).or_default() += capacity;
            }
        }
        if room_by_labels.values().any(|room| *room >= replicas) {
            break;
        }
    }
    // Of those that hold the most replicas, prefer more labels, and then more spare room.
    // `max_by_key` takes the last of equals, so the order is reversed to take the first.
    let (labels, _) = room_by_labels
        .into_iter()
        .rev()
        .max_by_key(|(labels, room)| (replicas.min(*room), labels.len(), *room))?;
    Some(labels)
}
