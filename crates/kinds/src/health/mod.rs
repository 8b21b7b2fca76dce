//! Tells from a live object whether it is healthy in one member cluster.
//!
//! Each built-in kind has a function in `builtin`. A custom resource is judged by the CEL
//! expressions in the rule that a user or Skerry gives for its kind (`cel_rule`), or else by the
//! `conventions` that operators share. The [`Interpreter`](crate::status::interpreter::Interpreter)
//! chooses among the three.

pub(crate) mod builtin;
pub(crate) mod cel_rule;
pub(crate) mod conventions;
pub mod pods;
pub mod run;

use serde_json::Value;
use skerry_model::observed::status::{Health, State};

/// The message for an object whose status describes an earlier generation of its spec.
pub(crate) const GENERATION_NOT_OBSERVED: &str = "its controller has not seen the change yet";

pub(crate) fn progressing(message: impl Into<String>) -> Health {
    Health::new(State::Progressing, message)
}

/// The `observedGeneration` of a status or a condition. Some controllers write it as a string.
pub(crate) fn observed_generation(status_or_condition: &Value) -> Option<i64> {
    match &status_or_condition["observedGeneration"] {
        Value::String(digits) => digits.parse().ok(),
        other => other.as_i64(),
    }
}
