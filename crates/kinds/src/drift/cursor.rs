//! Walks a manifest, its live object and the object's `managedFields` side by side.
//!
//! A keyed list is one whose items server-side apply tells apart by key fields, as it tells
//! containers apart by name.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::{
    claim::ManagedPath,
    managed_fields::is_leaf,
    owners::{Owners, is_same_item},
};
use crate::untyped::items;

/// Points at the same field or list item in a manifest, in its live object and in `managedFields`.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    /// The value in the manifest, or null if it has none.
    pub wanted: &'a Value,
    /// The value in the live object, or null if it has none.
    pub live: &'a Value,
    pub owners: Owners<'a>,
    /// The path from the top of the object to here.
    pub path: ManagedPath,
}

/// An item of a live keyed list that the manifest lacks, and that an apply would leave in place
/// because it is not Skerry's alone.
pub(super) struct ForeignItem<'a> {
    /// The item's index in the live list.
    pub live_index: usize,
    pub cursor: Cursor<'a>,
}

impl<'a> Cursor<'a> {
    /// Points at the object as a whole.
    pub fn root(manifest: &'a Value, metadata: &'a ObjectMeta, live: &'a Value) -> Self {
        Self {
            wanted: manifest,
            live,
            owners: Owners::of(metadata),
            path: ManagedPath::default(),
        }
    }

    /// Points at a field of this map.
    pub fn field(&self, name: &str) -> Self {
        Self {
            wanted: &self.wanted[name],
            live: &self.live[name],
            owners: self.owners.field(name),
            path: self.path.join(format!("f:{name}")),
        }
    }

    /// Points at an item of this list, given its value on each side.
    fn item(&self, wanted: &'a Value, live: &'a Value) -> Self {
        let item = if live.is_null() { wanted } else { live };
        Self {
            wanted,
            live,
            owners: self.owners.item(item),
            path: self.path.join(self.owners.item_step(item)),
        }
    }

    /// The manifest's items of this list, each with its live counterpart. There are none if it is
    /// no keyed list.
    pub fn wanted_items(&self) -> Vec<Self> {
        let key_names = self.owners.key_names();
        if key_names.is_empty() {
            return Vec::new();
        }
        let mut cursors = Vec::new();
        for wanted in items(self.wanted) {
            let live = items(self.live)
                .iter()
                .find(|live| is_same_item(wanted, live, &key_names));
            cursors.push(self.item(wanted, live.unwrap_or(&Value::Null)));
        }
        cursors
    }

    /// The foreign items of this list. There are none if it is no keyed list.
    pub fn foreign_items(&self) -> Vec<ForeignItem<'a>> {
        let key_names = self.owners.key_names();
        if key_names.is_empty() {
            return Vec::new();
        }
        let mut foreign = Vec::new();
        for (live_index, live) in items(self.live).iter().enumerate() {
            let is_wanted = items(self.wanted)
                .iter()
                .any(|wanted| is_same_item(wanted, live, &key_names));
            if is_wanted {
                continue;
            }
            let cursor = self.item(&Value::Null, live);
            // A manager owns the item itself, and not just fields of it, if it lists the item as a
            // leaf or with the step `.`.
            let has_other_owner = cursor
                .owners
                .others
                .iter()
                .any(|other| is_leaf(other.field_set) || other.field_set.get(".").is_some());
            if cursor.owners.skerry.is_none() || has_other_owner {
                foreign.push(ForeignItem { live_index, cursor });
            }
        }
        foreign
    }

    /// The items of this keyed list in the order that an apply would give them, which is how the
    /// API server numbers them in an error. Each foreign item follows the item that precedes it in
    /// the live list.
    pub fn merged_items(&self) -> Vec<Self> {
        let mut merged = self.wanted_items();
        for ForeignItem { live_index, cursor } in self.foreign_items() {
            let predecessor = items(self.live)[..live_index]
                .iter()
                .rev()
                .find_map(|earlier| merged.iter().position(|item| item.live == earlier));
            merged.insert(predecessor.map_or(0, |position| position + 1), cursor);
        }
        merged
    }
}
