//! Reads the hub's resources without parsing the manifests in them.
//!
//! The hub caches every resource, and only passes manifests on. If they were parsed, one resource
//! could take all of the hub's memory, or be nested too deeply to read, which would end the watch
//! for every other resource.
//!
//! For the same reason the resources are `DynamicObject`s, and not `kube::CustomResource` types. A
//! typed spec that fails to deserialize fails the whole list or watch, and one that succeeds drops
//! the unknown fields. The hub instead parses a spec when it reconciles that resource, and reports
//! a malformed or unknown field in the resource's own status.

use std::{borrow::Cow, collections::BTreeMap};

use kube::{
    Resource,
    api::{ApiResource, DynamicObject, ObjectMeta},
    core::DynamicResourceScope,
    runtime::watcher::Event,
};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json, value::RawValue};
use skerry_model::{
    input::{
        documents,
        size::{Size, TooLarge},
    },
    limits,
};

use crate::error::ReconcileError;

/// The key in an object's data that says why a field of its spec was left out.
const PARSE_ERROR: &str = "refusal";

/// A resource in which each item of `spec.manifests` is a string of unparsed JSON.
#[derive(Clone, Debug)]
pub(crate) struct RawResource(pub DynamicObject);

/// A resource as the API server sends it, with only the metadata parsed.
#[derive(Deserialize)]
struct Parts {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: BTreeMap<String, Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

/// Parses one field, unless it has too many values or is nested too deeply.
fn parse(field: &RawValue) -> Result<Value, TooLarge> {
    Size::of_json(field.get().as_bytes(), limits::OBJECT_VALUES).check(limits::OBJECT_VALUES)?;
    Ok(documents::from_json(field.get().as_bytes()).unwrap_or_default())
}

impl<'de> Deserialize<'de> for RawResource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Parts {
            mut metadata,
            spec,
            status,
        } = Parts::deserialize(deserializer)?;
        metadata.managed_fields = None;
        let mut data = json!({"spec": {}});
        for (name, field) in spec {
            if name == "manifests" {
                let manifests: Vec<&RawValue> =
                    serde_json::from_str(field.get()).unwrap_or_default();
                data["spec"][name] = manifests.into_iter().map(RawValue::get).collect();
                continue;
            }
            match parse(&field) {
                Ok(value) => data["spec"][name] = value,
                Err(error) => data[PARSE_ERROR] = format!("spec.{name}: {error}").into(),
            }
        }
        if let Some(Ok(status)) = status.as_deref().map(parse) {
            data["status"] = status;
        }
        Ok(Self(DynamicObject {
            types: None,
            metadata,
            data,
        }))
    }
}

/// Fails if a field of the spec was left out because it was too large to parse.
pub(crate) fn require_complete(object: &DynamicObject) -> Result<(), ReconcileError> {
    match object.data[PARSE_ERROR].as_str() {
        Some(why) => Err(ReconcileError::Refused(why.into())),
        None => Ok(()),
    }
}

/// Converts a watch event to the type of object that the cache holds.
pub(crate) fn unwrap_event(event: Event<RawResource>) -> Event<DynamicObject> {
    match event {
        Event::Apply(object) => Event::Apply(object.0),
        Event::Delete(object) => Event::Delete(object.0),
        Event::Init => Event::Init,
        Event::InitApply(object) => Event::InitApply(object.0),
        Event::InitDone => Event::InitDone,
    }
}

impl Resource for RawResource {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
}

#[cfg(test)]
mod tests {
    use kube::api::{ObjectList, WatchEvent};

    use super::*;

    #[test]
    fn a_resource_that_is_too_deep_to_parse_breaks_neither_a_list_nor_a_watch() {
        let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
        let object = format!(
            r#"{{"metadata": {{"name": "x"}}, "spec": {{"manifests": [{deep}], "overrides": {deep}}}}}"#
        );

        let list = format!(
            r#"{{"apiVersion": "v1", "items": [{object}], "kind": "List", "metadata": {{}}}}"#
        );
        let listed = serde_json::from_str::<ObjectList<RawResource>>(&list)
            .unwrap()
            .items
            .remove(0)
            .0;
        assert_eq!(listed.data["spec"], json!({"manifests": [deep]}));
        assert_eq!(
            require_complete(&listed).unwrap_err().to_string(),
            "spec.overrides: nested deeper than the limit of 128"
        );

        let event =
            serde_json::from_str(&format!(r#"{{"type": "ADDED", "object": {object}}}"#)).unwrap();
        assert!(matches!(event, WatchEvent::Added(RawResource(watched)) if watched == listed));
    }
}
