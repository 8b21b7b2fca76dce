//! Decides when a workload's estimate can come from the cache, and under which key. Workloads with
//! the same signature fare alike in any cluster where neither has pods.
//!
//! An estimate says how many replicas fit in a cluster and how its nodes score. An assumed pod is a
//! pod that does not run yet and is counted on a node because room was reserved for it.

use std::sync::Arc;

use skerry_model::{
    inventory::{InventoryKind, InventoryObject},
    plan::workload::Workload,
    spec::profile::Priority,
};

use crate::{
    cache::CacheKey, estimate::Estimate, fit::reads_cluster_labels, inventory::Inventory,
    node_snapshot::NodeSnapshot, workload_info::WorkloadInfo,
};

/// Everything that a workload's estimate depends on, apart from the cluster.
pub(crate) struct PodSignature {
    /// These two are read from the workload once, because they are needed for every cluster.
    namespace: String,
    pod_prefix: String,
    /// The key for the pod's spec, the replica count and the profile.
    spec_key: CacheKey,
    /// The same with the pod's namespace and labels, for a cluster where something reads those.
    full_key: CacheKey,
}

impl PodSignature {
    /// `None` if the workload's estimates cannot be cached.
    pub fn of(info: &WorkloadInfo<'_>) -> Option<Self> {
        if !is_cacheable(info) {
            return None;
        }
        let workload = info.workload;
        let metadata = &workload.pod.metadata;
        let namespace = workload.key.namespace();
        // Only ImageLocality reads images, and a profile that has it is not cacheable.
        let mut spec = workload.pod.spec.clone();
        for container in spec.containers_mut() {
            container.image.clear();
        }
        // The keys never leave this process, so their text may depend on Rust's names.
        let profile = info.profile;
        let spec_text = format!(
            "{:?}",
            (
                spec,
                workload.replicas,
                &profile.predicates,
                &profile.priorities
            )
        );
        let full_text = format!(
            "{spec_text}{:?}",
            (namespace, &metadata.namespace, &metadata.labels)
        );
        Some(Self {
            namespace: namespace.into(),
            pod_prefix: workload.pod_prefix().into(),
            spec_key: CacheKey::new(spec_text),
            full_key: CacheKey::new(full_text),
        })
    }

    /// Returns the workload's estimate on these nodes, from their cache if it can.
    pub fn cached_or(
        &self,
        workload: &Workload,
        inventory: &Inventory,
        nodes: &NodeSnapshot,
        compute: impl FnOnce() -> Arc<Estimate>,
    ) -> Arc<Estimate> {
        if !self.has_no_pods_in(workload, inventory, nodes) {
            return compute();
        }
        let key = self.cache_key(inventory, nodes);
        nodes.estimate_cache.get_or_insert_with(key, compute)
    }

    /// Whether the workload has no real or assumed pod in a cluster. Only then does it fare there
    /// as other workloads with its signature do.
    fn has_no_pods_in(
        &self,
        workload: &Workload,
        inventory: &Inventory,
        nodes: &NodeSnapshot,
    ) -> bool {
        if nodes.has_assumed_pods(&workload.key) {
            return false;
        }
        let mut pods = inventory.pods(&self.namespace, &self.pod_prefix);
        !pods.any(|pod| workload.owns(pod))
    }

    /// The key to use in a cluster. The pod's namespace and labels matter only if the namespace has
    /// a quota or a LimitRange there, or if other pods may select it by affinity.
    fn cache_key(&self, inventory: &Inventory, nodes: &NodeSnapshot) -> &CacheKey {
        if inventory.has_any(InventoryKind::Quotas, &self.namespace)
            || inventory.has_any(InventoryKind::LimitRanges, &self.namespace)
            || nodes.has_pod_affinity
        {
            &self.full_key
        } else {
            &self.spec_key
        }
    }
}

/// Whether an estimate depends only on the signature and the cluster's inventory, and not on the
/// rest of the application, on other clusters or on the cluster's own labels.
fn is_cacheable(info: &WorkloadInfo<'_>) -> bool {
    let pod = &info.workload.pod;
    let mut predicates = info.profile.predicates.values();
    let mut priorities = info.profile.priorities.values();
    !predicates.any(reads_cluster_labels)
        && priorities.all(|(priority, _)| is_cacheable_priority(priority))
        && !info
            .bundled_objects
            .objects()
            .any(affects_admission_or_affinity)
        && info.workload.overridden.is_empty()
        && pod.unmodelled_field().is_none()
        && !pod.has_pod_affinity()
        && pod.spec.topology_spread_constraints.is_empty()
        && pod.spec.volumes.is_empty()
}

fn is_cacheable_priority(priority: &Priority) -> bool {
    matches!(
        priority,
        Priority::Equal
            | Priority::LeastRequested
            | Priority::MostRequested
            | Priority::Balanced
            | Priority::NodeAffinity
            | Priority::TaintToleration
            | Priority::InterPodAffinity
    )
}

fn affects_admission_or_affinity(object: &InventoryObject) -> bool {
    let (kind, _, _) = object.identity();
    matches!(
        kind,
        InventoryKind::Quotas
            | InventoryKind::LimitRanges
            | InventoryKind::Namespaces
            | InventoryKind::RuntimeClasses
            | InventoryKind::PriorityClasses
    )
}
