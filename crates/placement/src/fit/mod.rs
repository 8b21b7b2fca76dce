//! Counts how many replicas of a workload fit in a cluster, node by node.
//!
//! Each predicate gives every node a number of slots, and the node gets the least of them. Free resources are never
//! added up over a cluster: ten nodes with 8 CPUs free hold no pod that wants 12.

mod admission;
mod affinity;
mod floor;
mod host;
mod label_keys;
mod limit_range;
mod nodes;
mod oversized;
mod quota;
mod requests;
pub(crate) mod service;
mod storage_quota;
mod topology;
mod trial;
pub(crate) mod unmodelled;
mod volumes;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use floor::NodeSnapshot;
pub(crate) use host::NodeInfo;
pub(crate) use requests::Load;
use requests::scored;
use skerry_model::{
    inventory::{InventoryKind, InventoryKinds, InventoryObject, Volume},
    profile::{Predicate, Priority, Profile},
    workload::{Contents, Workload},
};
pub(crate) use trial::{FitContext, WorkloadInfo};

/// More than any workload may ask for, and small enough to be added up.
pub(crate) const UNLIMITED: u64 = u32::MAX as u64;

fn gate(open: bool) -> u64 {
    if open { UNLIMITED } else { 0 }
}

/// The order in which workloads take room, since small pods fill the gaps that large ones leave.
pub(crate) fn largest_first(workloads: &[Workload]) -> impl Iterator<Item = &Workload> {
    let mut ordered = Vec::from_iter(workloads);
    ordered
        .sort_by_cached_key(|workload| (std::cmp::Reverse(scored(&workload.pod)), &workload.key));
    ordered.into_iter()
}

/// One workload's room in one cluster.
#[derive(Clone, Default)]
pub(crate) struct Fit {
    /// How many replicas fit in all, counting those that run there now.
    pub room: u64,
    /// How many would if nodes could be added.
    pub elastic_room: u64,
    /// By node, in the floor's order.
    pub slots: Vec<u64>,
    pub rejected: BTreeMap<String, u32>,
    /// Some node is ruled out by nothing but what is on it.
    pub suits: bool,
    /// What holds `room` below the sum of `slots`.
    pub limit: String,
    /// What the pod needs that no node which suits it could give, however empty.
    pub unmet_need: Option<Arc<str>>,
}

/// What must be known of a cluster before an application can be fitted to it.
pub fn required_inventory_kinds(contents: &Contents, profile: &Profile) -> InventoryKinds {
    use InventoryKind::*;
    let pods = || {
        contents
            .workloads
            .iter()
            .flat_map(Workload::pods)
            .map(|pod| &pod.spec)
    };
    let stores = pods().any(|pod| {
        pod.volumes.iter().any(|volume| {
            *volume
                != Volume {
                    rbd: volume.rbd.clone(),
                    ..Volume::default()
                }
        })
    });
    let mut terms = pods()
        .flat_map(|pod| &pod.affinity)
        .flat_map(|affinity| affinity.pod_terms());
    let mut topics = InventoryKinds::from(InventoryKind::ALWAYS);
    topics.extend(
        terms
            .any(|term| term.namespace_selector.is_some())
            .then_some(Namespaces),
    );
    topics.extend(
        pods()
            .any(|pod| !pod.runtime_class_name.is_empty())
            .then_some(RuntimeClasses),
    );
    for pod in contents.workloads.iter().flat_map(Workload::pods) {
        if admission::names_custom_priority_class(pod) {
            topics |= PriorityClasses;
        }
        if !admission::untolerated_extended_resources(pod).is_empty() {
            topics |= AdmissionPlugins;
        }
        if storage_quota::claim_templates(pod).next().is_some() {
            topics |= Claims | StorageClasses;
        }
    }
    for fact in &contents.bundled_objects {
        match fact {
            InventoryObject::Quota(quota) if quota.is_scoped_by_priority_class() => {
                topics |= PriorityClasses
            }
            InventoryObject::Claim(_) if stores => topics |= Claims | StorageClasses,
            _ => {}
        }
    }
    for predicate in profile
        .predicates
        .values()
        .filter(|_| !contents.workloads.is_empty())
    {
        topics.extend::<&[InventoryKind]>(match predicate {
            Predicate::VolumeZone if stores => &[Claims, Volumes],
            Predicate::EbsVolumes | Predicate::GcePdVolumes if stores => {
                &[Claims, Volumes, StorageClasses, CsiNodes]
            }
            Predicate::ServiceAffinity { .. } => &[Services],
            _ => &[],
        });
    }
    for (priority, _) in profile
        .priorities
        .values()
        .filter(|_| !contents.workloads.is_empty())
    {
        topics.extend::<&[InventoryKind]>(match priority {
            Priority::SelectorSpread => &[Services, ReplicaSets, ReplicationControllers],
            Priority::ServiceSpreading | Priority::ServiceAntiAffinity { .. } => &[Services],
            Priority::PreferAvoidPods => &[ReplicaSets, ReplicationControllers],
            Priority::ImageLocality => &[Images],
            _ => &[],
        });
    }
    topics
}
