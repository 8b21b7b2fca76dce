//! Gathers what the planner needs to know of an application's manifests.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use skerry_model::{
    Invalid, ObjectKey,
    inventory::{InventoryKind, InventoryObject},
    workload::Contents,
};

pub use crate::fleet_wide::warnings;
use crate::{accept::Manifest, federation, fleet_wide, table, workload};

pub fn is_definition(key: &ObjectKey) -> bool {
    key.is("apiextensions.k8s.io", "CustomResourceDefinition")
}

/// Whether `gather` reads the body of an object that has no shape. For any other, a null body will do.
pub fn is_read(key: &ObjectKey) -> bool {
    let kind = table::of(key);
    kind.class.is_some() || !kind.divided.is_empty() || is_definition(key) || is_fact(key)
}

/// As much of a CRD as `gather` reads. The rest, its schemas, is most of many applications.
pub fn outline_definition(json: &[u8]) -> Option<Vec<u8>> {
    #[derive(Serialize, Deserialize)]
    struct Definition {
        spec: Spec,
    }
    #[derive(Serialize, Deserialize)]
    struct Spec {
        group: String,
        names: Names,
    }
    #[derive(Serialize, Deserialize)]
    struct Names {
        kind: String,
    }
    serde_json::to_vec(&serde_json::from_slice::<Definition>(json).ok()?).ok()
}

fn is_fact(key: &ObjectKey) -> bool {
    InventoryKind::of_kind(key.group(), key.kind()).is_some()
}

/// Hooks limit no placement, so nothing is gathered of them but the kinds that they define.
pub fn gather(manifests: &[Manifest]) -> Result<Contents, Invalid> {
    let (mut contents, mut defined) = (Contents::default(), BTreeSet::new());
    // Only one stored body is parsed at a time, since each goes with its clone.
    for manifest in manifests.iter().cloned() {
        let (key, body) = (&manifest.object.key, &manifest.body);
        contents.hooks += usize::from(manifest.hook.is_some());
        if let Some(workload) = workload::describe(&manifest)? {
            contents.workloads.push(workload);
            contents.recreates |= body["spec"]["strategy"]["type"] == "Recreate";
            contents
                .annotated
                .extend(federation::annotated(key, body)?.map(|rules| (key.clone(), rules)));
        } else if is_definition(key) {
            defined.insert(
                [&body["spec"]["group"], &body["spec"]["names"]["kind"]]
                    .map(|name| name.as_str().unwrap_or_default().to_owned()),
            );
        } else if is_fact(key) && manifest.hook.is_none() {
            contents
                .bundled_objects
                .extend(InventoryObject::read(Value::clone(body))?);
        }
    }
    let objects = manifests
        .iter()
        .filter(|manifest| manifest.hook.is_none())
        .map(|manifest| &manifest.object);
    for object in objects.filter(|object| {
        !defined.contains(&[object.key.group().to_owned(), object.key.kind().to_owned()])
    }) {
        contents
            .kinds
            .entry(object.api_kind())
            .or_insert_with(|| object.key.clone());
    }
    fleet_wide::gather(manifests, &mut contents)?;
    Ok(contents)
}
