//! The kinds of inventory that a planner can ask the cluster-watcher to gather from a member
//! cluster. Inventory is the nodes, pods and other objects that scheduling reads.

use enumset::{EnumSet, EnumSetType};

use crate::names::object::ApiKind;

/// One kind of inventory. Most are the objects of one Kubernetes kind.
#[derive(Debug, EnumSetType, PartialOrd, Ord, Hash)]
pub enum InventoryKind {
    /// The API versions and kinds that the member serves.
    Discovery,
    Nodes,
    Pods,
    Quotas,
    LimitRanges,
    /// The images on each node. They are most of a node's size, so they are gathered apart.
    Images,
    Services,
    ReplicaSets,
    ReplicationControllers,
    /// PersistentVolumeClaims.
    Claims,
    /// PersistentVolumes.
    Volumes,
    StorageClasses,
    CsiNodes,
    Namespaces,
    RuntimeClasses,
    PriorityClasses,
    /// Whether the member has certain admission plugins enabled. Kubernetes has no such objects, so
    /// the cluster-watcher makes them.
    AdmissionPlugins,
}

/// A set of inventory kinds, as a bit mask.
pub type InventoryKinds = EnumSet<InventoryKind>;

/// Which kinds of a member's inventory are synced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InventorySync {
    /// The kinds that are fully listed and being watched.
    pub synced_kinds: InventoryKinds,
    /// A number that changes whenever any object of the inventory does.
    pub revision: u64,
}

impl InventoryKind {
    /// The kinds that every decision needs. The others are gathered only while some scheduler
    /// profile or workload needs them.
    pub const ALWAYS: [Self; 5] = [
        Self::Discovery,
        Self::Nodes,
        Self::Pods,
        Self::Quotas,
        Self::LimitRanges,
    ];

    /// How many kinds there are.
    pub const COUNT: usize = 17;

    /// Every kind, in the order of the variants.
    pub fn all() -> impl Iterator<Item = Self> {
        InventoryKinds::all().into_iter()
    }

    /// The Kubernetes API group and kind of the objects.
    fn group_and_kind(self) -> (&'static str, &'static str) {
        match self {
            Self::Discovery => ("", "APIResourceList"),
            Self::Nodes | Self::Images => ("", "Node"),
            Self::Pods => ("", "Pod"),
            Self::Quotas => ("", "ResourceQuota"),
            Self::LimitRanges => ("", "LimitRange"),
            Self::Services => ("", "Service"),
            Self::ReplicaSets => ("apps", "ReplicaSet"),
            Self::ReplicationControllers => ("", "ReplicationController"),
            Self::Claims => ("", "PersistentVolumeClaim"),
            Self::Volumes => ("", "PersistentVolume"),
            Self::StorageClasses => ("storage.k8s.io", "StorageClass"),
            Self::CsiNodes => ("storage.k8s.io", "CSINode"),
            Self::Namespaces => ("", "Namespace"),
            Self::RuntimeClasses => ("node.k8s.io", "RuntimeClass"),
            Self::PriorityClasses => ("scheduling.k8s.io", "PriorityClass"),
            Self::AdmissionPlugins => ("skerry.dev", "AdmissionPlugin"),
        }
    }

    /// The Kubernetes group, version and kind of the objects.
    pub fn api_kind(self) -> ApiKind {
        let (group, kind) = self.group_and_kind();
        ApiKind {
            group: group.into(),
            version: "v1".into(),
            kind: kind.into(),
        }
    }

    /// The inventory kind of a Kubernetes group and kind. For a Node it is `Nodes`, not `Images`.
    pub fn of_kind(group: &str, kind: &str) -> Option<Self> {
        Self::all().find(|candidate| candidate.group_and_kind() == (group, kind))
    }

    /// The first part of the key of each object of this kind.
    pub(super) fn key_prefix(self) -> &'static str {
        if self == Self::Images {
            return "Image";
        }
        let (_, kind) = self.group_and_kind();
        kind
    }

    /// Whether this is the key of an object of this kind.
    pub fn has_key(self, key: &str) -> bool {
        key.split('/').next() == Some(self.key_prefix())
    }

    /// The kind as the internal API, fleet files and messages spell it.
    pub fn name(self) -> String {
        let name = match self {
            Self::Discovery => "Discovery",
            Self::Nodes => "Nodes",
            Self::Pods => "Pods",
            Self::Quotas => "Quotas",
            Self::LimitRanges => "LimitRanges",
            Self::Images => "Images",
            Self::Services => "Services",
            Self::ReplicaSets => "ReplicaSets",
            Self::ReplicationControllers => "ReplicationControllers",
            Self::Claims => "Claims",
            Self::Volumes => "Volumes",
            Self::StorageClasses => "StorageClasses",
            Self::CsiNodes => "CsiNodes",
            Self::Namespaces => "Namespaces",
            Self::RuntimeClasses => "RuntimeClasses",
            Self::PriorityClasses => "PriorityClasses",
            Self::AdmissionPlugins => "AdmissionPlugins",
        };
        name.to_owned()
    }

    /// The kinds that have these names. A name that only a newer release knows is left out.
    pub fn named(names: &[String]) -> InventoryKinds {
        Self::all()
            .filter(|kind| names.contains(&kind.name()))
            .collect()
    }
}
