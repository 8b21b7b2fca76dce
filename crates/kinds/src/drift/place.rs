//! Walks a manifest, its live object and the object's `managedFields` side by side.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::{
    claim::ManagedPath,
    is_leaf,
    owners::{Owners, is_same_item},
};

/// One place in all three. A side that has nothing there is null.
#[derive(Clone)]
pub(super) struct Place<'a> {
    pub wanted: &'a Value,
    pub live: &'a Value,
    pub owners: Owners<'a>,
    pub path: ManagedPath,
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl<'a> Place<'a> {
    pub fn root(manifest: &'a Value, metadata: &'a ObjectMeta, live: &'a Value) -> Self {
        Self {
            wanted: manifest,
            live,
            owners: Owners::of(metadata),
            path: ManagedPath::default(),
        }
    }

    pub fn field(&self, name: &str) -> Self {
        Self {
            wanted: &self.wanted[name],
            live: &self.live[name],
            owners: self.owners.field(name),
            path: self.path.join(format!("f:{name}")),
        }
    }

    fn item(&self, wanted: &'a Value, live: &'a Value) -> Self {
        let item = if live.is_null() { wanted } else { live };
        Self {
            wanted,
            live,
            owners: self.owners.item(item),
            path: self.path.join(self.owners.item_step(item)),
        }
    }

    /// The manifest's items of a keyed list, each with its live counterpart. Empty for any other list.
    pub fn wanted_items(&self) -> Vec<Self> {
        let key_names = self.owners.key_names();
        if key_names.is_empty() {
            return Vec::new();
        }
        let mut places = Vec::new();
        for wanted in items(self.wanted) {
            let live = items(self.live)
                .iter()
                .find(|live| is_same_item(wanted, live, &key_names));
            places.push(self.item(wanted, live.unwrap_or(&Value::Null)));
        }
        places
    }

    /// The items of a keyed list that the manifest lacks and an apply would leave, each with its live index.
    pub fn foreign_items(&self) -> Vec<(usize, Self)> {
        let key_names = self.owners.key_names();
        let mut places = Vec::new();
        for (index, live) in items(self.live).iter().enumerate() {
            if key_names.is_empty()
                || items(self.wanted)
                    .iter()
                    .any(|wanted| is_same_item(wanted, live, &key_names))
            {
                continue;
            }
            let item = self.item(&Value::Null, live);
            let is_shared = item
                .owners
                .others
                .iter()
                .any(|(_, fields)| is_leaf(fields) || fields.get(".").is_some());
            if item.owners.own.is_none() || is_shared {
                places.push((index, item));
            }
        }
        places
    }

    /// The items of a keyed list in the order that an apply gives them, which is how a refusal numbers them.
    pub fn merged_items(&self) -> Vec<Self> {
        let mut merged = self.wanted_items();
        for (index, item) in self.foreign_items() {
            let mut earlier = items(self.live)[..index].iter().rev();
            let predecessor = earlier.find_map(|live| merged.iter().position(|it| it.live == live));
            merged.insert(predecessor.map_or(0, |position| position + 1), item);
        }
        merged
    }
}
