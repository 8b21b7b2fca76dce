//! Reads `managedFields` at one place in an object: who lists it, and under which step.
//!
//! In that tree `f:NAME` is a field, `k:{...}` a list item by its keys, `v:...` one by its value, and `.` the parent.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Map, Value};

use super::{entries, is_leaf, is_ours, ours};

/// What each manager lists at one place.
#[derive(Clone)]
pub(super) struct Owners<'a> {
    pub own: Option<&'a Value>,
    /// By the manager's name.
    pub others: Vec<(&'a str, &'a Value)>,
}

impl<'a> Owners<'a> {
    pub fn of(metadata: &'a ObjectMeta) -> Self {
        let mut others = Vec::new();
        for (entry, fields) in entries(metadata) {
            if !is_ours(entry) {
                others.push((entry.manager.as_deref().unwrap_or_default(), fields));
            }
        }
        Self {
            own: ours(metadata),
            others,
        }
    }

    pub fn field(&self, name: &str) -> Self {
        let step = format!("f:{name}");
        self.descend(|fields| fields.get(&step))
    }

    pub fn item(&self, item: &Value) -> Self {
        self.descend(|list| find_item(list, item).map(|(_, fields)| fields))
    }

    fn descend(&self, step: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        let others = self
            .others
            .iter()
            .filter_map(|(manager, fields)| Some((*manager, step(fields)?)))
            .collect();
        Self {
            own: self.own.and_then(step),
            others,
        }
    }

    fn all(&self) -> impl Iterator<Item = &'a Value> {
        self.own
            .into_iter()
            .chain(self.others.iter().map(|(_, fields)| *fields))
    }

    pub fn is_unowned(&self) -> bool {
        self.own.is_none() && self.others.is_empty()
    }

    /// Whether it is owned as a whole, like a string or an atomic list.
    pub fn is_atomic(&self) -> bool {
        !self.is_unowned() && self.all().all(is_leaf)
    }

    /// The fields by which the items of this list are told apart. Empty if it is no keyed list.
    pub fn key_names(&self) -> Vec<String> {
        for step in self.all().filter_map(Value::as_object).flat_map(Map::keys) {
            if let Some(Value::Object(key)) = item_key(step) {
                return key.keys().cloned().collect();
            }
        }
        Vec::new()
    }

    /// The step under which an item of this keyed list is listed, or would be.
    pub fn item_step(&self, item: &Value) -> String {
        if let Some((step, _)) = self.all().find_map(|list| find_item(list, item)) {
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

fn item_key(step: &str) -> Option<Value> {
    let json = step
        .strip_prefix("k:")
        .or_else(|| step.strip_prefix("v:"))?;
    serde_json::from_str(json).ok()
}

/// A key that the manifest leaves out, such as a protocol, is defaulted.
fn find_item<'a>(list: &'a Value, item: &Value) -> Option<(&'a String, &'a Value)> {
    let agrees = |(name, value): (&String, &Value)| match item.get(name) {
        Some(own) => own == value,
        None => name != "protocol" || value == "TCP",
    };
    list.as_object()?
        .iter()
        .find(|(step, _)| match item_key(step) {
            Some(Value::Object(key)) => key.iter().all(agrees),
            Some(value) => value == *item,
            None => false,
        })
}

/// Whether a live item is the one that a manifest's item names.
pub(super) fn is_same_item(wanted: &Value, live: &Value, key_names: &[String]) -> bool {
    key_names.iter().all(|name| match name.as_str() {
        "protocol" => crate::repeated::protocol(wanted) == crate::repeated::protocol(live),
        _ => wanted[name].is_null() || wanted[name] == live[name],
    })
}
