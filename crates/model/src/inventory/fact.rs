//! One trimmed object of any kind.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::*;
use crate::{Invalid, documents, invalid::typed};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Fact {
    Served(Arc<Served>),
    Node(Arc<Node>),
    Pod(Arc<LivePod>),
    Quota(Arc<Quota>),
    LimitRange(Arc<LimitRange>),
    Service(Arc<Selecting>),
    ReplicaSet(Arc<ReplicaSet>),
    ReplicationController(Arc<Selecting>),
    Claim(Arc<Claim>),
    Volume(Arc<PersistentVolume>),
    StorageClass(Arc<StorageClass>),
    CsiNode(Arc<CsiNode>),
    Namespace(Arc<Labelled>),
    RuntimeClass(Arc<RuntimeClass>),
    PriorityClass(Arc<PriorityClass>),
    AdmissionPlugin(Arc<AdmissionPlugin>),
}

impl Fact {
    /// Reads an object that names its own kind. `None` if scheduling does not depend on that kind.
    pub fn read(object: Value) -> Result<Option<Self>, Invalid> {
        let kind = object["kind"].as_str().ok_or_else(|| Invalid::at("kind", "required"))?;
        let group = object["apiVersion"].as_str().and_then(|version| version.split_once('/')).unwrap_or_default().0;
        Topic::of_kind(group, kind).map(|topic| Self::of(topic, object)).transpose()
    }

    pub fn of(topic: Topic, mut object: Value) -> Result<Self, Invalid> {
        documents::strip_nulls(&mut object);
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|field, _| match field.as_str() {
                "uid" => [Topic::ReplicaSets, Topic::ReplicationControllers].contains(&topic),
                "creationTimestamp" | "deletionTimestamp" | "ownerReferences" => topic == Topic::Pods,
                _ => true,
            });
            // Annotations can hold anything, a copy of a Secret included.
            let annotations = metadata.get_mut("annotations").and_then(Value::as_object_mut);
            annotations
                .into_iter()
                .for_each(|all| all.retain(|name, _| [AVOID_PODS, DEFAULT_CLASS].contains(&&**name)));
        }
        Ok(match topic {
            Topic::Discovery => Self::Served(typed(&object)?),
            Topic::Nodes | Topic::Images => Self::Node(typed::<Node>(&object)?.trimmed().into()),
            Topic::Pods => {
                resize::apply_statuses(&mut object);
                Self::Pod(Arc::new(typed::<Pod>(&object)?.trimmed().into()))
            }
            Topic::Quotas => Self::Quota(typed(&object)?),
            Topic::LimitRanges => Self::LimitRange(typed::<LimitRange>(&object)?.defaulted().into()),
            Topic::Services => Self::Service(typed(&object)?),
            Topic::ReplicaSets => Self::ReplicaSet(typed(&object)?),
            Topic::ReplicationControllers => Self::ReplicationController(typed(&object)?),
            Topic::Claims => Self::Claim(typed(&object)?),
            Topic::Volumes => Self::Volume(typed(&object)?),
            Topic::StorageClasses => Self::StorageClass(typed(&object)?),
            Topic::CsiNodes => Self::CsiNode(typed(&object)?),
            Topic::Namespaces => Self::Namespace(typed(&object)?),
            Topic::RuntimeClasses => Self::RuntimeClass(typed(&object)?),
            Topic::PriorityClasses => Self::PriorityClass(typed(&object)?),
            Topic::AdmissionPlugins => Self::AdmissionPlugin(typed(&object)?),
        })
    }

    /// Its topic, namespace and name.
    pub fn identity(&self) -> (Topic, &str, &str) {
        let (topic, metadata) = match self {
            Self::Served(served) => return (Topic::Discovery, "", &served.group_version),
            Self::Node(it) => (Topic::Nodes, &it.metadata),
            Self::Pod(it) => return (Topic::Pods, &it.form.metadata.namespace, &it.name),
            Self::Quota(it) => (Topic::Quotas, &it.metadata),
            Self::LimitRange(it) => (Topic::LimitRanges, &it.metadata),
            Self::Service(it) => (Topic::Services, &it.metadata),
            Self::ReplicaSet(it) => (Topic::ReplicaSets, &it.metadata),
            Self::ReplicationController(it) => (Topic::ReplicationControllers, &it.metadata),
            Self::Claim(it) => (Topic::Claims, &it.metadata),
            Self::Volume(it) => (Topic::Volumes, &it.metadata),
            Self::StorageClass(it) => (Topic::StorageClasses, &it.metadata),
            Self::CsiNode(it) => (Topic::CsiNodes, &it.metadata),
            Self::Namespace(it) => (Topic::Namespaces, &it.metadata),
            Self::RuntimeClass(it) => (Topic::RuntimeClasses, &it.metadata),
            Self::PriorityClass(it) => (Topic::PriorityClasses, &it.metadata),
            Self::AdmissionPlugin(it) => (Topic::AdmissionPlugins, &it.metadata),
        };
        (topic, &metadata.namespace, &metadata.name)
    }

    /// Its identity as one string.
    pub fn key(&self) -> String {
        let (topic, namespace, name) = self.identity();
        Self::key_of(topic, namespace, name)
    }

    pub fn key_of(topic: Topic, namespace: &str, name: &str) -> String {
        [topic.table_name(), namespace, name].join("/")
    }

    /// The identity that a key stands for.
    pub fn identify(key: &str) -> Option<(Topic, &str, &str)> {
        let (namespace, name) = key.split_once('/')?.1.split_once('/')?;
        Some((Topic::all().find(|topic| topic.has_key(key))?, namespace, name))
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
        let spec = json!({"containers": [{"image": "db:1", "resources": {"requests": {"cpu": "500m"}}}]});
        let trimmed = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db"}, "spec": spec});
        assert_eq!(Fact::read(pod).unwrap().unwrap().write(), trimmed);
    }

    #[test]
    fn every_topic_reads_what_it_writes() {
        for topic in Topic::all() {
            let fact = Fact::of(topic, json!({"metadata": {"name": "x"}})).unwrap();
            assert_eq!(Fact::read(fact.write()), Ok(Some(fact)));
        }
    }
}
