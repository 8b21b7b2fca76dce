//! Leaves to other field managers the fields that a policy's `ignoreDrift` names.
//!
//! Skerry sends such a field as it is written until someone else changes it. From then on Skerry
//! leaves it out of its applies, so that the other manager's value stays.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use skerry_model::spec::policy::FieldPattern;

use super::owners::{Owners, is_same_item};
use crate::untyped::items;

/// Takes out of `manifest` the fields under `pattern` that others have changed.
///
/// `was_applied` says that this very manifest has been applied to the object before, so that a
/// field which the object lacks was removed by someone else.
pub fn omit_ignored(
    pattern: FieldPattern<'_>,
    manifest: &mut Value,
    metadata: &ObjectMeta,
    live: &Value,
    was_applied: bool,
) {
    IgnoredFieldFilter { was_applied }.filter_value(pattern, manifest, live, &Owners::of(metadata));
}

/// Walks a manifest along a pattern, and removes the ignored fields that others have changed.
struct IgnoredFieldFilter {
    /// The manifest has been applied before, so none of its fields is new to the object.
    was_applied: bool,
}

impl IgnoredFieldFilter {
    /// Removes the changed fields from `wanted`, and returns whether what is left is still to be
    /// sent. `pattern` is the part of the pattern that the path to `wanted` has not matched yet.
    fn filter_value(
        &self,
        pattern: FieldPattern<'_>,
        wanted: &mut Value,
        live: &Value,
        owners: &Owners<'_>,
    ) -> bool {
        if owners.is_atomic() && !pattern.is_matched() {
            copy_live_values(pattern, wanted, live);
            return true;
        }
        match wanted {
            Value::Object(fields) if !fields.is_empty() && !owners.is_atomic() => {
                fields.retain(|name, field| match pattern.after_field(name) {
                    Some(rest) => self.filter_value(rest, field, &live[name], &owners.field(name)),
                    None => true,
                });
                !fields.is_empty()
            }
            Value::Array(list)
                if !list.is_empty() && !owners.is_atomic() && !owners.is_unowned() =>
            {
                self.filter_items(pattern, list, live, owners);
                !list.is_empty()
            }
            _ => !pattern.is_matched() || self.is_unchanged_by_others(owners),
        }
    }

    /// Filters a list whose items are owned one by one.
    fn filter_items(
        &self,
        pattern: FieldPattern<'_>,
        list: &mut Vec<Value>,
        live: &Value,
        owners: &Owners<'_>,
    ) {
        let key_names = owners.key_names();
        for (index, mut item) in std::mem::take(list).into_iter().enumerate() {
            let Some(rest) = pattern.after_item(index, &item) else {
                list.push(item);
                continue;
            };
            let item_owners = owners.item(&item);
            if rest.is_matched() && !self.is_unchanged_by_others(&item_owners) {
                continue;
            }
            // An item that the live object lacks is sent whole. Any other is filtered, but keeps
            // the keys by which the API server finds it.
            let live_item = items(live)
                .iter()
                .find(|live| is_same_item(&item, live, &key_names));
            if let Some(live_item) = live_item {
                let unfiltered = item.clone();
                self.filter_value(rest, &mut item, live_item, &item_owners);
                for name in &key_names {
                    if let Some(key) = unfiltered.get(name) {
                        item[name] = key.clone();
                    }
                }
            }
            list.push(item);
        }
    }

    /// Whether Skerry still owns a field, or the field is new in this manifest.
    fn is_unchanged_by_others(&self, owners: &Owners<'_>) -> bool {
        owners.skerry.is_some() || (owners.is_unowned() && !self.was_applied)
    }
}

/// Overwrites the parts of `wanted` under `pattern` with their live values. An apply replaces an
/// atomic value as a whole, so another manager's change to a part of it stays only if Skerry sends
/// it back.
fn copy_live_values(pattern: FieldPattern<'_>, wanted: &mut Value, live: &Value) {
    if live.is_null() {
        return;
    }
    if pattern.is_matched() {
        *wanted = live.clone();
        return;
    }
    match wanted {
        Value::Object(fields) => {
            for (name, field) in fields {
                if let Some(rest) = pattern.after_field(name) {
                    copy_live_values(rest, field, &live[name]);
                }
            }
        }
        Value::Array(list) => {
            for (index, item) in list.iter_mut().enumerate() {
                let Some(rest) = pattern.after_item(index, item) else {
                    continue;
                };
                let live_item = match item.get("name") {
                    Some(name) => items(live).iter().find(|live| live["name"] == *name),
                    None => live.get(index),
                };
                copy_live_values(rest, item, live_item.unwrap_or(&Value::Null));
            }
        }
        _ => {}
    }
}
