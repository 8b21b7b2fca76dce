//! Finds the label values for the `serviceAffinity` predicate, which keeps all the pods of a
//! Service on nodes that agree in some labels. The rule spans clusters, so each cluster reports its
//! [`ServiceNodes`], and [`service_affinity_labels`] chooses among them.
//!
//! A *tier* is a cluster's level in the caller's order of preference, and *room* is how many
//! replicas fit.

use std::collections::BTreeMap;

use jiff::Timestamp;
use skerry_model::{
    inventory::Node,
    kubernetes::selector::{Labels, Selector},
    plan::workload::Workload,
    spec::{
        cluster::Cluster,
        profile::{Predicate, Profile},
    },
};

use crate::{fit::FitContext, node_snapshot::NodeSnapshot};

/// One cluster's nodes, by their values for the labels that `serviceAffinity` names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceNodes {
    /// When the Service's oldest pod there was made, and the values of that pod's node.
    pub oldest_pod: Option<(Timestamp, Labels)>,
    /// The workload's room under each combination of values.
    pub room: BTreeMap<Labels, u64>,
}

impl ServiceNodes {
    pub(crate) fn find(context: &FitContext<'_>, nodes: &NodeSnapshot, service: &Selector) -> Self {
        let keys = label_keys(context.info.profile);
        let mut found = Self::default();
        let (_, fit) = context.fit(nodes);
        for (node, capacity) in nodes.nodes.iter().zip(fit.capacities) {
            let labels = labels_of_node(context, node.node(), &keys);
            // A tie goes to the first node.
            if let Some(created) = node.oldest_pod_time(|pod| context.is_peer(service, pod))
                && found
                    .oldest_pod
                    .as_ref()
                    .is_none_or(|(earliest, _)| created < *earliest)
            {
                found.oldest_pod = Some((created, labels.clone()));
            }
            *found.room.entry(labels).or_default() += capacity;
        }
        found
    }

    /// Supposes that the Service has a pod in a cluster whose nodes cannot be seen, if the
    /// cluster's own labels give all the values. Any pod that can be seen counts as older.
    pub fn suppose_unseen_pod(&mut self, cluster: &Cluster, profile: &Profile) {
        let mut labels = Labels::new();
        for key in label_keys(profile) {
            let Some(value) = cluster.label(key) else {
                return;
            };
            labels.insert(key.clone(), value.into());
        }
        self.oldest_pod.get_or_insert((Timestamp::MAX, labels));
    }
}

/// A cluster in which pods of the workload's Service may run.
pub struct AffinityCandidate<Tier> {
    pub nodes: ServiceNodes,
    /// The caller fills lower tiers first. `None` means that the cluster takes none of the
    /// workload, although its pods still count.
    pub tier: Option<Tier>,
}

/// The label values that `serviceAffinity` holds a workload to. A workload that no Service selects
/// has no `candidates`.
///
/// Values in the workload's node selector come first. The other values are those of the node that
/// has the Service's oldest pod. If there is no such pod, they are the values with enough room in
/// the lowest tiers, so that the first replicas do not land on nodes with different values.
pub fn service_affinity_labels<Tier: Copy + Ord>(
    workload: &Workload,
    profile: &Profile,
    candidates: &[AffinityCandidate<Tier>],
) -> Labels {
    let oldest_pod = candidates
        .iter()
        .filter_map(|candidate| candidate.nodes.oldest_pod.as_ref())
        .min_by_key(|(created, _)| *created);
    let mut labels = match oldest_pod {
        Some((_, labels)) => labels.clone(),
        None => labels_with_most_room(candidates, workload.replicas.into()).unwrap_or_default(),
    };
    let keys = label_keys(profile);
    for (key, value) in &workload.pod.spec.node_selector {
        if keys.contains(&key) {
            labels.insert(key.clone(), value.clone());
        }
    }
    labels
}

/// The labels that the profile's `serviceAffinity` predicates name.
fn label_keys(profile: &Profile) -> Vec<&String> {
    let mut keys = Vec::new();
    for predicate in profile.predicates.values() {
        if let Predicate::ServiceAffinity { labels } = predicate {
            keys.extend(labels);
        }
    }
    keys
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

/// Adds up the room under each combination of values, tier by tier until one has room for all the
/// replicas, and returns the best combination.
fn labels_with_most_room<Tier: Copy + Ord>(
    candidates: &[AffinityCandidate<Tier>],
    replicas: u64,
) -> Option<Labels> {
    let mut open: Vec<&AffinityCandidate<Tier>> = candidates
        .iter()
        .filter(|candidate| candidate.tier.is_some())
        .collect();
    open.sort_by_key(|candidate| candidate.tier);

    let mut room_by_labels = BTreeMap::<&Labels, u64>::new();
    for tier in open.chunk_by(|a, b| a.tier == b.tier) {
        for candidate in tier {
            for (labels, room) in &candidate.nodes.room {
                *room_by_labels.entry(labels).or_default() += room;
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
    Some(labels.clone())
}
