//! Pairs one workload with one cluster, and looks up the objects that its pods would find there.

use std::{borrow::Cow, sync::Arc};

use skerry_model::{
    LabelSet,
    inventory::{InventoryKind, InventoryObject, Node, Pod},
    kubernetes::selector::Labels,
    plan::workload::Workload,
};

use super::{matches_node_affinity, tolerates_taints};
use crate::{
    cluster_view::ClusterView, node_info::NodeInfo, node_snapshot::NodeSnapshot,
    requests::PodRequests, workload_info::WorkloadInfo,
};

/// One workload in one cluster. Predicates and priorities read the pod and its surroundings here.
pub(crate) struct FitContext<'a> {
    pub(crate) cluster: ClusterView<'a>,
    pub(crate) info: &'a WorkloadInfo<'a>,
    /// The workload's pod template, as this cluster would admit it.
    pub(crate) pod: Arc<Pod>,
    /// The requests of `pod`.
    pub(crate) requests: Cow<'a, PodRequests>,
    /// The label values that the `serviceAffinity` predicate requires of a node.
    pub(crate) service_affinity_labels: Option<&'a Labels>,
}

impl<'a> FitContext<'a> {
    /// Applies the cluster's overrides and mutating admission to the workload's pod template.
    pub fn new(cluster: ClusterView<'a>, info: &'a WorkloadInfo<'a>) -> Self {
        let mut context = Self {
            cluster,
            info,
            pod: info.workload.pod_in(cluster.name).clone(),
            requests: Cow::Borrowed(&info.requests),
            service_affinity_labels: None,
        };
        context.apply_mutating_admission();
        if !Arc::ptr_eq(&context.pod, &info.workload.pod) {
            context.requests = Cow::Owned(PodRequests::of(&context.pod));
        }
        context
    }

    pub(crate) fn workload(&self) -> &'a Workload {
        self.info.workload
    }

    pub(crate) fn namespace(&self) -> &'a str {
        self.workload().key.namespace()
    }

    /// Finds an object in the cluster, or else among the application's manifests.
    pub(super) fn find(
        &self,
        kind: InventoryKind,
        namespace: &str,
        name: &str,
    ) -> Option<&'a InventoryObject> {
        let in_cluster = self.cluster.inventory.get(kind, namespace, name);
        in_cluster.or_else(|| self.info.bundled_objects.get(kind, namespace, name))
    }

    /// The objects that will be in the workload's namespace once the application is in the cluster:
    /// first the application's own objects, and then the cluster's objects that they do not
    /// replace.
    pub(crate) fn list(
        &self,
        kind: InventoryKind,
    ) -> impl Iterator<Item = &'a InventoryObject> + use<'a> {
        let namespace = self.namespace();
        let bundled = self.info.bundled_objects;
        let is_not_replaced = move |object: &&InventoryObject| {
            let (_, _, name) = object.identity();
            bundled.get(kind, namespace, name).is_none()
        };
        let in_cluster = self.cluster.inventory.list(kind, namespace, "");
        bundled
            .list(kind, namespace, "")
            .chain(in_cluster.filter(is_not_replaced))
    }

    /// A node's label, under its present name or its old one, or else the cluster's label.
    pub(crate) fn node_label<'n>(&'n self, node: &'n Node, key: &str) -> Option<&'n str> {
        label_or_alias(&node.metadata.labels, key).or_else(|| self.cluster.labels.get(key))
    }

    /// Whether this pod, or any pod on the nodes, may have inter-pod affinity terms.
    pub(crate) fn involves_pod_affinity(&self, snapshot: &NodeSnapshot) -> bool {
        snapshot.has_pod_affinity || self.pod.has_pod_affinity()
    }

    /// Whether other pods can keep this one out, or be kept out by it, by more than their requests.
    pub(crate) fn depends_on_peers(&self) -> bool {
        self.pod.has_pod_affinity()
            || self.pod.host_ports().next().is_some()
            || self.hard_constraints().next().is_some()
            || !self.pod.spec.volumes.is_empty()
            || self.has_quota()
    }

    /// Whether a node that takes no such pod now might take one, once other pods have come.
    pub(crate) fn may_fit_beside_other_pods(&self, node: &NodeInfo) -> bool {
        let follows_peers = self.pod.has_pod_affinity() || self.hard_constraints().next().is_some();
        follows_peers
            && matches_node_affinity(&self.pod, node.node())
            && tolerates_taints(&self.pod, node.node())
    }
}

/// The prefixes under which Kubernetes has labelled zones and regions, newest first.
const TOPOLOGY_PREFIXES: [&str; 2] = [
    "topology.kubernetes.io/",
    "failure-domain.beta.kubernetes.io/",
];

/// Looks up a label. `key` may name the zone or the region under either prefix or under none.
pub(super) fn label_or_alias<'a>(labels: &'a LabelSet, key: &str) -> Option<&'a str> {
    if let Some(value) = labels.get(key) {
        return Some(value);
    }
    let name = TOPOLOGY_PREFIXES
        .iter()
        .find_map(|prefix| key.strip_prefix(prefix))
        .unwrap_or(key);
    if name != "zone" && name != "region" {
        return None;
    }
    TOPOLOGY_PREFIXES
        .iter()
        .find_map(|prefix| labels.get(&format!("{prefix}{name}")))
}
