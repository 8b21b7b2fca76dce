//! The compact form in which the cluster-watcher holds inventory objects, which are the nodes, pods
//! and other objects of a cluster that scheduling reads.
//!
//! The cluster-watcher only passes the objects on, so it keeps them as JSON, and keeps each
//! distinct text once. The pods of one workload then share one text.

use internment::ArcIntern;
use jiff::Timestamp;

use super::{Amounts, InventoryKind, InventoryObject, room};

/// An inventory object as interned JSON, beside the few fields in which similar pods differ.
#[derive(Clone, Debug, PartialEq)]
pub struct PackedObject {
    pub content: ArcIntern<Content>,
    /// A pod's node, or a node's own name. It is empty for any other kind.
    pub node: ArcIntern<String>,
    /// A pod's creation time, in the whole seconds that Kubernetes keeps.
    created: Option<i64>,
}

impl PackedObject {
    /// When the object was created, if it is a pod.
    pub fn created(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.created?).ok()
    }
}

/// The part of a packed object that similar objects share.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Content {
    /// The kind of the object.
    pub kind: InventoryKind,
    /// A pod's template, or any other object in the form that [`InventoryObject::read`] takes.
    pub json: Box<[u8]>,
    /// What a node offers or a pod requests, for the cluster's totals of CPU, memory and pods.
    pub(super) amounts: Option<Amounts>,
}

impl InventoryObject {
    pub fn pack(&self) -> PackedObject {
        let (kind, _, name) = self.identity();
        let json = match self {
            Self::Pod(pod) => serde_json::to_vec(&pod.template),
            _ => serde_json::to_vec(&self.write()),
        };
        let node = match self {
            Self::Pod(pod) => &*pod.node,
            Self::Node(_) => name,
            _ => "",
        };
        let created = match self {
            Self::Pod(pod) => pod.created.map(Timestamp::as_second),
            _ => None,
        };
        let content = Content {
            kind,
            json: json.unwrap_or_default().into(),
            amounts: room::amounts(self),
        };
        PackedObject {
            content: content.into(),
            node: ArcIntern::from_ref(node),
            created,
        }
    }
}
