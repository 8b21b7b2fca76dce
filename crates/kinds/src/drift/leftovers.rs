//! Finds the live fields that a server-side apply would wrongly leave behind, even where the API
//! server would accept the result.
//!
//! The search uses a `Cursor`, which points at one field both in the manifest (`wanted`) and in the
//! live object (`live`). A foreign item is a live list item that the manifest lacks, and that an
//! apply would leave in place.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::{claim::ManagedPath, compare::satisfies, cursor::Cursor};
use crate::untyped::fields;

/// The live list items that are items of the manifest under another key, as when someone has edited
/// a port's number.
///
/// To the API server such an edit removes one item and adds another, so an apply would end with
/// both. `manifest` must be the one that was last applied. With any other manifest, an item that
/// the object lacks may simply be new.
pub fn rekeyed_items(manifest: &Value, metadata: &ObjectMeta, live: &Value) -> Vec<ManagedPath> {
    let mut found = Vec::new();
    collect_rekeyed(&Cursor::root(manifest, metadata, live), &mut found);
    found
}

fn collect_rekeyed(cursor: &Cursor<'_>, found: &mut Vec<ManagedPath>) {
    if cursor.live.is_null() || cursor.owners.is_atomic() {
        return;
    }
    match cursor.wanted {
        Value::Object(fields) => {
            for name in fields.keys() {
                collect_rekeyed(&cursor.field(name), found);
            }
        }
        Value::Array(_) => {
            found.extend(rekeyed_in_list(cursor));
            for item in cursor.wanted_items() {
                collect_rekeyed(&item, found);
            }
        }
        _ => {}
    }
}

/// For each of the manifest's items that a live list lacks, finds the item that someone else has
/// put in its place. That is the foreign item at the same index if the two resemble each other, or
/// else a foreign item with the same name.
pub(super) fn rekeyed_in_list(list: &Cursor<'_>) -> Vec<ManagedPath> {
    let key_names = list.owners.key_names();
    let foreign = list.foreign_items();
    let mut found = Vec::new();
    for (index, item) in list.wanted_items().iter().enumerate() {
        if !item.live.is_null() {
            continue;
        }
        let name = &item.wanted["name"];
        let at_same_index = foreign.iter().find(|other| {
            other.live_index == index && resembles(other.cursor.live, item.wanted, &key_names)
        });
        let with_same_name = foreign
            .iter()
            .find(|other| !name.is_null() && other.cursor.live["name"] == *name);
        if let Some(rekeyed) = at_same_index.or(with_same_name) {
            found.push(rekeyed.cursor.path.clone());
        }
    }
    found
}

/// Whether two items agree in some field that is no key, or the manifest's item has only keys.
fn resembles(live: &Value, wanted: &Value, key_names: &[String]) -> bool {
    let mut has_only_keys = true;
    for (name, value) in fields(wanted) {
        if key_names.contains(name) {
            continue;
        }
        if satisfies(&live[name], value) {
            return true;
        }
        has_only_keys = false;
    }
    has_only_keys
}

/// The path of a pod template's deprecated `serviceAccount`, if the manifest has just dropped
/// `serviceAccountName`.
///
/// The API server copies each of the two fields to the other, so the pods would otherwise keep the
/// account.
pub fn service_account_alias(
    manifest: &Value,
    metadata: &ObjectMeta,
    live: &Value,
    template_pointer: &str,
) -> Option<ManagedPath> {
    let mut template = Cursor::root(manifest, metadata, live);
    for name in template_pointer.split('/').skip(1) {
        template = template.field(name);
    }
    let pod_spec = template.field("spec");
    let name = pod_spec.field("serviceAccountName");
    let alias = pod_spec.field("serviceAccount");
    let is_dropped = name.wanted.is_null() && name.owners.skerry.is_some();
    if is_dropped && alias.wanted.is_null() && !alias.live.is_null() {
        Some(alias.path)
    } else {
        None
    }
}
