//! What the cluster-watcher can be asked to gather.

use enumset::{EnumSet, EnumSetType};

use crate::object::ApiKind;

#[derive(Debug, EnumSetType, PartialOrd, Ord, Hash)]
pub enum InventoryKind {
    Discovery,
    Nodes,
    Pods,
    Quotas,
    LimitRanges,
    /// The images on each node, which are most of its size.
    Images,
    Services,
    ReplicaSets,
    ReplicationControllers,
    Claims,
    Volumes,
    StorageClasses,
    CsiNodes,
    Namespaces,
    RuntimeClasses,
    PriorityClasses,
    AdmissionPlugins,
}

pub type InventoryKinds = EnumSet<InventoryKind>;

impl InventoryKind {
    /// Every decision needs these. The rest are gathered only while some profile or workload needs them.
    pub const ALWAYS: [Self; 5] = [
        Self::Discovery,
        Self::Nodes,
        Self::Pods,
        Self::Quotas,
        Self::LimitRanges,
    ];

    pub const COUNT: usize = 17;

    /// Each topic, in order, with the group and kind of its objects.
    const TABLE: [(Self, &str, &str); Self::COUNT] = [
        (Self::Discovery, "", "APIResourceList"),
        (Self::Nodes, "", "Node"),
        (Self::Pods, "", "Pod"),
        (Self::Quotas, "", "ResourceQuota"),
        (Self::LimitRanges, "", "LimitRange"),
        (Self::Images, "", "Node"),
        (Self::Services, "", "Service"),
        (Self::ReplicaSets, "apps", "ReplicaSet"),
        (Self::ReplicationControllers, "", "ReplicationController"),
        (Self::Claims, "", "PersistentVolumeClaim"),
        (Self::Volumes, "", "PersistentVolume"),
        (Self::StorageClasses, "storage.k8s.io", "StorageClass"),
        (Self::CsiNodes, "storage.k8s.io", "CSINode"),
        (Self::Namespaces, "", "Namespace"),
        (Self::RuntimeClasses, "node.k8s.io", "RuntimeClass"),
        (Self::PriorityClasses, "scheduling.k8s.io", "PriorityClass"),
        (Self::AdmissionPlugins, "skerry.dev", "AdmissionPlugin"),
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::TABLE.into_iter().map(|(topic, ..)| topic)
    }

    pub fn kind(self) -> ApiKind {
        let (_, group, kind) = Self::TABLE[self as usize];
        ApiKind {
            group: group.into(),
            version: "v1".into(),
            kind: kind.into(),
        }
    }

    pub fn of_kind(group: &str, kind: &str) -> Option<Self> {
        Self::TABLE
            .into_iter()
            .find(|entry| (entry.1, entry.2) == (group, kind))
            .map(|(topic, ..)| topic)
    }

    pub(super) fn table_name(self) -> &'static str {
        if self == Self::Images {
            "Image"
        } else {
            Self::TABLE[self as usize].2
        }
    }

    /// Whether this is the key of one of its facts.
    pub fn has_key(self, key: &str) -> bool {
        key.split('/').next() == Some(self.table_name())
    }

    pub fn name(self) -> String {
        format!("{self:?}")
    }

    /// Topics that only a newer release knows are left out.
    pub fn named(names: &[String]) -> InventoryKinds {
        Self::all()
            .filter(|topic| names.contains(&topic.name()))
            .collect()
    }
}

/// How well a member's inventory is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InventorySync {
    /// Fully listed, and being watched.
    pub synced_kinds: InventoryKinds,
}
