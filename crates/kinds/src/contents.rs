//! Gathers what the planner needs to know of an application's manifests.

use std::collections::BTreeSet;

use serde_json::Value;
use skerry_model::{
    Invalid, ObjectKey, ObjectRef,
    inventory::{Fact, Topic},
    workload::Contents,
};

use crate::{accept::Manifest, federation, table, workload};

fn is_definition(key: &ObjectKey) -> bool {
    key.is("apiextensions.k8s.io", "CustomResourceDefinition")
}

/// Whether `gather` reads an object's body. For any other, a null body will do.
pub fn is_read(key: &ObjectKey) -> bool {
    table::of(key).nature.is_some() || is_definition(key) || Topic::of_kind(key.group(), key.kind()).is_some()
}

pub fn gather(manifests: &[Manifest]) -> Result<Contents, Invalid> {
    let (mut contents, mut defined) = (Contents::default(), BTreeSet::new());
    for Manifest { object: ObjectRef { key, .. }, body, replicas } in manifests {
        if let Some(workload) = workload::describe(key, body, *replicas)? {
            contents.workloads.push(workload);
            contents.annotated.extend(federation::annotated(key, body)?.map(|rules| (key.clone(), rules)));
        } else if is_definition(key) {
            defined.insert([&body["spec"]["group"], &body["spec"]["names"]["kind"]].map(Value::as_str));
        } else if is_read(key) {
            contents.brought.extend(Fact::read(body.clone())?);
        }
    }
    let objects = manifests.iter().map(|manifest| &manifest.object);
    for object in objects.filter(|object| !defined.contains(&[Some(object.key.group()), Some(object.key.kind())])) {
        contents.kinds.entry(object.api_kind()).or_insert_with(|| object.key.clone());
    }
    Ok(contents)
}
