//! Volumes, claims and their limits.

use super::{Meta, Named, NodeSelector, Requirements};

pub const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

trimmed! {
    /// A pod's volume, or the source of a persistent one.
    pub struct Volume {
        pub persistent_volume_claim: Option<ClaimName>,
        /// A claim for each pod. A StatefulSet's claim templates are put in this form too.
        pub ephemeral: Option<Box<Ephemeral>>,
        pub aws_elastic_block_store: Option<Box<Disk>>,
        pub gce_persistent_disk: Option<Box<Disk>>,
        pub rbd: Option<Box<Disk>>,
    }

    pub struct ClaimName {
        pub claim_name: String,
    }

    pub struct Ephemeral {
        pub volume_claim_template: ClaimTemplate,
    }

    pub struct ClaimTemplate {
        /// Only a StatefulSet's template has a name.
        pub metadata: Named,
        pub spec: ClaimSpec,
    }

    /// The fields that name a disk, for any of the sources above.
    pub struct Disk {
        #[serde(rename = "volumeID")]
        pub volume_id: String,
        pub pd_name: String,
        pub monitors: Vec<String>,
        pub pool: String,
        pub image: String,
        pub read_only: bool,
    }

    pub struct Claim {
        pub metadata: Meta,
        pub spec: ClaimSpec,
    }

    pub struct ClaimSpec {
        pub volume_name: String,
        pub storage_class_name: Option<String>,
        pub resources: Requirements,
    }

    pub struct PersistentVolume {
        pub metadata: Meta,
        pub spec: PersistentVolumeSpec,
    }

    pub struct PersistentVolumeSpec {
        #[serde(flatten)]
        pub source: Volume,
        pub csi: Csi,
        pub node_affinity: VolumeAffinity,
    }

    pub struct Csi {
        pub driver: String,
        pub volume_handle: String,
    }

    pub struct VolumeAffinity {
        pub required: Option<NodeSelector>,
    }

    pub struct StorageClass {
        pub metadata: Meta,
        pub provisioner: String,
    }

    pub struct CsiNode {
        pub metadata: Meta,
        pub spec: CsiNodeSpec,
    }

    pub struct CsiNodeSpec {
        pub drivers: Vec<CsiDriver>,
    }

    pub struct CsiDriver {
        pub name: String,
        pub allocatable: AttachLimit,
    }

    pub struct AttachLimit {
        pub count: Option<u32>,
    }
}
