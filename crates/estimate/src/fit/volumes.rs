//! Implements the predicates on volumes: disks that pods cannot share, volumes that only some nodes
//! can mount, and the limit on how many disks a node can attach.

use std::collections::BTreeSet;

use skerry_model::inventory::{
    ClaimSpec, Disk, InventoryKind, InventoryObject, Node, PersistentVolume, Pod, Volume,
};

use super::{
    FitContext, context::label_or_alias, predicates::NodeCapacityFn,
    storage_quota::is_default_class,
};
use crate::{estimate::UNLIMITED, node_info::NodeInfo};

/// A type of cloud disk, of which a node can attach only so many.
#[derive(Clone, Copy)]
pub(super) struct DiskType {
    csi_driver: &'static str,
    in_tree_provisioner: &'static str,
    /// How many a node can attach if its CSINode does not say.
    default_limit: u64,
    /// Returns the disk's id, if a volume is an in-tree disk of this type.
    in_tree_id: fn(&Volume) -> Option<&str>,
}

impl DiskType {
    pub const EBS: Self = Self {
        csi_driver: "ebs.csi.aws.com",
        in_tree_provisioner: "kubernetes.io/aws-ebs",
        default_limit: 39,
        in_tree_id: |volume| Some(&volume.aws_elastic_block_store.as_ref()?.volume_id),
    };
    pub const GCE_PD: Self = Self {
        csi_driver: "pd.csi.storage.gke.io",
        in_tree_provisioner: "kubernetes.io/gce-pd",
        default_limit: 16,
        in_tree_id: |volume| Some(&volume.gce_persistent_disk.as_ref()?.pd_name),
    };
}

/// The disks of one type that a pod has attached to its node.
struct Attachments {
    /// The ids of the disks that all replicas on a node share.
    shared: BTreeSet<String>,
    /// How many disks each replica has to itself.
    per_replica: u64,
}

/// A PersistentVolumeClaim, and the volume that it is bound to if that is known.
struct ResolvedClaim<'a> {
    spec: &'a ClaimSpec,
    volume: Option<&'a PersistentVolume>,
}

/// Whether two volumes are the same disk, mounted in a way that two pods cannot share.
fn volumes_conflict(a: &Volume, b: &Volume) -> bool {
    if let (Some(a), Some(b)) = (&a.aws_elastic_block_store, &b.aws_elastic_block_store)
        && a.volume_id == b.volume_id
    {
        return true;
    }
    if let (Some(a), Some(b)) = (&a.gce_persistent_disk, &b.gce_persistent_disk)
        && a.pd_name == b.pd_name
        && !(a.read_only && b.read_only)
    {
        return true;
    }
    if let (Some(a), Some(b)) = (&a.rbd, &b.rbd) {
        return is_same_rbd_image(a, b) && !(a.read_only && b.read_only);
    }
    false
}

fn is_same_rbd_image(a: &Disk, b: &Disk) -> bool {
    fn pool(disk: &Disk) -> &str {
        if disk.pool.is_empty() {
            "rbd"
        } else {
            &disk.pool
        }
    }
    pool(a) == pool(b)
        && a.image == b.image
        && a.monitors
            .iter()
            .any(|monitor| b.monitors.contains(monitor))
}

/// Whether a node is in a volume's zone and region, and meets its node affinity.
fn is_accessible_from(volume: &PersistentVolume, node: &Node) -> bool {
    for key in ["zone", "region"] {
        // The label of a regional disk lists all of its zones.
        if let Some(allowed) = label_or_alias(&volume.metadata.labels, key)
            && let Some(actual) = label_or_alias(&node.metadata.labels, key)
            && !allowed.split("__").any(|value| value == actual)
        {
            return false;
        }
    }
    let required = volume.spec.node_affinity.required.as_ref();
    required.is_none_or(|selector| selector.matches(node))
}

impl<'a> FitContext<'a> {
    /// Whether the workload's pod and another mount a disk that they cannot share.
    pub(super) fn has_disk_conflict_with(&self, other: &Pod) -> bool {
        self.pod.spec.volumes.iter().any(|ours| {
            let mut theirs = other.spec.volumes.iter();
            theirs.any(|theirs| volumes_conflict(ours, theirs))
        })
    }

    /// The names of the claims that the workload's pods mount.
    pub(super) fn mounted_claims(&self) -> impl Iterator<Item = &str> {
        let volumes = self.pod.spec.volumes.iter();
        volumes
            .filter_map(|volume| volume.persistent_volume_claim.as_ref())
            .map(|claim| claim.claim_name.as_str())
    }

