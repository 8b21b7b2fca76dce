//! Facts as the cluster-watcher holds them. It only passes them on, so it keeps JSON, and each distinct text once.

use internment::ArcIntern;
use jiff::Timestamp;

use super::{Amounts, Fact, Topic, room};

#[derive(Clone, Debug, PartialEq)]
pub struct PackedFact {
    pub content: ArcIntern<Content>,
    /// A pod's node, or a node's own name.
    pub node: ArcIntern<String>,
    /// Of a pod, in the whole seconds that Kubernetes keeps.
    created: Option<i64>,
}

impl PackedFact {
    pub fn created(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.created?).ok()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Content {
    pub topic: Topic,
    /// A pod's form, or any other object as `Fact::read` takes it.
    pub json: Box<[u8]>,
    pub(super) amounts: Option<Amounts>,
}

impl Fact {
    pub fn pack(&self) -> PackedFact {
        let (topic, _, name) = self.identity();
        let (json, node, created) = match self {
            Self::Pod(pod) => (serde_json::to_vec(&pod.form), &*pod.node, pod.created.map(Timestamp::as_second)),
            _ => (serde_json::to_vec(&self.write()), if topic == Topic::Nodes { name } else { "" }, None),
        };
        let content = Content { topic, json: json.unwrap_or_default().into(), amounts: room::amounts(self) };
        PackedFact { content: content.into(), node: ArcIntern::from_ref(node), created }
    }
}
