//! Runs the predicates over a cluster's nodes, and turns their answers into the workload's room.

use std::{borrow::Cow, collections::BTreeMap};

use skerry_model::spec::profile::Predicate;

use super::{
    FitContext, oversized,
    predicates::{all_or_none, depends_on_pods, reads_cluster_labels},
    unmodelled,
};
use crate::{
    estimate::{Room, UNLIMITED},
    node_info::NodeInfo,
    node_snapshot::{NodeSnapshot, WithoutWorkload},
};

/// One workload's room in one cluster, with the detail for each node.
pub(crate) struct Fit {
    pub room: Room,
    /// How many pods each node can take, in the snapshot's order.
    pub capacities: Vec<u64>,
    /// How many nodes each predicate ruled out.
    pub rejected_nodes: BTreeMap<String, u32>,
}

/// What a predicate's rejection of a node is caused by.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// The node lacks a label, which the cluster may supply. A node that an autoscaler added is
    /// assumed to fail in the same way.
    Labels,
    /// Some other property of the node rules it out.
    Node,
    /// The pods on the node leave no room, so it could take the pod if it were empty.
    Pods,
}

impl Cause {
    fn of(predicate: &Predicate) -> Self {
        if reads_cluster_labels(predicate) {
            Self::Labels
        } else if depends_on_pods(predicate) {
            Self::Pods
        } else {
            Self::Node
        }
    }
}

/// What the predicates have said so far. Each vector is in the order of the snapshot's nodes.
struct PredicateResults {
    capacities: Vec<u64>,
    /// Whether the node passes every predicate on labels.
    has_labels: Vec<bool>,
    /// Whether the node is ruled out by nothing but the pods that are on it.
    is_suitable: Vec<bool>,
    rejected_nodes: BTreeMap<String, u32>,
}

impl PredicateResults {
    fn new(node_count: usize) -> Self {
        Self {
            capacities: vec![UNLIMITED; node_count],
            has_labels: vec![true; node_count],
            is_suitable: vec![true; node_count],
            rejected_nodes: BTreeMap::new(),
        }
    }

    /// Lowers each node's capacity to what one predicate allows.
    fn apply(
        &mut self,
        nodes: &[NodeInfo],
        name: &str,
        cause: Cause,
        capacity_of: &dyn Fn(&NodeInfo) -> u64,
    ) {
        let mut rejected = 0;
        for (index, node) in nodes.iter().enumerate() {
            // A placeholder node has nothing to test but its cluster's labels.
            if cause != Cause::Labels && !node.flags.exists {
                continue;
            }
            let capacity = capacity_of(node);
            self.capacities[index] = self.capacities[index].min(capacity);
            if capacity == 0 {
                rejected += 1;
                self.has_labels[index] &= cause != Cause::Labels;
                self.is_suitable[index] &= cause == Cause::Pods;
            }
        }
        if rejected > 0 {
            *self.rejected_nodes.entry(name.into()).or_default() += rejected;
        }
    }
}

