//! Works out which kinds of object must be read from a cluster before an application can be
//! estimated there. Most applications need only a few, so the other kinds need not be watched.
//!
//! The objects are cached in the cluster's *inventory*. Which kinds are needed depends on the
//! application's pods, and on the predicates and priorities of its scheduler profile.

use skerry_model::{
    inventory::{InventoryKind, InventoryKinds, InventoryObject, Pod, Volume},
    plan::{contents::Contents, workload::Workload},
    spec::profile::{Predicate, Priority, Profile},
};

use crate::fit::{claim_templates, names_custom_priority_class, untolerated_extended_resources};

/// The kinds that a cluster's inventory must have synced before the application is fitted to it.
pub fn required_inventory_kinds(contents: &Contents, profile: &Profile) -> InventoryKinds {
    let mut kinds = InventoryKinds::from(InventoryKind::ALWAYS);
    let mut uses_storage = false;
    for pod in contents.workloads.iter().flat_map(Workload::pods) {
        kinds |= kinds_for_pod(pod);
        uses_storage |= pod.spec.volumes.iter().any(is_claim_or_cloud_disk);
    }
    for object in &contents.bundled_objects {
        match object {
            InventoryObject::Quota(quota) if quota.is_scoped_by_priority_class() => {
                kinds |= InventoryKind::PriorityClasses;
            }
            InventoryObject::Claim(_) if uses_storage => {
                kinds |= InventoryKind::Claims | InventoryKind::StorageClasses;
            }
            _ => {}
        }
    }
    if contents.workloads.is_empty() {
        return kinds;
    }
    for predicate in profile.predicates.values() {
        kinds.extend(kinds_for_predicate(predicate, uses_storage));
    }
    for (priority, _) in profile.priorities.values() {
        kinds.extend(kinds_for_priority(priority));
    }
    kinds
}

/// Whether a volume has a source other than RBD, which is checked against other pods alone.
fn is_claim_or_cloud_disk(volume: &Volume) -> bool {
    let only_rbd = Volume {
        rbd: volume.rbd.clone(),
        ..Volume::default()
    };
    *volume != only_rbd
}

fn kinds_for_pod(pod: &Pod) -> InventoryKinds {
    let mut kinds = InventoryKinds::new();
    if let Some(affinity) = &pod.spec.affinity
        && affinity
            .pod_terms()
            .any(|term| term.namespace_selector.is_some())
    {
        kinds |= InventoryKind::Namespaces;
    }
    if !pod.spec.runtime_class_name.is_empty() {
        kinds |= InventoryKind::RuntimeClasses;
    }
    if names_custom_priority_class(pod) {
        kinds |= InventoryKind::PriorityClasses;
    }
    if !untolerated_extended_resources(pod).is_empty() {
        kinds |= InventoryKind::AdmissionPlugins;
    }
    if claim_templates(pod).next().is_some() {
        kinds |= InventoryKind::Claims | InventoryKind::StorageClasses;
    }
    kinds
}

fn kinds_for_predicate(predicate: &Predicate, uses_storage: bool) -> &'static [InventoryKind] {
    use InventoryKind::{Claims, CsiNodes, Services, StorageClasses, Volumes};
    match predicate {
        Predicate::VolumeZone if uses_storage => &[Claims, Volumes],
        Predicate::EbsVolumes | Predicate::GcePdVolumes if uses_storage => {
            &[Claims, Volumes, StorageClasses, CsiNodes]
        }
        Predicate::ServiceAffinity { .. } => &[Services],
        _ => &[],
    }
}

fn kinds_for_priority(priority: &Priority) -> &'static [InventoryKind] {
    use InventoryKind::{Images, ReplicaSets, ReplicationControllers, Services};
    match priority {
        Priority::SelectorSpread => &[Services, ReplicaSets, ReplicationControllers],
        Priority::ServiceSpreading | Priority::ServiceAntiAffinity { .. } => &[Services],
        Priority::PreferAvoidPods => &[ReplicaSets, ReplicationControllers],
        Priority::ImageLocality => &[Images],
        _ => &[],
    }
}