    fn resolve_claim(&self, namespace: &str, name: &str) -> Option<ResolvedClaim<'a>> {
        let InventoryObject::Claim(claim) = self.find(InventoryKind::Claims, namespace, name)?
        else {
            return None;
        };
        let volume = match self.find(InventoryKind::Volumes, "", &claim.spec.volume_name) {
            Some(InventoryObject::Volume(volume)) => Some(&**volume),
            _ => None,
        };
        Some(ResolvedClaim {
            spec: &claim.spec,
            volume,
        })
    }

    /// Whether each claim that the pods mount exists, and is unbound or accessible from the node.
    pub(super) fn can_mount_claims(&self, node: &Node) -> bool {
        self.mounted_claims().all(|name| {
            let Some(claim) = self.resolve_claim(self.namespace(), name) else {
                return false;
            };
            claim
                .volume
                .is_none_or(|volume| is_accessible_from(volume, node))
        })
    }

    /// A claim that the pods mount, and that is neither in the cluster nor among the manifests.
    pub(super) fn missing_claim(&self) -> Option<&str> {
        self.mounted_claims()
            .find(|name| self.resolve_claim(self.namespace(), name).is_none())
    }

    /// Whether an unbound claim's StorageClass would provision a disk of this type.
    fn would_provision(&self, claim: &ClaimSpec, disk_type: DiskType) -> bool {
        self.storage_classes().any(|class| {
            let is_claims_class = match &claim.storage_class_name {
                Some(name) => *name == class.metadata.name,
                None => is_default_class(class),
            };
            is_claims_class
                && (class.provisioner == disk_type.csi_driver
                    || class.provisioner == disk_type.in_tree_provisioner)
        })
    }

    /// The id of the disk behind a claim. `None` if it is known not to be of this type.
    fn claimed_disk_id(&self, namespace: &str, name: &str, disk_type: DiskType) -> Option<String> {
        if let Some(claim) = self.resolve_claim(namespace, name) {
            if let Some(PersistentVolume { spec, .. }) = claim.volume {
                if let Some(id) = (disk_type.in_tree_id)(&spec.source) {
                    return Some(id.into());
                }
                let is_of_type = spec.csi.driver == disk_type.csi_driver;
                return is_of_type.then(|| spec.csi.volume_handle.clone());
            }
            if claim.spec.volume_name.is_empty() && !self.would_provision(claim.spec, disk_type) {
                return None;
            }
        }
        // A claim whose volume cannot be found may be of this type, so it counts under its name.
        Some(format!("{namespace}/{name}"))
    }

    fn attachments(&self, pod: &Pod, disk_type: DiskType) -> Attachments {
        let mut attachments = Attachments {
            shared: BTreeSet::new(),
            per_replica: 0,
        };
        let namespace = &pod.metadata.namespace;
        for volume in pod.spec.volumes.iter() {
            if let Some(id) = (disk_type.in_tree_id)(volume) {
                attachments.shared.insert(id.into());
            } else if let Some(claim) = &volume.persistent_volume_claim
                && let Some(id) = self.claimed_disk_id(namespace, &claim.claim_name, disk_type)
            {
                attachments.shared.insert(id);
            }
            if let Some(ephemeral) = &volume.ephemeral
                && self.would_provision(&ephemeral.volume_claim_template.spec, disk_type)
            {
                attachments.per_replica += 1;
            }
        }
        attachments
    }

    /// How many disks of a type a node can attach in all.
    fn attach_limit(&self, node: &NodeInfo, disk_type: DiskType) -> u64 {
        let object = self.find(InventoryKind::CsiNodes, "", node.name());
        let Some(InventoryObject::CsiNode(csi_node)) = object else {
            return disk_type.default_limit;
        };
        let mut drivers = csi_node.spec.drivers.iter();
        drivers
            .find(|driver| driver.name == disk_type.csi_driver)
            .and_then(|driver| driver.allocatable.count)
            .map_or(disk_type.default_limit, u64::from)
    }

    /// The predicate that keeps a node within its limit on disks of one type. `None` if the pods
    /// use no such disk.
    pub(super) fn prepare_attach_limit(&self, disk_type: DiskType) -> Option<NodeCapacityFn<'_>> {
        let ours = self.attachments(&self.pod, disk_type);
        if ours.shared.is_empty() && ours.per_replica == 0 {
            return None;
        }
        Some(Box::new(move |node| {
            let mut shared = ours.shared.clone();
            let mut unshared = 0;
            for (existing, count) in node.pods() {
                let theirs = self.attachments(existing, disk_type);
                shared.extend(theirs.shared);
                unshared += theirs.per_replica * count;
            }
            let attached = shared.len() as u64 + unshared;
            match self.attach_limit(node, disk_type).checked_sub(attached) {
                Some(free) => free.checked_div(ours.per_replica).unwrap_or(UNLIMITED),
                None => 0,
            }
        }))
    }
}
