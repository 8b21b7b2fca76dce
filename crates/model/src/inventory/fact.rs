//! One trimmed object of any kind.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::*;
use crate::{Invalid, documents, invalid::typed};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum InventoryObject {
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
    /// Reads an object that names its own kind. `None` if scheduling does not depend on that kind.
    pub fn read(object: Value) -> Result<Option<Self>, Invalid> {
        let kind = object["kind"]
            .as_str()
            .ok_or_else(|| Invalid::at("kind", "required"))?;
        let group = object["apiVersion"]
            .as_str()
            .and_then(|version| version.split_once('/'))
            .unwrap_or_default()
            .0;
        InventoryKind::of_kind(group, kind)
            .map(|topic| Self::of(topic, object))
            .transpose()
    }

    pub fn of(topic: InventoryKind, mut object: Value) -> Result<Self, Invalid> {
        documents::strip_nulls(&mut object);
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| match field.as_str() {
                "uid" => [
                    InventoryKind::ReplicaSets,
                    InventoryKind::ReplicationControllers,
                ]
                .contains(&topic),
                "creationTimestamp" | "deletionTimestamp" | "ownerReferences" => {
                    topic == InventoryKind::Pods
                }
                _ => true,
            });
            // Annotations can hold anything, a copy of a Secret included.
            let annotations = metadata
                .get_mut("annotations")
                .and_then(Value::as_object_mut);
            annotations.into_iter().for_each(|all| {
                all.retain(|name, _| [AVOID_PODS, DEFAULT_CLASS].contains(&&**name))
            });
        }
        Ok(match topic {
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
                Self::LimitRange(typed::<LimitRange>(&object)?.defaulted().into())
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

    /// Its topic, namespace and name.
    pub fn identity(&self) -> (InventoryKind, &str, &str) {
        let (topic, metadata) = match self {
            Self::Served(served) => return (InventoryKind::Discovery, "", &served.group_version),
            Self::Node(it) => (InventoryKind::Nodes, &it.metadata),
            Self::Pod(it) => {
                return (
                    InventoryKind::Pods,
                    &it.template.metadata.namespace,
                    &it.name,
                );
            }
            Self::Quota(it) => (InventoryKind::Quotas, &it.metadata),
            Self::LimitRange(it) => (InventoryKind::LimitRanges, &it.metadata),
            Self::Service(it) => (InventoryKind::Services, &it.metadata),
            Self::ReplicaSet(it) => (InventoryKind::ReplicaSets, &it.metadata),
            Self::ReplicationController(it) => {
                (InventoryKind::ReplicationControllers, &it.metadata)
            }
            Self::Claim(it) => (InventoryKind::Claims, &it.metadata),
            Self::Volume(it) => (InventoryKind::Volumes, &it.metadata),
            Self::StorageClass(it) => (InventoryKind::StorageClasses, &it.metadata),
            Self::CsiNode(it) => (InventoryKind::CsiNodes, &it.metadata),
            Self::Namespace(it) => (InventoryKind::Namespaces, &it.metadata),
            Self::RuntimeClass(it) => (InventoryKind::RuntimeClasses, &it.metadata),
            Self::PriorityClass(it) => (InventoryKind::PriorityClasses, &it.metadata),
            Self::AdmissionPlugin(it) => (InventoryKind::AdmissionPlugins, &it.metadata),
        };
        (topic, &metadata.namespace, &metadata.name)
    }

    /// Its identity as one string.
    pub fn key(&self) -> String {
        let (topic, namespace, name) = self.identity();
        Self::key_of(topic, namespace, name)
    }

    pub fn key_of(topic: InventoryKind, namespace: &str, name: &str) -> String {
        [topic.table_name(), namespace, name].join("/")
    }

    /// The identity that a key stands for.
    pub fn identify(key: &str) -> Option<(InventoryKind, &str, &str)> {
        let (namespace, name) = key.split_once('/')?.1.split_once('/')?;
        Some((
            InventoryKind::all().find(|topic| topic.has_key(key))?,
            namespace,
            name,
        ))
    }

    /// The form that `read` takes.
    pub fn write(&self) -> Value {
        let (mut object, kind) = (json!(self), self.identity().0.kind());
        (object["apiVersion"], object["kind"]) = (kind.api_version().into(), kind.kind.into());
        object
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
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db", "annotations": {"copy": "x"}},
            "spec": {"containers": [container], "volumes": [{"name": "v", "secret": {"secretName": "db"}}]},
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
    fn every_topic_reads_what_it_writes() {
        for topic in InventoryKind::all() {
            let fact = InventoryObject::of(topic, json!({"metadata": {"name": "x"}})).unwrap();
            assert_eq!(InventoryObject::read(fact.write()), Ok(Some(fact)));
        }
    }
}
