//! Converts a revision and its objects to and from the internal API's messages. An object is sent
//! as its key and the digest of its manifest; the reconciler fetches the manifest separately.
//!
//! A revision is one numbered version of an application's manifests. On the wire, an object's
//! `shape` is the paths at which a custom workload has its replica count and its pod template.

use std::sync::Arc;

use skerry_model::{
    Digest, Invalid, ObjectRef, RevisionNumber,
    spec::{
        field_path::FieldPath,
        kind_rule::WorkloadPaths,
        revision::{Revision, RevisionObject},
    },
};

use super::{parse, parse_optional, to_strings};
use crate::internal;

pub(super) fn revision_to_wire(revision: &Revision) -> internal::Revision {
    internal::Revision {
        number: revision.number.0,
        objects: revision.objects.iter().map(Into::into).collect(),
    }
}

/// Only the number and the objects are sent, so the revision's other fields get their defaults.
pub(super) fn revision_from_wire(wire: internal::Revision) -> Result<Revision, Invalid> {
    let objects = wire.objects.into_iter().map(RevisionObject::try_from);
    Ok(Revision {
        number: RevisionNumber(wire.number),
        objects: objects.collect::<Result<_, _>>()?,
        ..Revision::default()
    })
}

/// Converts a reference to an object that has no manifest, such as one to prune.
pub(super) fn object_ref_to_wire(object: &ObjectRef) -> internal::Object {
    internal::Object {
        key: object.key.to_string(),
        version: object.version.clone(),
        ..Default::default()
    }
}

pub(super) fn object_refs_from_wire<C: FromIterator<ObjectRef>>(
    wire: Vec<internal::Object>,
) -> Result<C, Invalid> {
    wire.into_iter()
        .map(|object| Ok(RevisionObject::try_from(object)?.object))
        .collect()
}

impl From<&RevisionObject> for internal::Object {
    fn from(entry: &RevisionObject) -> Self {
        Self {
            digest: entry.digest.0.to_string(),
            shape: entry.workload_paths.as_deref().map(workload_paths_to_wire),
            may_be_global: entry.may_be_global,
            hook: entry.hook.as_deref().map(Into::into),
            wave: entry.wave,
            alternatives: to_strings(entry.alternatives.iter().map(|digest| &digest.0)),
            ..object_ref_to_wire(&entry.object)
        }
    }
}

impl TryFrom<internal::Object> for RevisionObject {
    type Error = Invalid;

    fn try_from(wire: internal::Object) -> Result<Self, Invalid> {
        let object = ObjectRef {
            key: parse("key", &wire.key)?,
            version: wire.version,
        };
        let workload_paths = wire.shape.map(workload_paths_from_wire).transpose()?;
        Ok(Self {
            object,
            digest: Digest(wire.digest.into()),
            workload_paths: workload_paths.map(Into::into),
            may_be_global: wire.may_be_global,
            is_privileged: false,
            hook: wire.hook.map(|hook| Arc::new(hook.into())),
            wave: wire.wave,
            alternatives: wire
                .alternatives
                .into_iter()
                .map(|digest| Digest(digest.into()))
                .collect(),
        })
    }
}

fn workload_paths_to_wire(paths: &WorkloadPaths) -> internal::Shape {
    internal::Shape {
        replicas: path_or_empty(paths.replicas.as_ref()),
        present: path_or_empty(paths.present.as_ref()),
        template: path_or_empty(paths.template.as_ref()),
        stateful: paths.stateful,
    }
}

fn path_or_empty(path: Option<&FieldPath>) -> String {
    path.map(ToString::to_string).unwrap_or_default()
}

fn workload_paths_from_wire(wire: internal::Shape) -> Result<WorkloadPaths, Invalid> {
    Ok(WorkloadPaths {
        replicas: parse_optional("shape", &wire.replicas)?,
        present: parse_optional("shape", &wire.present)?,
        template: parse_optional("shape", &wire.template)?,
        stateful: wire.stateful,
    })
}
