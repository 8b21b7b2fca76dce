//! One inventory object of any kind: how it is read from a member cluster's JSON, trimmed, and
//! identified.
//!
//! Inventory is the nodes, pods and other objects that scheduling reads.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    AVOID_PODS, AdmissionPlugin, Claim, CsiNode, DEFAULT_CLASS, InventoryKind, LimitRange, LivePod,
    MetadataOnly, Node, PersistentVolume, Pod, PodSelectingObject, PriorityClass, Quota,
    ReplicaSet, RuntimeClass, ServedApiVersion, StorageClass, resize,
};
use crate::{
    Invalid,
    input::{documents, invalid::typed},
};

/// An object in a member, trimmed to the fields that scheduling reads. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum InventoryObject {
    /// The kinds that the member serves in one API version, from API discovery.
    Served(Arc<ServedApiVersion>),
    Node(Arc<Node>),
    Pod(Arc<LivePod>),
    Quota(Arc<Quota>),
    LimitRange(Arc<LimitRange>),
    Service(Arc<PodSelectingObject>),
    ReplicaSet(Arc<ReplicaSet>),
    ReplicationController(Arc<PodSelectingObject>),
    Claim(Arc<Claim>),
    Volume(Arc<PersistentVolume>),
    StorageClass(Arc<StorageClass>),
    CsiNode(Arc<CsiNode>),
    Namespace(Arc<MetadataOnly>),
    RuntimeClass(Arc<RuntimeClass>),
    PriorityClass(Arc<PriorityClass>),
    AdmissionPlugin(Arc<AdmissionPlugin>),
}

impl InventoryObject {
    /// Reads an object that has its `apiVersion` and `kind`. Returns `None` if scheduling does not
    /// depend on that kind.
    pub fn read(object: Value) -> Result<Option<Self>, Invalid> {
        let Some(kind) = object["kind"].as_str() else {
            return Err(Invalid::at("kind", "required"));
        };
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        match InventoryKind::of_kind(group, kind) {
            Some(kind) => Self::of(kind, object).map(Some),
            None => Ok(None),
        }
    }

    /// Reads and trims an object whose kind the caller knows.
    pub fn of(kind: InventoryKind, mut object: Value) -> Result<Self, Invalid> {
        documents::strip_nulls(&mut object);
        trim_metadata(kind, &mut object);
        Ok(match kind {
            InventoryKind::Discovery => Self::Served(typed(&object)?),
            InventoryKind::Nodes | InventoryKind::Images => {
                Self::Node(typed::<Node>(&object)?.trimmed().into())
            }
            InventoryKind::Pods => {
                resize::apply_statuses(&mut object);
                Self::Pod(Arc::new(typed::<Pod>(&object)?.trimmed().into()))
            }
            InventoryKind::Quotas => Self::Quota(typed(&object)?),
            InventoryKind::LimitRanges => {
                Self::LimitRange(typed::<LimitRange>(&object)?.with_defaults().into())
            }
            InventoryKind::Services => Self::Service(typed(&object)?),
            InventoryKind::ReplicaSets => Self::ReplicaSet(typed(&object)?),
            InventoryKind::ReplicationControllers => Self::ReplicationController(typed(&object)?),
            InventoryKind::Claims => Self::Claim(typed(&object)?),
            InventoryKind::Volumes => Self::Volume(typed(&object)?),
            InventoryKind::StorageClasses => Self::StorageClass(typed(&object)?),
            InventoryKind::CsiNodes => Self::CsiNode(typed(&object)?),
            InventoryKind::Namespaces => Self::Namespace(typed(&object)?),
            InventoryKind::RuntimeClasses => Self::RuntimeClass(typed(&object)?),
            InventoryKind::PriorityClasses => Self::PriorityClass(typed(&object)?),
            InventoryKind::AdmissionPlugins => Self::AdmissionPlugin(typed(&object)?),
        })
    }