impl FitContext<'_> {
    /// The workload's room on a snapshot that has the rest of its application.
    pub fn room(&self, snapshot: &NodeSnapshot) -> Room {
        let (_, fit) = self.fit(snapshot);
        fit.room
    }

    /// Like [`Self::room`], with the detail for each node. Also returns the snapshot that was
    /// counted on, which lacks the workload's own pods.
    pub(crate) fn fit<'s>(&self, snapshot: &'s NodeSnapshot) -> (Cow<'s, NodeSnapshot>, Fit) {
        let WithoutWorkload { snapshot, own_pods } =
            snapshot.without(self.cluster.inventory, self.workload());
        let mut fit = self.filter_nodes(&snapshot, &own_pods);
        // This check is not part of `filter_nodes`, which also serves to assume pods: reserved
        // replicas hold their room, whatever keeps them waiting.
        if let Some(refusal) = unmodelled::refusal(&self.pod).or_else(|| self.admission_refusal()) {
            fit.room.replicas = fit.room.replicas.min(own_pods.iter().sum());
            fit.room.elastic_replicas = fit.room.replicas;
            fit.room.has_suitable_node = false;
            fit.room.limited_by = refusal;
            fit.capacities.fill(0);
        }
        (snapshot, fit)
    }

    /// Counts the pods that the nodes can take.
    ///
    /// `own_pods` says, by node, how many of the workload's running pods were taken off the
    /// snapshot, and is empty if none were. They count as room even where a new pod would not fit.
    pub(crate) fn filter_nodes(&self, snapshot: &NodeSnapshot, own_pods: &[u64]) -> Fit {
        let results = self.run_predicates(snapshot);
        // Added nodes would help unless every present node lacks the required labels.
        let can_add_nodes = results.has_labels.is_empty() || results.has_labels.contains(&true);
        let mut room = Room {
            elastic_replicas: all_or_none(can_add_nodes),
            has_suitable_node: results.is_suitable.contains(&true),
            ..Room::default()
        };
        let mut capacities = results.capacities;

        // A placeholder node is in no topology domain, so the rules on domains do not apply to it.
        if snapshot.nodes.iter().all(|node| node.flags.exists) {
            if self.uses(&Predicate::InterPodAffinity) {
                self.cap_by_own_affinity(snapshot, own_pods, &mut capacities);
            }
            if let Some(reason) = self.cap_by_topology_spread(snapshot, &mut capacities) {
                room.limited_by = reason;
            }
        }
        if !room.has_suitable_node
            && self.uses(&Predicate::VolumeZone)
            && let Some(claim) = self.missing_claim()
        {
            room.limited_by =
                format!("claim {claim}, which is neither there nor among the manifests");
        }
        if self.uses(&Predicate::Resources) && capacities.iter().all(|capacity| *capacity == 0) {
            let nodes = snapshot.nodes.iter().zip(&results.is_suitable);
            let suitable: Vec<&NodeInfo> = nodes
                .filter(|(_, is_suitable)| **is_suitable)
                .map(|(node, _)| node)
                .collect();
            room.unmet_need = oversized::unmet_need(&self.requests, &suitable).map(Into::into);
        }
        if let Some(reason) = self.possibly_tolerated_taint(snapshot)
            && self.uses(&Predicate::Taints)
        {
            room.limited_by = reason;
        }
        if !snapshot.crowded_out.is_empty() {
            capacities.fill(0);
            room.limited_by = "pods that were promised room there and have not started".into();
        }

        for (index, &capacity) in capacities.iter().enumerate() {
            room.replicas += capacity.max(own_pods.get(index).copied().unwrap_or(0));
        }
        room.replicas = room.replicas.min(UNLIMITED);
        self.apply_cluster_wide_limits(snapshot, &mut room);
        Fit {
            room,
            capacities,
            rejected_nodes: results.rejected_nodes,
        }
    }

    /// Whether the profile has this predicate.
    fn uses(&self, wanted: &Predicate) -> bool {
        let mut predicates = self.info.profile.predicates.values();
        predicates.any(|predicate| predicate == wanted)
    }

    fn run_predicates(&self, snapshot: &NodeSnapshot) -> PredicateResults {
        let nodes = &snapshot.nodes;
        let mut results = PredicateResults::new(nodes.len());
        if nodes.iter().any(|node| !node.flags.schedulable) {
            let capacity_of = |node: &NodeInfo| all_or_none(node.flags.schedulable);
            results.apply(nodes, "NodeReady", Cause::Node, &capacity_of);
        }
        for (name, predicate) in &self.info.profile.predicates {
            if let Some(capacity_of) = self.prepare_predicate(predicate, snapshot) {
                results.apply(nodes, name, Cause::of(predicate), &*capacity_of);
            }
        }
        results
    }

    /// Applies the limits that adding nodes would not lift: quotas, and disks that pods cannot
    /// share.
    fn apply_cluster_wide_limits(&self, snapshot: &NodeSnapshot, room: &mut Room) {
        let mut limit_to = |replicas: u64, reason: String| {
            if replicas < room.replicas {
                room.replicas = replicas;
                room.limited_by = reason;
            }
            room.elastic_replicas = room.elastic_replicas.min(replicas);
        };
        for quota in self.quotas() {
            let limit = self.quota_limit(quota, snapshot);
            limit_to(limit.replicas, limit.reason);
        }
        if self.uses(&Predicate::DiskConflict) && self.has_disk_conflict_with(&self.pod) {
            limit_to(1, "a disk that one pod can mount".into());
        }
    }
}
