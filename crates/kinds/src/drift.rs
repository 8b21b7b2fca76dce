//! Finds what others have changed in an object, from its `managedFields`.
//!
//! Comparing values would not do: servers and webhooks rewrite them. But whoever sets or removes a field takes it out
//! of Skerry's entry, so a field of the manifest that the entry lacks has drifted.

mod claim;
mod ignored;
mod leftovers;
mod obstacles;
mod owners;
mod place;
mod placeholders;

pub use claim::{ManagedPath, claim};
pub use ignored::omit_ignored;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
pub use leftovers::{rekeyed_items, service_account_alias};
pub use obstacles::obstacles;
use owners::Owners;
pub use placeholders::omit_placeholders;
use serde_json::Value;
use skerry_model::{
    hash,
    kind_rule::FieldPath,
    marker::{MANAGER, Owner},
    outcome::DriftedField,
};

use crate::render::satisfies;

const FIELDS_KEPT: usize = 16;
/// No entry lists these.
const IDENTITY: [&str; 4] = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];

pub fn owner(installation: &str, metadata: &ObjectMeta) -> Owner {
    let none = Default::default();
    Owner::read(
        installation,
        metadata.labels.as_ref().unwrap_or(&none),
        metadata.annotations.as_ref().unwrap_or(&none),
    )
}

fn entries(metadata: &ObjectMeta) -> impl Iterator<Item = (&ManagedFieldsEntry, &Value)> {
    metadata
        .managed_fields
        .iter()
        .flatten()
        .filter_map(|entry| Some((entry, &entry.fields_v1.as_ref()?.0)))
}

fn is_ours(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(MANAGER) && entry.operation.as_deref() == Some("Apply")
}

fn ours(metadata: &ObjectMeta) -> Option<&Value> {
    entries(metadata)
        .find(|(entry, _)| is_ours(entry))
        .map(|(_, fields)| fields)
}

/// Changes when a field changes hands. Other managers count too, since a field that Skerry has left to a controller or
/// an autoscaler may pass on to an edit by hand.
pub fn fingerprint(metadata: &ObjectMeta) -> u64 {
    let mut parts = Vec::new();
    for (entry, fields) in entries(metadata) {
        if entry.subresource.as_deref() != Some("status") {
            parts.push(format!(
                "{}{fields}",
                entry.manager.as_deref().unwrap_or_default()
            ));
        }
    }
    // The API server orders entries by the time of their last write.
    parts.sort_unstable();
    hash::stable(parts.iter().map(String::as_str))
}

fn lists(fields: &Value, path: &FieldPath) -> bool {
    path.steps()
        .try_fold(fields, |at, step| at.get(format!("f:{step}")))
        .is_some()
}

pub fn is_applied(metadata: &ObjectMeta, path: &FieldPath) -> bool {
    ours(metadata).is_some_and(|fields| lists(fields, path))
}

/// Whether kube-controller-manager has taken the count, which it does only for a HorizontalPodAutoscaler.
pub fn is_autoscaled(metadata: &ObjectMeta, count: &FieldPath) -> bool {
    let scales = |entry: &ManagedFieldsEntry| {
        (entry.manager.as_deref(), entry.subresource.as_deref())
            == (Some("kube-controller-manager"), Some("scale"))
    };
    !is_applied(metadata, count)
        && entries(metadata).any(|(entry, fields)| scales(entry) && lists(fields, count))
}

/// The entries without those that share a field with Skerry's, if there are any. A shared field would stay in the
/// object after it has gone from the manifest.
pub fn without_sharers(metadata: &ObjectMeta) -> Option<Vec<&ManagedFieldsEntry>> {
    fn overlap(a: &Value, b: &Value) -> bool {
        let mut below = a.as_object().into_iter().flatten();
        is_leaf(a) && is_leaf(b)
            || below.any(|(step, a)| b.get(step).is_some_and(|b| overlap(a, b)))
    }
    let own = ours(metadata)?;
    let stays = |entry: &ManagedFieldsEntry, fields| {
        is_ours(entry) || entry.subresource.is_some() || !overlap(own, fields)
    };
    let kept = Vec::from_iter(
        entries(metadata)
            .filter(|(entry, fields)| stays(entry, fields))
            .map(|(entry, _)| entry),
    );
    (kept.len() < entries(metadata).count()).then_some(kept)
}

/// `None` if every field of `manifest` is still Skerry's. Otherwise, those that are not and now have another value.
pub fn lost(manifest: &Value, metadata: &ObjectMeta, live: &Value) -> Option<Vec<DriftedField>> {
    let mut lost = Vec::new();
    Cursor {
        path: String::new(),
        owners: Owners::of(metadata),
    }
    .walk(manifest, live, &mut lost);
    (!lost.is_empty()).then(|| lost.into_iter().flatten().take(FIELDS_KEPT).collect())
}

/// The path of the first place at which two values differ.
pub fn difference(a: &Value, b: &Value) -> Option<String> {
    let below = match (a, b) {
        _ if a == b => return None,
        (Value::Object(x), Value::Object(y)) => x
            .keys()
            .chain(y.keys())
            .find_map(|name| Some(format!(".{name}{}", difference(&a[name], &b[name])?))),
        (Value::Array(x), Value::Array(y)) => x
            .iter()
            .zip(y)
            .enumerate()
            .find_map(|(i, (x, y))| Some(format!("[{i}]{}", difference(x, y)?))),
        _ => None,
    };
    below.or(Some(String::new()))
}

fn is_leaf(fields: &Value) -> bool {
    fields.as_object().is_some_and(serde_json::Map::is_empty)
}

/// One place in a manifest, and what each manager lists there.
struct Cursor<'a> {
    path: String,
    owners: Owners<'a>,
}

impl Cursor<'_> {
    fn walk(&self, wanted: &Value, live: &Value, lost: &mut Vec<Option<DriftedField>>) {
        let is_empty = is_leaf(wanted) || wanted.as_array().is_some_and(Vec::is_empty);
        let is_whole = self.owners.own.is_some() && self.owners.is_atomic();
        if is_empty || is_whole || IDENTITY.contains(&self.path.as_str()) {
            return;
        }
        let taker = self
            .owners
            .others
            .iter()
            .find(|(_, fields)| is_leaf(fields));
        let is_gone = self.owners.is_unowned() && self.path != "metadata";
        match wanted {
            _ if self.owners.own.is_none() && (is_gone || taker.is_some()) => {
                let field = DriftedField {
                    path: self.path.clone(),
                    manager: taker.map_or("", |it| it.0).into(),
                };
                lost.push(Some(field).filter(|_| !satisfies(live, wanted)));
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    let path = if self.path.is_empty() {
                        name.clone()
                    } else {
                        format!("{}.{name}", self.path)
                    };
                    Self {
                        path,
                        owners: self.owners.field(name),
                    }
                    .walk(field, &live[name], lost);
                }
            }
            Value::Array(items) => {
                for (i, item) in items.iter().enumerate() {
                    let which = item["name"]
                        .as_str()
                        .map_or_else(|| i.to_string(), |name| format!("name={name}"));
                    let namesake = live
                        .as_array()
                        .and_then(|all| all.iter().find(|it| it["name"] == item["name"]));
                    let live = if item["name"].is_null() {
                        &live[i]
                    } else {
                        namesake.unwrap_or(&Value::Null)
                    };
                    let path = format!("{}[{which}]", self.path);
                    Self {
                        path,
                        owners: self.owners.item(item),
                    }
                    .walk(item, live, lost);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests;
