//! Counts a workload's *room* in one cluster, which is how many of its replicas fit there.
//!
//! Each predicate (a filter, in kube-scheduler's terms) says how many pods each node can take. This
//! file takes the lowest answer for each node, applies the rules that span nodes, and adds the
//! nodes up. The result is a [`Room`]. Its `replicas` fit on the present nodes, and its
//! `elastic_replicas` would fit if a node autoscaler added nodes.
//!
//! A cluster that is described in a file without any nodes is given one nameless *placeholder node*
//! of unlimited size, whose `flags.exists` is false. A pod is *assumed* on a node when it does not
//! run yet and is counted there, because an earlier decision reserved room for it.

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
    /// The node fails `LabelsPresence` or `ServiceAffinity`. These two predicates read the
    /// cluster's own label where the node has none, so a node that an autoscaler added is expected
    /// to fail them too.
    Labels,
    /// The node fails a predicate that belongs under neither of the other causes, such as the pod's
    /// node selector, a taint or inter-pod affinity. A newly added node might pass.
    Node,
    /// The pods on the node use up something that this pod needs: resources, host ports or disk
    /// attachments. The node still counts as suitable.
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

/// The combined answers of the predicates that have run so far. Each vector is in the order of the
/// snapshot's nodes.
struct PredicateResults {
    capacities: Vec<u64>,
    /// Whether the node passes every predicate whose cause is [`Cause::Labels`].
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
    /// Counts the workload's room. The pods of the application's other workloads take up room only
    /// if the caller has put them on `snapshot`.
    pub fn room(&self, snapshot: &NodeSnapshot) -> Room {
        let (_, fit) = self.fit(snapshot);
        fit.room
    }

    /// Like [`Self::room`], with the detail for each node. Also returns the snapshot that the count
    /// used: `snapshot` with the workload's own pods taken off, so that the result is a total that
    /// includes those pods.
    pub(crate) fn fit<'s>(&self, snapshot: &'s NodeSnapshot) -> (Cow<'s, NodeSnapshot>, Fit) {
        let WithoutWorkload { snapshot, own_pods } =
            snapshot.without(self.cluster.inventory, self.workload());
        let mut fit = self.filter_nodes(&snapshot, &own_pods);
        // If the API server would refuse new pods, or Skerry cannot model how they are scheduled,
        // only the pods that run already count. This check is not in `filter_nodes`, because that
        // function also finds the nodes on which to assume reserved pods, and a reserved pod must
        // keep its room even while it cannot be created.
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
    /// snapshot, and is empty if none were. Those pods count as room even where a new pod would not
    /// fit.
    ///
    /// `limited_by` holds one reason, and a later reason replaces an earlier one. The order is:
    /// topology spread, a missing claim, a taint that may be tolerated, reserved pods that did not
    /// fit, and last a quota or an unshareable disk, if it lowers the count. [`Self::fit`] replaces
    /// any of these with the reason why new pods are refused.
    pub(crate) fn filter_nodes(&self, snapshot: &NodeSnapshot, own_pods: &[u64]) -> Fit {
        let results = self.run_predicates(snapshot);
        // Adding nodes is taken to give unlimited room, unless the cluster has nodes and each of
        // them fails a predicate on labels, in which case new nodes would fail too.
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
        // Some reserved pods did not fit among the others. The cluster's scheduler may pack them
        // into the gaps that seem free here, so those gaps are not offered to new pods.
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

    /// Whether the application's scheduler profile enables this predicate.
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
