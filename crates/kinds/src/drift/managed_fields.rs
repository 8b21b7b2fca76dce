//! Reads the entries of a live object's `managedFields`, and tells Skerry's entry from those of
//! other field managers.
//!
//! Each entry has a field set: a tree in which `f:NAME` is a field, and an empty map is a leaf that
//! the manager owns as a whole.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::Value;
use skerry_model::{hash, plan::marker::MANAGER, spec::field_path::FieldPath};

use crate::untyped::fields;

/// Each entry that has a field set, with that set.
pub(super) fn entries(
    metadata: &ObjectMeta,
) -> impl Iterator<Item = (&ManagedFieldsEntry, &Value)> {
    metadata
        .managed_fields
        .iter()
        .flatten()
        .filter_map(|entry| Some((entry, &entry.fields_v1.as_ref()?.0)))
}

/// Whether this is the entry of Skerry's server-side applies.
pub(super) fn is_skerrys(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(MANAGER) && entry.operation.as_deref() == Some("Apply")
}

pub(super) fn skerrys_field_set(metadata: &ObjectMeta) -> Option<&Value> {
    entries(metadata)
        .find(|(entry, _)| is_skerrys(entry))
        .map(|(_, field_set)| field_set)
}

/// Whether a node of a field set has nothing below it, so that its manager owns the value as a
/// whole.
pub(super) fn is_leaf(field_set: &Value) -> bool {
    field_set.as_object().is_some_and(serde_json::Map::is_empty)
}

fn contains(field_set: &Value, path: &FieldPath) -> bool {
    path.steps()
        .try_fold(field_set, |node, name| node.get(format!("f:{name}")))
        .is_some()
}

/// A hash that changes whenever a field outside the status passes to another manager.
///
/// It covers the other managers' entries too, since a field that Skerry has left to a controller or
/// an autoscaler may pass on to someone who edits it by hand.
pub fn fingerprint(metadata: &ObjectMeta) -> u64 {
    let mut parts = Vec::new();
    for (entry, field_set) in entries(metadata) {
        if entry.subresource.as_deref() != Some("status") {
            let manager = entry.manager.as_deref().unwrap_or_default();
            parts.push(format!("{manager}{field_set}"));
        }
    }
    // The API server orders the entries by the time of their last write, which must not affect the
    // hash.
    parts.sort_unstable();
    hash::stable(parts.iter().map(String::as_str))
}

/// Whether Skerry has applied this field, and still owns it.
pub fn is_applied(metadata: &ObjectMeta, path: &FieldPath) -> bool {
    skerrys_field_set(metadata).is_some_and(|field_set| contains(field_set, path))
}

/// Whether kube-controller-manager has taken over the replica count, which it does only for a
/// HorizontalPodAutoscaler.
pub fn is_autoscaled(metadata: &ObjectMeta, count: &FieldPath) -> bool {
    if is_applied(metadata, count) {
        return false;
    }
    entries(metadata).any(|(entry, field_set)| {
        entry.manager.as_deref() == Some("kube-controller-manager")
            && entry.subresource.as_deref() == Some("scale")
            && contains(field_set, count)
    })
}

/// The object's entries without those that own a field together with Skerry, or `None` if no entry
/// does. A field that has a second owner would stay in the object after it has gone from the
/// manifest.
pub fn without_co_owners(metadata: &ObjectMeta) -> Option<Vec<&ManagedFieldsEntry>> {
    let skerrys = skerrys_field_set(metadata)?;
    let mut kept = Vec::new();
    let mut has_co_owner = false;
    for (entry, field_set) in entries(metadata) {
        if !is_skerrys(entry) && entry.subresource.is_none() && share_a_leaf(skerrys, field_set) {
            has_co_owner = true;
        } else {
            kept.push(entry);
        }
    }
    has_co_owner.then_some(kept)
}

fn share_a_leaf(ours: &Value, theirs: &Value) -> bool {
    if is_leaf(ours) && is_leaf(theirs) {
        return true;
    }
    fields(ours).any(|(step, our_child)| {
        theirs
            .get(step)
            .is_some_and(|their_child| share_a_leaf(our_child, their_child))
    })
}
