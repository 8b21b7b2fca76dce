//! Trims an object from a member cluster to the part of it that scheduling depends on.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use skerry_member::{DecodeProblem, Decoded};
use skerry_model::{
    ClusterName,
    inventory::{InventoryKind, InventoryObject, Pod},
    text,
};

use crate::cluster::pod_problems::PodProblem;

/// One object of a cluster's inventory, as a watch reports it.
pub(super) struct InventoryItem {
    /// Its kind, namespace and name, as one string.
    pub key: String,
    /// The trimmed object. `None` if it cannot be read.
    pub object: Option<InventoryObject>,
    /// Why it is not running, if it is a pod that has a problem.
    pub pod_problem: Option<PodProblem>,
}

impl From<InventoryObject> for InventoryItem {
    fn from(object: InventoryObject) -> Self {
        Self {
            key: object.key(),
            object: Some(object),
            pod_problem: None,
        }
    }
}

impl InventoryItem {
    /// Whether this item is a ResourceQuota that is scoped by priority class.
    pub fn is_priority_scoped_quota(&self) -> bool {
        matches!(&self.object, Some(InventoryObject::Quota(quota)) if quota.is_scoped_by_priority_class())
    }
}

/// Trims the objects of one watch.
pub(super) struct ItemReader {
    cluster: ClusterName,
    kind: InventoryKind,
    /// The template of the last pod. In a listing, the next pod mostly has the same.
    last_template: Mutex<Arc<Pod>>,
}

impl ItemReader {
    pub fn new(cluster: ClusterName, kind: InventoryKind) -> Self {
        Self {
            cluster,
            kind,
            last_template: Mutex::default(),
        }
    }

    /// An object that cannot be read is logged.
    pub fn read(&self, decoded: Decoded) -> InventoryItem {
        let kind = self.kind;
        let mut metadata = decoded.object.metadata;
        let mut data = decoded.object.data;
        let namespace = metadata.namespace.as_deref().unwrap_or_default();
        let name = metadata.name.as_deref().unwrap_or_default();
        let key = InventoryObject::key_of(published_kind(kind), namespace, name);
        metadata.managed_fields = None;
        data["metadata"] = json!(metadata);

        // A node's list of images is large, so only the watch for images keeps it.
        if kind == InventoryKind::Nodes
            && let Some(Value::Object(status)) = data.get_mut("status")
        {
            status.remove("images");
        }
        let pod_problem = match kind {
            InventoryKind::Pods => PodProblem::of(&data),
            _ => None,
        };

        let parsed = match decoded.problem {
            // Scheduling depends on no field that is nested too deeply to be decoded.
            None | Some(DecodeProblem::TooDeep) => {
                InventoryObject::of(kind, data).map_err(|invalid| invalid.to_string())
            }
            Some(problem) => Err(problem.to_string()),
        };
        let object = match parsed {
            Ok(object) => Some(self.share_template(object)),
            Err(error) => {
                let error = text::sanitize(&error);
                tracing::warn!(cluster = %self.cluster, object = key, error, "cannot read an object");
                None
            }
        };
        InventoryItem {
            key,
            object,
            pod_problem,
        }
    }

    /// Keeps a listing of many pods from holding a template for each.
    fn share_template(&self, mut object: InventoryObject) -> InventoryObject {
        if let InventoryObject::Pod(pod) = &mut object {
            let mut last = self.last_template.lock();
            if *last == pod.template {
                Arc::make_mut(pod).template = last.clone();
            } else {
                *last = pod.template.clone();
            }
        }
        object
    }
}

/// The kind under which the objects of a watch are kept. The watch for images reports nodes,
/// with their images.
pub(super) fn published_kind(watched: InventoryKind) -> InventoryKind {
    match watched {
        InventoryKind::Images => InventoryKind::Nodes,
        other => other,
    }
}
