//! When an object is healthy in one member.

pub(crate) mod cluster;
pub(crate) mod conventions;
pub(crate) mod network;
pub(crate) mod storage;
pub(crate) mod workloads;

use serde_json::Value;
use skerry_model::{
    status::{Health, State},
    text,
};
pub(crate) use storage::PROVISIONER;
pub(crate) use workloads::budget;

pub(crate) const UNSEEN: &str = "its controller has not seen the change yet";

/// How the health of a kind is told.
#[derive(Clone, Copy)]
pub(crate) enum Check {
    /// The kind has no status, so an object is ready once it is applied.
    NoStatus,
    /// The kind has a status that says nothing about health, so an object is ready once it is applied.
    StatusWithoutHealth,
    Status(fn(&Value) -> Health),
    /// The kind is custom: a kind rule decides, or else the conventions.
    Custom,
}

pub(crate) fn waiting(message: impl Into<String>) -> Health {
    Health::new(State::Progressing, message)
}

pub(crate) fn ready_if(ready: bool, otherwise: impl Into<String>) -> Health {
    if ready {
        Health::READY
    } else {
        waiting(otherwise)
    }
}

/// The `observedGeneration` of a status or a condition. Some controllers write it as a string.
pub(crate) fn observed_generation(holder: &Value) -> Option<i64> {
    match &holder["observedGeneration"] {
        Value::String(digits) => digits.parse().ok(),
        other => other.as_i64(),
    }
}

fn condition<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    object["status"]["conditions"]
        .as_array()?
        .iter()
        .find(|c| c["type"] == name && c["status"] == status)
}

/// A state, with a condition's own words as the reason.
fn because(state: State, condition: &Value) -> Health {
    let said = ["message", "reason", "type"]
        .into_iter()
        .filter_map(|field| condition[field].as_str());
    Health::new(
        state,
        text::sanitize(
            said.into_iter()
                .find(|text| !text.is_empty())
                .unwrap_or_default(),
        ),
    )
}

/// Ready if the condition is true, and otherwise progressing.
fn ready_when(object: &Value, name: &str) -> Health {
    if condition(object, name, "True").is_some() {
        return Health::READY;
    }
    match condition(object, name, "False").or_else(|| condition(object, name, "Unknown")) {
        Some(unmet) => because(State::Progressing, unmet),
        None => waiting(format!("it has no {name} condition yet")),
    }
}

#[cfg(test)]
mod tests;
