//! Leaves to others the fields that a policy's `ignoreDrift` names.
//!
//! Such a field is sent as written until someone else changes it. From then on it is theirs.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;
use skerry_model::policy::FieldPattern;

use super::{
    owners::{Owners, is_same_item},
    place::items,
};

/// Takes out of `manifest` what others have changed under `pattern`.
///
/// `was_applied` says that the object has had this very manifest, so that a field which it lacks was removed.
pub fn omit_ignored(
    pattern: FieldPattern<'_>,
    manifest: &mut Value,
    metadata: &ObjectMeta,
    live: &Value,
    was_applied: bool,
) {
    Walk { was_applied }.keeps(pattern, manifest, live, &Owners::of(metadata));
}

struct Walk {
    was_applied: bool,
}

impl Walk {
    /// Trims `wanted`, and says whether it is still to be sent.
    fn keeps(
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
                    Some(rest) => self.keeps(rest, field, &live[name], &owners.field(name)),
                    None => true,
                });
                !fields.is_empty()
            }
            Value::Array(list)
                if !list.is_empty() && !owners.is_atomic() && !owners.is_unowned() =>
            {
                self.trim_items(pattern, list, live, owners);
                !list.is_empty()
            }
            _ => !pattern.is_matched() || self.is_untouched(owners),
        }
    }

    fn trim_items(
        &self,
        pattern: FieldPattern<'_>,
        list: &mut Vec<Value>,
        live: &Value,
        owners: &Owners<'_>,
    ) {
        let key_names = owners.key_names();
        for (index, mut item) in std::mem::take(list).into_iter().enumerate() {
            if let Some(rest) = pattern.after_item(index, &item) {
                let item_owners = owners.item(&item);
                if rest.is_matched() && !self.is_untouched(&item_owners) {
                    continue;
                }
                // An item that the object lacks is sent whole, and any other keeps its keys.
                if let Some(live) = items(live)
                    .iter()
                    .find(|live| is_same_item(&item, live, &key_names))
                {
                    let whole = item.clone();
                    self.keeps(rest, &mut item, live, &item_owners);
                    for name in key_names.iter().filter(|name| whole.get(name).is_some()) {
                        item[name] = whole[name].clone();
                    }
                }
            }
            list.push(item);
        }
    }

    /// Whether it is still Skerry's, or is new in this manifest.
    fn is_untouched(&self, owners: &Owners<'_>) -> bool {
        owners.own.is_some() || owners.is_unowned() && !self.was_applied
    }
}

/// A value that is owned as a whole is also replaced as a whole, so a part of it stays only by being sent again.
fn copy_live_values(pattern: FieldPattern<'_>, wanted: &mut Value, live: &Value) {
    if live.is_null() {
        return;
    }
    match wanted {
        _ if pattern.is_matched() => *wanted = live.clone(),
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
                let counterpart = match item.get("name") {
                    Some(name) => items(live).iter().find(|it| it["name"] == *name),
                    None => live.get(index),
                };
                copy_live_values(rest, item, counterpart.unwrap_or(&Value::Null));
            }
        }
        _ => {}
    }
}
