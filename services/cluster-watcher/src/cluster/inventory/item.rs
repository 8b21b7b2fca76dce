//! Trims an object from a member cluster to the part of it that scheduling depends on.

use serde_json::{Value, json};
use skerry_member::{DecodeProblem, Decoded};
use skerry_model::{
    ClusterName,
    inventory::{InventoryKind, InventoryObject, PackedObject, Quota},
    text,
};

use crate::cluster::pod_problems::PodProblem;

/// One object of a cluster's inventory, as a watch reports it.
pub(super) struct InventoryItem {
    /// The key under which it is published.
    pub key: String,
    /// The trimmed object. `None` if it cannot be read.
    pub object: Option<PackedObject>,
    /// Why it is not running, if it is a pod that has a problem.
    pub pod_problem: Option<PodProblem>,
}

impl From<InventoryObject> for InventoryItem {
    fn from(object: InventoryObject) -> Self {
        Self {
            key: object.key(),
            object: Some(object.pack()),
            pod_problem: None,
        }
    }
}

impl InventoryItem {
    /// Trims an object from the watch for `kind`. One that cannot be read is logged.
    pub fn read(cluster: &ClusterName, kind: InventoryKind, decoded: Decoded) -> Self {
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
            Ok(object) => Some(object.pack()),
            Err(error) => {
                let error = text::sanitize(&error);
                tracing::warn!(%cluster, object = key, error, "cannot read an object");
                None
            }
        };
        Self {
            key,
            object,
            pod_problem,
        }
    }

    /// Whether this item, which must be a ResourceQuota, is scoped by priority class.
    pub fn is_priority_scoped_quota(&self) -> bool {
        let Some(object) = &self.object else {
            return false;
        };
        serde_json::from_slice::<Quota>(&object.content.json)
            .is_ok_and(|quota| quota.is_scoped_by_priority_class())
    }
}

/// The kind under which the objects of a watch are published. The watch for images reports nodes,
/// with their images.
pub(super) fn published_kind(watched: InventoryKind) -> InventoryKind {
    match watched {
        InventoryKind::Images => InventoryKind::Nodes,
        other => other,
    }
}
