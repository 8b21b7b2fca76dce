//! Finds what an apply would wrongly leave behind, although the API server may not object to it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::{claim::ManagedPath, place::Place};
use crate::render::satisfies;

/// The list items that are the manifest's under another key, as when a port's number was edited.
///
/// To the API server such an edit removes one item and adds another, so an apply would end with both. `manifest` must
/// be the one that was last applied: in any other, an item that the object lacks may simply be new.
pub fn rekeyed_items(manifest: &Value, metadata: &ObjectMeta, live: &Value) -> Vec<ManagedPath> {
    let mut found = Vec::new();
    collect_rekeyed(&Place::root(manifest, metadata, live), &mut found);
    found
}

fn collect_rekeyed(place: &Place<'_>, found: &mut Vec<ManagedPath>) {
    if place.live.is_null() || place.owners.is_atomic() {
        return;
    }
    match place.wanted {
        Value::Object(fields) => {
            for name in fields.keys() {
                collect_rekeyed(&place.field(name), found);
            }
        }
        Value::Array(_) => {
            found.extend(rekeyed_in(place));
            for item in place.wanted_items() {
                collect_rekeyed(&item, found);
            }
        }
        _ => {}
    }
}

/// For each item that a list has lost, the foreign one that stands in its place and resembles it, or has its name.
pub(super) fn rekeyed_in(list: &Place<'_>) -> Vec<ManagedPath> {
    let key_names = list.owners.key_names();
    let foreign = list.foreign_items();
    let mut found = Vec::new();
    for (index, lost) in list.wanted_items().iter().enumerate() {
        if !lost.live.is_null() {
            continue;
        }
        let name = &lost.wanted["name"];
        let in_place = foreign
            .iter()
            .find(|(at, it)| *at == index && resembles(it.live, lost.wanted, &key_names));
        let namesake = foreign
            .iter()
            .find(|(_, it)| !name.is_null() && it.live["name"] == *name);
        if let Some((_, item)) = in_place.or(namesake) {
            found.push(item.path.clone());
        }
    }
    found
}

/// Whether they agree in some field that is no key, or the manifest's item has no such field.
fn resembles(live: &Value, wanted: &Value, key_names: &[String]) -> bool {
    let fields = wanted.as_object().into_iter().flatten();
    let mut others = fields
        .filter(|(name, _)| !key_names.contains(name))
        .peekable();
    others.peek().is_none() || others.any(|(name, value)| satisfies(&live[name], value))
}

/// A pod template's `serviceAccount`, if the manifest has just dropped `serviceAccountName`.
///
/// The API server copies each of the two to the other, so the pods would keep the account.
pub fn service_account_alias(
    manifest: &Value,
    metadata: &ObjectMeta,
    live: &Value,
    template_pointer: &str,
) -> Option<ManagedPath> {
    let mut template = Place::root(manifest, metadata, live);
    for name in template_pointer.split('/').skip(1) {
        template = template.field(name);
    }
    let name = template.field("spec").field("serviceAccountName");
    let alias = template.field("spec").field("serviceAccount");
    let is_dropped = name.wanted.is_null() && name.owners.own.is_some();
    if is_dropped && alias.wanted.is_null() && !alias.live.is_null() {
        Some(alias.path)
    } else {
        None
    }
}