    /// The object's kind, namespace and name.
    pub fn identity(&self) -> (InventoryKind, &str, &str) {
        let (kind, metadata) = match self {
            Self::Served(served) => return (InventoryKind::Discovery, "", &served.group_version),
            Self::Pod(pod) => {
                return (
                    InventoryKind::Pods,
                    &pod.template.metadata.namespace,
                    &pod.name,
                );
            }
            Self::Node(node) => (InventoryKind::Nodes, &node.metadata),
            Self::Quota(quota) => (InventoryKind::Quotas, &quota.metadata),
            Self::LimitRange(range) => (InventoryKind::LimitRanges, &range.metadata),
            Self::Service(service) => (InventoryKind::Services, &service.metadata),
            Self::ReplicaSet(set) => (InventoryKind::ReplicaSets, &set.metadata),
            Self::ReplicationController(controller) => {
                (InventoryKind::ReplicationControllers, &controller.metadata)
            }
            Self::Claim(claim) => (InventoryKind::Claims, &claim.metadata),
            Self::Volume(volume) => (InventoryKind::Volumes, &volume.metadata),
            Self::StorageClass(class) => (InventoryKind::StorageClasses, &class.metadata),
            Self::CsiNode(node) => (InventoryKind::CsiNodes, &node.metadata),
            Self::Namespace(namespace) => (InventoryKind::Namespaces, &namespace.metadata),
            Self::RuntimeClass(class) => (InventoryKind::RuntimeClasses, &class.metadata),
            Self::PriorityClass(class) => (InventoryKind::PriorityClasses, &class.metadata),
            Self::AdmissionPlugin(plugin) => (InventoryKind::AdmissionPlugins, &plugin.metadata),
        };
        (kind, &metadata.namespace, &metadata.name)
    }

    #[inline]
    pub fn as_pod(&self) -> Option<&Arc<LivePod>> {
        match self {
            Self::Pod(pod) => Some(pod),
            _ => None,
        }
    }

    /// The object's identity as one string, such as `Pod/shop/web-1`.
    pub fn key(&self) -> String {
        let (kind, namespace, name) = self.identity();
        Self::key_of(kind, namespace, name)
    }

    /// The key of the object that has this identity.
    pub fn key_of(kind: InventoryKind, namespace: &str, name: &str) -> String {
        [kind.key_prefix(), namespace, name].join("/")
    }

    /// The kind, namespace and name that a key stands for.
    pub fn identify(key: &str) -> Option<(InventoryKind, &str, &str)> {
        let (_, rest) = key.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        let kind = InventoryKind::all().find(|kind| kind.has_key(key))?;
        Some((kind, namespace, name))
    }

    /// The object as JSON with its `apiVersion` and `kind`, which [`Self::read`] takes.
    pub fn write(&self) -> Value {
        let (kind, _, _) = self.identity();
        let api_kind = kind.api_kind();
        let mut object = json!(self);
        object["apiVersion"] = api_kind.api_version().into();
        object["kind"] = api_kind.kind.into();
        object
    }
}

/// Removes the metadata that scheduling does not read for this kind.
fn trim_metadata(kind: InventoryKind, object: &mut Value) {
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else {
        return;
    };
    metadata.retain(|field, _| match field.as_str() {
        "uid" => matches!(
            kind,
            InventoryKind::ReplicaSets | InventoryKind::ReplicationControllers
        ),
        "creationTimestamp" | "deletionTimestamp" | "ownerReferences" => {
            kind == InventoryKind::Pods
        }
        _ => true,
    });
    // Annotations can hold anything, even a copy of a Secret, so only the two that matter are kept.
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|name, _| name == AVOID_PODS || name == DEFAULT_CLASS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_keeps_nothing_that_could_be_secret() {
        let container = json!({
            "image": "db:1", "args": ["--password=x"], "env": [{"name": "PASSWORD", "value": "x"}],
            "ports": [{"containerPort": 80}], "resources": {"requests": {"cpu": 0.5}},
        });
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": "db", "annotations": {"copy": "x"}},
            "spec": {
                "containers": [container],
                "volumes": [{"name": "v", "secret": {"secretName": "db"}}],
            },
        });
        let spec =
            json!({"containers": [{"image": "db:1", "resources": {"requests": {"cpu": "500m"}}}]});
        let trimmed =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db"}, "spec": spec});
        assert_eq!(
            InventoryObject::read(pod).unwrap().unwrap().write(),
            trimmed
        );
    }

    #[test]
    fn every_kind_reads_what_it_writes() {
        for kind in InventoryKind::all() {
            let object = InventoryObject::of(kind, json!({"metadata": {"name": "x"}})).unwrap();
            assert_eq!(InventoryObject::read(object.write()), Ok(Some(object)));
        }
    }
}
