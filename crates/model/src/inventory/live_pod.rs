//! A pod in a cluster. Those of one workload differ in little but name and node, so they share the rest.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::Pod;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(into = "Pod")]
pub struct LivePod {
    pub name: Arc<str>,
    /// Empty until it is scheduled.
    pub node: Arc<str>,
    pub created: Option<Timestamp>,
    /// The pod without the fields above.
    pub template: Arc<Pod>,
}

impl From<Pod> for LivePod {
    fn from(mut pod: Pod) -> Self {
        let [name, node] =
            [&mut pod.metadata.name, &mut pod.spec.node_name].map(|it| std::mem::take(it).into());
        Self {
            name,
            node,
            created: pod.metadata.creation_timestamp.take(),
            template: pod.into(),
        }
    }
}

impl From<LivePod> for Pod {
    fn from(
        LivePod {
            name,
            node,
            created,
            template: form,
        }: LivePod,
    ) -> Self {
        let mut pod = Arc::unwrap_or_clone(form);
        (pod.metadata.name, pod.spec.node_name) = (name.to_string(), node.to_string());
        pod.metadata.creation_timestamp = created;
        pod
    }
}

impl LivePod {
    /// It has a node, and is not on its way out.
    pub fn is_running(&self) -> bool {
        !self.node.is_empty() && !self.template.is_terminating()
    }

    pub fn unschedulable_since(&self) -> Option<Timestamp> {
        let waiting = self.node.is_empty() && !self.template.is_terminating();
        self.template
            .status
            .conditions
            .iter()
            .find(|c| waiting && c.reason == "Unschedulable")?
            .last_transition_time
    }
}
