//! Makes Skerry the only owner of a field, so that its next server-side apply removes the field.
//!
//! An apply removes only what its manager owned and no longer sends. So a field that is nobody's or
//! another manager's is first moved to Skerry's entry of `managedFields`. That changes no value,
//! and the apply then makes the whole change in one write, with no invalid state in between.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::{Value, json};

use super::managed_fields::{is_leaf, is_skerrys, skerrys_field_set};

/// The path to a field or a list item, in the steps that `managedFields` uses, such as `f:ports`
/// and `k:{"port":80}`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManagedPath(pub(super) Vec<String>);

impl ManagedPath {
    pub(super) fn join(&self, step: String) -> Self {
        let mut steps = self.0.clone();
        steps.push(step);
        Self(steps)
    }
}

/// The object's `managedFields` with these paths moved to Skerry's entry. Returns `None` if that
/// changes nothing, or if Skerry has no entry.
pub fn claim(metadata: &ObjectMeta, paths: &[ManagedPath]) -> Option<Vec<ManagedFieldsEntry>> {
    skerrys_field_set(metadata)?;
    let before = metadata.managed_fields.as_ref()?;
    let mut entries = before.clone();
    for entry in &mut entries {
        let is_skerrys_entry = is_skerrys(entry);
        let Some(field_set) = &mut entry.fields_v1 else {
            continue;
        };
        for ManagedPath(steps) in paths {
            if is_skerrys_entry {
                insert_path(&mut field_set.0, steps);
            } else {
                remove_path(&mut field_set.0, steps);
            }
        }
    }
    if entries == *before {
        None
    } else {
        Some(entries)
    }
}

fn insert_path(field_set: &mut Value, steps: &[String]) {
    let Some(children) = field_set.as_object_mut() else {
        return;
    };
    if let Some((step, rest)) = steps.split_first() {
        insert_path(children.entry(step).or_insert(json!({})), rest);
    } else if !children.is_empty() {
        // A leaf is owned by being listed. A node with children is owned only if it has the step
        // `.`.
        children.insert(".".into(), json!({}));
    }
}

fn remove_path(field_set: &mut Value, steps: &[String]) {
    let Some((step, rest)) = steps.split_first() else {
        return;
    };
    let Some(children) = field_set.as_object_mut() else {
        return;
    };
    let Some(child) = children.get_mut(step) else {
        return;
    };
    let had_children = !is_leaf(child);
    remove_path(child, rest);
    // A node that has lost its last child is removed too, since as a leaf it would count as owned.
    if rest.is_empty() || (had_children && is_leaf(child)) {
        children.remove(step);
    }
}
