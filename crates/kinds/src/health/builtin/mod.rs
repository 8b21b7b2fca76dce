//! The health checks of the built-in kinds, and the helpers with which they read conditions.
//!
//! Each check takes a live object, and the table of kinds says which check belongs to which kind.

pub(crate) mod cluster;
pub(crate) mod network;
pub(crate) mod storage;
pub(crate) mod workloads;

use serde_json::Value;
use skerry_model::{
    observed::status::{Health, State},
    text,
};

use super::progressing;
use crate::untyped::{items, string};

/// Ready if `is_ready`, and otherwise progressing with this message.
fn ready_if(is_ready: bool, otherwise: impl Into<String>) -> Health {
    if is_ready {
        Health::READY
    } else {
        progressing(otherwise)
    }
}

/// The object's condition of this type, if it has this status.
fn condition<'a>(object: &'a Value, condition_type: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == condition_type && condition["status"] == status)
}

/// A health in this state, whose message is the condition's message, or else its reason or type.
fn explained_by(state: State, condition: &Value) -> Health {
    let message = ["message", "reason", "type"]
        .into_iter()
        .map(|field| string(&condition[field]))
        .find(|message| !message.is_empty());
    Health::new(state, text::sanitize(message.unwrap_or_default()))
}

/// Ready if the object's condition of this type is true, and otherwise progressing.
fn ready_if_condition(object: &Value, condition_type: &str) -> Health {
    if condition(object, condition_type, "True").is_some() {
        return Health::READY;
    }
    let unmet = condition(object, condition_type, "False")
        .or_else(|| condition(object, condition_type, "Unknown"));
    match unmet {
        Some(unmet) => explained_by(State::Progressing, unmet),
        None => progressing(format!("it has no {condition_type} condition yet")),
    }
}
