//! Makes Skerry the only owner of a field, so that its next apply removes it.
//!
//! An apply removes only what its manager owned and no longer sends. So a field that is nobody's or another manager's
//! is first moved to Skerry's entry of `managedFields`. That changes no value, and the apply then makes the whole
//! change in one write, with no invalid state in between.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::{Value, json};

use super::{is_leaf, is_ours, ours};

/// A field or a list item, as `managedFields` names it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManagedPath(pub(super) Vec<String>);

impl ManagedPath {
    pub(super) fn join(&self, step: String) -> Self {
        let mut steps = self.0.clone();
        steps.push(step);
        Self(steps)
    }
}

/// The entries with these paths moved to Skerry's. `None` if that changes nothing, or Skerry has no entry.
pub fn claim(metadata: &ObjectMeta, paths: &[ManagedPath]) -> Option<Vec<ManagedFieldsEntry>> {
    ours(metadata)?;
    let before = metadata.managed_fields.as_ref()?;
    let mut entries = before.clone();
    for entry in &mut entries {
        let is_skerrys = is_ours(entry);
        let Some(fields) = &mut entry.fields_v1 else {
            continue;
        };
        for ManagedPath(steps) in paths {
            if is_skerrys {
                insert(&mut fields.0, steps);
            } else {
                remove(&mut fields.0, steps);
            }
        }
    }
    if entries == *before {
        None
    } else {
        Some(entries)
    }
}

fn insert(fields: &mut Value, steps: &[String]) {
    let Some(children) = fields.as_object_mut() else {
        return;
    };
    match steps.split_first() {
        Some((step, rest)) => insert(children.entry(step).or_insert(json!({})), rest),
        None if children.is_empty() => {}
        None => _ = children.insert(".".into(), json!({})),
    }
}

fn remove(fields: &mut Value, steps: &[String]) {
    let Some((step, rest)) = steps.split_first() else {
        return;
    };
    let Some(children) = fields.as_object_mut() else {
        return;
    };
    let Some(child) = children.get_mut(step) else {
        return;
    };
    let had_children = !is_leaf(child);
    remove(child, rest);
    // A parent that is left empty would read as owned itself.
    if rest.is_empty() || had_children && is_leaf(child) {
        children.remove(step);
    }
}
