//! A pod that exists in a member cluster.
//!
//! The pods of one workload differ in little but their name and node, so they share the rest to
//! save memory.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::Pod;

/// A pod, split into what is its own and a template that it can share. In JSON it is a whole
/// [`Pod`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(into = "Pod")]
pub struct LivePod {
    pub name: Arc<str>,
    /// The name of its node. It is empty until the pod is scheduled.
    pub node: Arc<str>,
    pub created: Option<Timestamp>,
    /// The pod without the fields above.
    pub template: Arc<Pod>,
}

impl From<Pod> for LivePod {
    fn from(mut pod: Pod) -> Self {
        let name = std::mem::take(&mut pod.metadata.name);
        let node = std::mem::take(&mut pod.spec.node_name);
        Self {
            name: name.into(),
            node: node.into(),
            created: pod.metadata.creation_timestamp.take(),
            template: pod.into(),
        }
    }
}

impl From<LivePod> for Pod {
    fn from(live: LivePod) -> Self {
        let mut pod = Arc::unwrap_or_clone(live.template);
        pod.metadata.name = live.name.to_string();
        pod.spec.node_name = live.node.to_string();
        pod.metadata.creation_timestamp = live.created;
        pod
    }
}

impl LivePod {
    /// Whether the pod has a node and is not being deleted.
    pub fn is_running(&self) -> bool {
        !self.node.is_empty() && !self.template.is_terminating()
    }

    /// When the member's scheduler found no node for the pod, if it is still waiting for one.
    pub fn unschedulable_since(&self) -> Option<Timestamp> {
        if !self.node.is_empty() || self.template.is_terminating() {
            return None;
        }
        let conditions = &self.template.status.conditions;
        let unschedulable = conditions
            .iter()
            .find(|condition| condition.reason == "Unschedulable")?;
        unschedulable.last_transition_time
    }
}
