//! Disks that cannot be shared, volumes that only some nodes reach, and how many a node can attach.

use std::collections::BTreeSet;

use skerry_model::inventory::{
    ClaimSpec, DEFAULT_CLASS, Disk, InventoryKind, InventoryObject, Node, PersistentVolume, Pod,
    Volume,
};

use super::{
    FitContext, UNLIMITED,
    nodes::{self, Slots},
};

/// A type of disk, under its in-tree name and its CSI driver's.
#[derive(Clone, Copy)]
pub(super) struct Attachable {
    provisioners: [&'static str; 2],
    default_limit: u64,
    id: fn(&Volume) -> Option<&str>,
}

impl Attachable {
    pub const EBS: Self = Self {
        provisioners: ["ebs.csi.aws.com", "kubernetes.io/aws-ebs"],
        default_limit: 39,
        id: |volume| Some(&volume.aws_elastic_block_store.as_ref()?.volume_id),
    };
    pub const GCE_PD: Self = Self {
        provisioners: ["pd.csi.storage.gke.io", "kubernetes.io/gce-pd"],
        default_limit: 16,
        id: |volume| Some(&volume.gce_persistent_disk.as_ref()?.pd_name),
    };
}

fn clash(a: &Volume, b: &Volume) -> bool {
    fn both(a: &Option<Box<Disk>>, b: &Option<Box<Disk>>, test: fn(&Disk, &Disk) -> bool) -> bool {
        a.as_ref().zip(b.as_ref()).is_some_and(|(a, b)| test(a, b))
    }
    both(
        &a.aws_elastic_block_store,
        &b.aws_elastic_block_store,
        |a, b| a.volume_id == b.volume_id,
    ) || both(&a.gce_persistent_disk, &b.gce_persistent_disk, |a, b| {
        a.pd_name == b.pd_name && !(a.read_only && b.read_only)
    }) || both(&a.rbd, &b.rbd, |a, b| {
        let pool = |disk: &Disk| {
            if disk.pool.is_empty() {
                "rbd".into()
            } else {
                disk.pool.clone()
            }
        };
        let same = (pool(a), &a.image) == (pool(b), &b.image)
            && a.monitors.iter().any(|m| b.monitors.contains(m));
        same && !(a.read_only && b.read_only)
    })
}

impl<'a> FitContext<'a> {
    pub(super) fn clashes_on_disk(&self, other: &Pod) -> bool {
        self.pod
            .spec
            .volumes
            .iter()
            .any(|ours| other.spec.volumes.iter().any(|theirs| clash(ours, theirs)))
    }

    /// A claim, and the volume that it is bound to.
    fn claim(
        &self,
        namespace: &str,
        name: &str,
    ) -> Option<(&'a ClaimSpec, Option<&'a PersistentVolume>)> {
        let InventoryObject::Claim(claim) = self.find(InventoryKind::Claims, namespace, name)?
        else {
            return None;
        };
        match self.find(InventoryKind::Volumes, "", &claim.spec.volume_name) {
            Some(InventoryObject::Volume(volume)) => Some((&claim.spec, Some(volume))),
            _ => Some((&claim.spec, None)),
        }
    }

    pub(super) fn reaches_its_volumes(&self, node: &Node) -> bool {
        let reaches = |volume: &PersistentVolume| {
            let in_zone = ["zone", "region"].into_iter().all(|key| {
                let labels = nodes::label(&volume.metadata.labels, key)
                    .zip(nodes::label(&node.metadata.labels, key));
                // A regional disk lists its zones.
                labels.is_none_or(|(wanted, found)| wanted.split("__").any(|zone| zone == found))
            });
            in_zone
                && volume
                    .spec
                    .node_affinity
                    .required
                    .as_ref()
                    .is_none_or(|selector| selector.matches(node))
        };
        let mut claims = self
            .pod
            .spec
            .volumes
            .iter()
            .filter_map(|volume| volume.persistent_volume_claim.as_ref());
        claims.all(|claim| {
            self.claim(self.namespace(), &claim.claim_name)
                .is_some_and(|(_, bound)| bound.is_none_or(reaches))
        })
    }

    pub(super) fn absent_claim(&self) -> Option<&str> {
        let claims = self
            .pod
            .spec
            .volumes
            .iter()
            .filter_map(|volume| volume.persistent_volume_claim.as_ref());
        claims
            .map(|claim| claim.claim_name.as_str())
            .find(|name| self.claim(self.namespace(), name).is_none())
    }

    fn provisions(&self, claim: &ClaimSpec, kind: Attachable) -> bool {
        let mut classes = [self.cluster.inventory(), self.workload_info.bundled_objects]
            .into_iter()
            .flat_map(|all| all.list(InventoryKind::StorageClasses, "", ""));
        classes.any(|fact| {
            let InventoryObject::StorageClass(class) = fact else {
                return false;
            };
            let is_default = class
                .metadata
                .annotations
                .get(DEFAULT_CLASS)
                .is_some_and(|value| value == "true");
            let named = claim
                .storage_class_name
                .as_ref()
                .map_or(is_default, |name| *name == class.metadata.name);
            named && kind.provisioners.contains(&class.provisioner.as_str())
        })
    }

    /// The disks that all copies of a pod share, and how many each has to itself.
    fn attachments(&self, pod: &Pod, kind: Attachable) -> (BTreeSet<String>, u64) {
        let claimed = |name: &str| match self.claim(&pod.metadata.namespace, name) {
            Some((_, Some(PersistentVolume { spec, .. }))) => {
                let by_driver =
                    (spec.csi.driver == kind.provisioners[0]).then_some(&*spec.csi.volume_handle);
                (kind.id)(&spec.source).or(by_driver).map(Into::into)
            }
            Some((claim, None))
                if claim.volume_name.is_empty() && !self.provisions(claim, kind) =>
            {
                None
            }
            // One that cannot be followed may be of this type.
            _ => Some(format!("{}/{name}", pod.metadata.namespace)),
        };
        let volumes = || pod.spec.volumes.iter();
        let shared = volumes().filter_map(|volume| {
            (kind.id)(volume)
                .map(Into::into)
                .or_else(|| claimed(&volume.persistent_volume_claim.as_ref()?.claim_name))
        });
        let own = volumes()
            .flat_map(|volume| &volume.ephemeral)
            .filter(|own| self.provisions(&own.volume_claim_template.spec, kind));
        (shared.collect(), own.count() as u64)
    }

    pub(super) fn by_attachments(&self, kind: Attachable) -> Option<Slots<'_>> {
        let (shared, each) = self.attachments(&self.pod, kind);
        if shared.is_empty() && each == 0 {
            return None;
        }
        Some(Box::new(move |host| {
            let (mut attached, mut private) = (shared.clone(), 0);
            for (resident, count) in host.pods() {
                let (shared, each) = self.attachments(resident, kind);
                attached.extend(shared);
                private += each * count;
            }
            let stated = match self.find(InventoryKind::CsiNodes, "", host.name()) {
                Some(InventoryObject::CsiNode(node)) => node
                    .spec
                    .drivers
                    .iter()
                    .find(|driver| driver.name == kind.provisioners[0]),
                _ => None,
            };
            let limit = stated
                .and_then(|driver| driver.allocatable.count)
                .map_or(kind.default_limit, u64::from);
            limit
                .checked_sub(attached.len() as u64 + private)
                .map_or(0, |spare| spare.checked_div(each).unwrap_or(UNLIMITED))
        }))
    }
}
