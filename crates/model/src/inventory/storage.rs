//! Volumes, claims, storage classes, and the limits on how many volumes a node can attach.

use super::{Meta, Named, NodeSelector, Requirements};

/// The annotation that makes a StorageClass the default.
pub const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

trimmed! {
    /// A pod's volume, or the source of a PersistentVolume. At most one field is set.
    pub struct Volume {
        pub persistent_volume_claim: Option<ClaimName>,
        /// A claim for each pod. A StatefulSet's claim templates are put in this form too.
        pub ephemeral: Option<Box<Ephemeral>>,
        pub aws_elastic_block_store: Option<Box<Disk>>,
        pub gce_persistent_disk: Option<Box<Disk>>,
        pub rbd: Option<Box<Disk>>,
    }

    /// A volume's reference to a PersistentVolumeClaim in the pod's namespace.
    pub struct ClaimName {
        pub claim_name: String,
    }

    /// A generic ephemeral volume, for which each pod gets a claim of its own.
    pub struct Ephemeral {
        pub volume_claim_template: ClaimTemplate,
    }

    /// The template from which the claim of each pod is made.
    pub struct ClaimTemplate {
        /// Only a StatefulSet's template has a name.
        pub metadata: Named,
        pub spec: ClaimSpec,
    }

    /// The fields that identify an AWS EBS, GCE or Ceph RBD disk. Each source uses some of them.
    pub struct Disk {
        #[serde(rename = "volumeID")]
        pub volume_id: String,
        pub pd_name: String,
        pub monitors: Vec<String>,
        pub pool: String,
        pub image: String,
        pub read_only: bool,
    }

    /// A PersistentVolumeClaim.
    pub struct Claim {
        pub metadata: Meta,
        pub spec: ClaimSpec,
    }

    /// What a claim asks for, and the volume that it is bound to.
    pub struct ClaimSpec {
        pub volume_name: String,
        pub storage_class_name: Option<String>,
        pub resources: Requirements,
    }

    /// A PersistentVolume.
    pub struct PersistentVolume {
        pub metadata: Meta,
        pub spec: PersistentVolumeSpec,
    }

    /// The disk behind a PersistentVolume, and the nodes that can use it.
    pub struct PersistentVolumeSpec {
        #[serde(flatten)]
        pub source: Volume,
        pub csi: Csi,
        pub node_affinity: VolumeAffinity,
    }

    /// The source of a PersistentVolume that a CSI driver provides.
    pub struct Csi {
        pub driver: String,
        pub volume_handle: String,
    }

    /// The nodes from which a PersistentVolume can be used.
    pub struct VolumeAffinity {
        pub required: Option<NodeSelector>,
    }

    /// A StorageClass.
    pub struct StorageClass {
        pub metadata: Meta,
        pub provisioner: String,
    }

    /// A CSINode, which has the name of its node.
    pub struct CsiNode {
        pub metadata: Meta,
        pub spec: CsiNodeSpec,
    }

    /// The CSI drivers that are installed on a node.
    pub struct CsiNodeSpec {
        pub drivers: Vec<CsiDriver>,
    }

    /// One CSI driver on a node.
    pub struct CsiDriver {
        pub name: String,
        pub allocatable: AttachLimit,
    }

    /// How many volumes of one driver a node can attach. With no count, there is no limit.
    pub struct AttachLimit {
        pub count: Option<u32>,
    }
}
