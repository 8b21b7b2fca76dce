//! The path of a field in a manifest, and reading and writing the field that it names.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Invalid, names::stored_as_text};

/// A path such as `.spec.replicas`, in the notation of a CRD's scale subresource. It leads only
/// through mappings, and never through a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FieldPath(String);

impl FieldPath {
    const MAX_STEPS: usize = 32;

    /// The path `.spec.replicas`.
    pub fn replicas() -> Self {
        Self("spec.replicas".into())
    }

    /// The name of each field on the path, outermost first.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('.')
    }

    /// The path without its leading dot, as messages show it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The field's value, or null if the object has no such field.
    pub fn get<'a>(&self, object: &'a Value) -> &'a Value {
        let mut field = object;
        for step in self.steps() {
            field = &field[step];
        }
        field
    }

    /// Sets the field. Anything on the path that is not a mapping is replaced by one.
    pub fn set(&self, object: &mut Value, value: Value) {
        let mut field = object;
        for step in self.steps() {
            if !field.is_object() {
                // Indexing a null for writing turns it into a mapping.
                *field = Value::Null;
            }
            field = &mut field[step];
        }
        *field = value;
    }

    /// Removes the field, and returns its value.
    pub fn take(&self, object: &mut Value) -> Option<Value> {
        let mut steps = self.steps();
        let last = steps.next_back()?;
        let mut parent = object;
        for step in steps {
            parent = parent.get_mut(step)?;
        }
        parent.as_object_mut()?.remove(last)
    }

    /// Fails unless the path names a field inside the top-level field `top`, such as `spec`.
    pub fn require_under(&self, top: &str) -> Result<(), Invalid> {
        match self.0.split_once('.') {
            Some((first, _)) if first == top => Ok(()),
            _ => Err(Invalid::at("", format!("expected a field under .{top}"))),
        }
    }
}

/// The error for text that is not a [`FieldPath`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a path such as .spec.replicas")]
pub struct BadPath(String);

impl FromStr for FieldPath {
    type Err = BadPath;

    fn from_str(text: &str) -> Result<Self, BadPath> {
        let path = Self(text.strip_prefix('.').unwrap_or(text).into());
        if path.steps().all(is_field_name) && path.steps().count() <= Self::MAX_STEPS {
            Ok(path)
        } else {
            Err(BadPath(text.into()))
        }
    }
}

fn is_field_name(step: &str) -> bool {
    !step.is_empty()
        && step
            .chars()
            .all(|c| c.is_alphanumeric() || "-_".contains(c))
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ".{}", self.0)
    }
}

stored_as_text!(FieldPath);
