//! Evaluates one CEL expression of a kind rule against a live object.
//!
//! A kind rule tells Skerry how to treat a custom kind. A user writes one as a `KindRule`, and
//! Skerry ships others.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{Context, Env};
use serde_json::Value;

use super::{compile::compile, cost::CostEstimator};

/// One health expression of a kind rule.
#[derive(Clone, Copy)]
pub(super) struct Expression<'a> {
    /// The CEL text, in which the object is `self`.
    pub source: &'a str,
    pub origin: Origin,
}

/// Which rule an expression comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// A `KindRule` that a user wrote.
    User,
    /// A rule that is shipped with Skerry.
    Shipped,
}

/// Why an expression has no value for an object.
pub(super) enum EvaluationError {
    /// The object lacks the field of this name, since its controller has not written it yet.
    MissingField(String),
    /// The expression is wrong, or too costly for this object, as the message says.
    Invalid(String),
}

impl Expression<'_> {
    pub fn evaluate(self, object: &Value) -> Result<cel::Value, EvaluationError> {
        static STANDARD_LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| Env::stdlib().into());
        let compiled = compile(self.source).map_err(EvaluationError::Invalid)?;
        // A shipped expression passes over each list only a few times. The estimate is far above
        // that cost, and would refuse a large but healthy object.
        if self.origin == Origin::User {
            CostEstimator::for_object(object)
                .check(&compiled)
                .map_err(EvaluationError::Invalid)?;
        }
        let mut context = Context::with_env(STANDARD_LIBRARY.clone());
        context.add_variable_from_value("self", to_cel(object));
        context.resolve(&compiled).map_err(|error| match error {
            cel::ExecutionError::NoSuchKey(name) => EvaluationError::MissingField(name.to_string()),
            other => EvaluationError::Invalid(other.to_string()),
        })
    }

    /// Evaluates an expression that must give true or false.
    pub fn is_true(self, object: &Value) -> Result<bool, EvaluationError> {
        match self.evaluate(object)? {
            cel::Value::Bool(result) => Ok(result),
            _ => Err(EvaluationError::Invalid(
                "it gives neither true nor false".into(),
            )),
        }
    }

    /// How an object's health message refers to the rule that holds this expression.
    pub fn rule_name(self) -> &'static str {
        match self.origin {
            Origin::Shipped => "the shipped rule for its kind",
            Origin::User => "its KindRule",
        }
    }
}

/// Converts JSON to CEL, and leaves out the fields that are null. CEL tells signed from unsigned
/// integers, so every integer becomes a signed one, as in Kubernetes.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_f64().unwrap_or(0.0).into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(name, field)| (name.clone(), to_cel(field)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}
