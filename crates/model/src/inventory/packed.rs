//! Facts as the cluster-watcher holds them. It only passes them on, so it keeps JSON, and each distinct text once.

use internment::ArcIntern;
use jiff::Timestamp;

use super::{Amounts, InventoryKind, InventoryObject, room};

#[derive(Clone, Debug, PartialEq)]
pub struct PackedObject {
    pub content: ArcIntern<Content>,
    /// A pod's node, or a node's own name.
    pub node: ArcIntern<String>,
    /// Of a pod, in the whole seconds that Kubernetes keeps.
    created: Option<i64>,
}

impl PackedObject {
    pub fn created(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.created?).ok()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Content {
    pub topic: InventoryKind,
    /// A pod's form, or any other object as `Fact::read` takes it.
    pub json: Box<[u8]>,
    pub(super) amounts: Option<Amounts>,
}

impl InventoryObject {
    pub fn pack(&self) -> PackedObject {
        let (topic, _, name) = self.identity();
        let (json, node, created) = match self {
            Self::Pod(pod) => (
                serde_json::to_vec(&pod.template),
                &*pod.node,
                pod.created.map(Timestamp::as_second),
            ),
            _ => (
                serde_json::to_vec(&self.write()),
                if topic == InventoryKind::Nodes {
                    name
                } else {
                    ""
                },
                None,
            ),
        };
        let content = Content {
            topic,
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
