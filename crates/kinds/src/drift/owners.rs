//! Tells which field managers own one field or list item of a live object, from its
//! `managedFields`.
//!
//! Each manager's field set is a tree whose edges are called steps here. The step `f:NAME` leads to
//! a field, `k:{...}` to a list item by its keys, and `v:...` to a list item by its value. The step
//! `.` stands for the parent itself.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Map, Value};

use super::managed_fields::{entries, is_leaf, is_skerrys, skerrys_field_set};
use crate::untyped::port_protocol;

/// The managers that own one field or list item, or something below it.
#[derive(Clone)]
pub(super) struct Owners<'a> {
    /// Skerry's field set from here down, if it owns anything here.
    pub skerry: Option<&'a Value>,
    pub others: Vec<OtherOwner<'a>>,
}

/// A field manager other than Skerry.
#[derive(Clone, Copy)]
pub(super) struct OtherOwner<'a> {
    /// The manager's name, such as `kubectl-edit`.
    pub manager: &'a str,
    /// The part of the manager's field set from the present field down.
    pub field_set: &'a Value,
}

impl<'a> Owners<'a> {
    /// The owners of the object as a whole.
    pub fn of(metadata: &'a ObjectMeta) -> Self {
        let mut others = Vec::new();
        for (entry, field_set) in entries(metadata) {
            if !is_skerrys(entry) {
                let manager = entry.manager.as_deref().unwrap_or_default();
                others.push(OtherOwner { manager, field_set });
            }
        }
        Self {
            skerry: skerrys_field_set(metadata),
            others,
        }
    }

    /// The owners of a field of this map.
    pub fn field(&self, name: &str) -> Self {
        let step = format!("f:{name}");
        self.descend(|field_set| field_set.get(&step))
    }

    /// The owners of an item of this list.
    pub fn item(&self, item: &Value) -> Self {
        self.descend(|list| find_item(list, item).map(|(_, field_set)| field_set))
    }

    fn descend(&self, child_of: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        let mut others = Vec::new();
        for other in &self.others {
            if let Some(field_set) = child_of(other.field_set) {
                others.push(OtherOwner {
                    field_set,
                    ..*other
                });
            }
        }
        Self {
            skerry: self.skerry.and_then(child_of),
            others,
        }
    }

    fn field_sets(&self) -> impl Iterator<Item = &'a Value> {
        let others = self.others.iter().map(|other| other.field_set);
        self.skerry.into_iter().chain(others)
    }

    pub fn is_unowned(&self) -> bool {
        self.skerry.is_none() && self.others.is_empty()
    }

    /// Whether the value is owned as a whole, as a string or an atomic list is.
    pub fn is_atomic(&self) -> bool {
        !self.is_unowned() && self.field_sets().all(is_leaf)
    }

    /// The fields by which the items of this list are told apart. There are none if it is no keyed
    /// list.
    pub fn key_names(&self) -> Vec<String> {
        for step in self
            .field_sets()
            .filter_map(Value::as_object)
            .flat_map(Map::keys)
        {
            if let Some(Value::Object(key)) = item_key(step) {
                return key.keys().cloned().collect();
            }
        }
        Vec::new()
    }

    /// The step under which an item of this keyed list is listed, or would be if someone owned it.
    pub fn item_step(&self, item: &Value) -> String {
        if let Some((step, _)) = self.field_sets().find_map(|list| find_item(list, item)) {
            return step.clone();
        }
        let key: Value = self
            .key_names()
            .iter()
            .map(|name| (name, item[name].clone()))
            .collect();
        format!("k:{key}")
    }
}

/// The keys or the value by which a step names a list item.
fn item_key(step: &str) -> Option<Value> {
    let json = step
        .strip_prefix("k:")
        .or_else(|| step.strip_prefix("v:"))?;
    serde_json::from_str(json).ok()
}

/// Finds an item in the field set of a list, and returns its step and the field set below that.
fn find_item<'a>(list_field_set: &'a Value, item: &Value) -> Option<(&'a String, &'a Value)> {
    list_field_set
        .as_object()?
        .iter()
        .find(|(step, _)| match item_key(step) {
            Some(Value::Object(key)) => key.iter().all(|(name, value)| has_key(item, name, value)),
            Some(value) => value == *item,
            None => false,
        })
}

/// The API server gives a default to a key that an item leaves out. So an absent protocol matches
/// TCP, and any other absent key matches every value.
fn has_key(item: &Value, name: &str, value: &Value) -> bool {
    match item.get(name) {
        Some(own) => own == value,
        None => name != "protocol" || value == "TCP",
    }
}

/// Whether a live item is the one that a manifest's item names.
pub(super) fn is_same_item(wanted: &Value, live: &Value, key_names: &[String]) -> bool {
    key_names.iter().all(|name| match name.as_str() {
        "protocol" => port_protocol(wanted) == port_protocol(live),
        _ => wanted[name].is_null() || wanted[name] == live[name],
    })
}
