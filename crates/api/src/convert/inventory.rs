//! Converts the messages in which the cluster-watcher sends the planner a cluster's *inventory*: the
//! nodes, pods and other objects that scheduling depends on. A stream has a listing, and then the
//! changes. A stream of *summaries* has the same form, but only the few objects that planners follow.
//!
//! Pods are most of the inventory, and those of one workload differ only in name, node and creation
//! time. So they travel in groups that share one template.
//!
//! Each message is about one cluster, and has a frame: the envelope that names the cluster and the
//! removed objects. On the wire, `topics` are the kinds whose listing is complete, `revision`
//! counts the inventory's changes, and a group's `form` is its pod template.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use skerry_model::{
    Invalid,
    feed::ClusterDelta,
    inventory::{InventoryKind, InventoryObject, InventorySync, LivePod, Pod},
};

use super::{
    cluster_delta::{join_delta, split_delta},
    time, to_timestamp,
};
use crate::internal;

/// The changes to one cluster's inventory, and which kinds are fully listed there.
pub type InventoryDelta = ClusterDelta<String, InventoryObject, InventorySync>;

impl From<InventoryDelta> for internal::WatchInventoryResponse {
    fn from(mut delta: InventoryDelta) -> Self {
        let pod_groups = take_pod_groups(&mut delta);
        let (frame, objects) = split_delta(&delta, |object| {
            serde_json::to_vec(&object.write()).unwrap_or_default()
        });
        let synced_kinds = delta.header.synced_kinds.into_iter();
        let seen_time = Timestamp::now().checked_sub(delta.age).ok();
        Self {
            frame: Some(frame),
            seen_time: seen_time.and_then(to_timestamp),
            topics: synced_kinds.map(InventoryKind::name).collect(),
            revision: delta.header.revision,
            objects,
            pod_groups,
        }
    }
}

/// Removes the new and changed pods from a delta, and groups neighbours that share a template. The
/// changes are in the order of their names, so the pods of one workload are neighbours.
fn take_pod_groups(delta: &mut InventoryDelta) -> Vec<internal::PodGroup> {
    let mut pods = Vec::new();
    delta.changes.retain(|(_, object)| {
        let pod = object.as_deref().and_then(InventoryObject::as_pod);
        pods.extend(pod.cloned());
        pod.is_none()
    });

    let mut groups = Vec::new();
    for alike in pods.chunk_by(|left, right| left.template == right.template) {
        groups.push(internal::PodGroup {
            form: serde_json::to_vec(&alike[0].template).unwrap_or_default(),
            pods: alike.iter().map(|pod| pod_to_wire(pod)).collect(),
        });
    }
    groups
}

fn pod_to_wire(pod: &LivePod) -> internal::GroupedPod {
    internal::GroupedPod {
        name: pod.name.to_string(),
        node: pod.node.to_string(),
        create_time: pod.created.and_then(to_timestamp),
    }
}

impl TryFrom<internal::WatchInventorySummariesResponse> for InventoryDelta {
    type Error = Invalid;

    fn try_from(wire: internal::WatchInventorySummariesResponse) -> Result<Self, Invalid> {
        wire.delta.unwrap_or_default().try_into()
    }
}

impl TryFrom<internal::WatchInventoryResponse> for InventoryDelta {
    type Error = Invalid;

    fn try_from(wire: internal::WatchInventoryResponse) -> Result<Self, Invalid> {
        let sync = InventorySync {
            synced_kinds: InventoryKind::named(&wire.topics),
            revision: wire.revision,
        };
        // Only the frame is converted here. The objects are added below, where some can be skipped.
        let no_objects = BTreeMap::<String, InventoryObject>::new();
        let mut delta = join_delta(wire.frame, wire.seen_time, sync, no_objects, Ok)?;

        // An error here would end the stream for all the clusters that the sender watches, and
        // would do so again after each reconnection. So an object that this release cannot read is
        // left out, like one that the cluster-watcher could not read.
        for (key, json) in wire.objects {
            let Ok(value) = serde_json::from_slice(&json) else {
                continue;
            };
            if let Ok(Some(object)) = InventoryObject::read(value) {
                delta.changes.push((key, Some(object.into())));
            }
        }
        for group in wire.pod_groups {
            let Ok(template) = serde_json::from_slice::<Arc<Pod>>(&group.form) else {
                continue;
            };
            delta.changes.reserve(group.pods.len());
            for pod in group.pods {
                let object = pod_from_wire(pod, &template);
                delta.changes.push((object.key(), Some(object.into())));
            }
        }
        Ok(delta)
    }
}

fn pod_from_wire(wire: internal::GroupedPod, template: &Arc<Pod>) -> InventoryObject {
    let pod = LivePod {
        name: wire.name.into(),
        node: wire.node.into(),
        created: wire.create_time.map(|created| time(Some(created))),
        template: template.clone(),
    };
    InventoryObject::Pod(pod.into())
}
