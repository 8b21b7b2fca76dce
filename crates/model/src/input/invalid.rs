//! The error for invalid input. Like Kubernetes' `field.ErrorList`, it names each field that is
//! wrong and says why.

use std::fmt::{self, Display};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::text;

/// One thing that is wrong with an input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// A path such as `spec.replicas.preferences[0].min`. It is empty for the input as a whole.
    pub field: String,
    pub message: String,
}

impl Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.field.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{}: {}", self.field, self.message)
        }
    }
}

/// The violations found in one input. A validator starts with an empty list, adds to it, and ends
/// with [`Invalid::into_result`].
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
pub struct Invalid(pub Vec<Violation>);

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let violations: Vec<String> = self.0.iter().map(Violation::to_string).collect();
        f.write_str(&violations.join("; "))
    }
}

impl Invalid {
    /// Further violations are dropped, so that the error fits in a reply.
    const MAX_VIOLATIONS: usize = 8;

    /// An error with one violation.
    pub fn at(field: impl Into<String>, message: impl Display) -> Self {
        let mut invalid = Self::default();
        invalid.add(field, message);
        invalid
    }

    pub fn add(&mut self, field: impl Into<String>, message: impl Display) {
        if self.0.len() < Self::MAX_VIOLATIONS {
            self.0.push(Violation {
                field: text::sanitize(&field.into()),
                message: text::sanitize(&message.to_string()),
            });
        }
    }

    /// Adds the violations from validating a part of the input, with `prefix` before their paths.
    pub fn nest(&mut self, prefix: &str, part: Result<(), Invalid>) {
        let Err(Invalid(violations)) = part else {
            return;
        };
        for Violation { field, message } in violations {
            let dot = if prefix.is_empty() || field.is_empty() || field.starts_with('[') {
                ""
            } else {
                "."
            };
            self.add(format!("{prefix}{dot}{field}"), message);
        }
    }

    /// The same violations, with `prefix` before their paths.
    pub fn under(self, prefix: &str) -> Self {
        let mut outer = Self::default();
        outer.nest(prefix, Err(self));
        outer
    }

    /// Fails if there is any violation.
    pub fn into_result(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

/// Deserializes a JSON value. The error names the path of the field that does not fit.
pub fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, Invalid> {
    // Tracking the path is costly and only an error needs it, so the first attempt does without.
    if let Ok(typed) = T::deserialize(value) {
        return Ok(typed);
    }
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string();
        let field = if path == "." { "" } else { &path };
        Invalid::at(field, reword(&error.inner().to_string()))
    })
}

/// Rewords one of serde's messages for users. Serde speaks of Rust's types, and lists every
/// alternative where the nearest one would help more.
fn reword(message: &str) -> String {
    // Serde puts the unknown word in backticks, followed by each word that it expected.
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    if let [unknown, expected @ ..] = &quoted[..] {
        if message.starts_with("unknown field") {
            return format!("unknown field{}", hint(unknown, expected));
        }
        if message.starts_with("unknown variant") {
            return format!("unknown value {unknown:?}{}", hint(unknown, expected));
        }
    }
    match message.split_once(", expected ") {
        Some((found, "u32")) => format!("{found}, expected a whole number, 0 or more"),
        Some((found, "a sequence")) => format!("{found}, expected a list"),
        Some((found, expected)) if expected.starts_with("struct ") => {
            format!("{found}, expected a mapping")
        }
        _ => message.into(),
    }
}

/// Suggests the expected word that is nearest to `unknown`, or lists them all if none is near.
fn hint(unknown: &str, expected: &[&str]) -> String {
    let suggestion = text::suggestion(unknown, expected.iter().copied());
    if suggestion.is_empty() {
        format!("; expected one of {}", expected.join(", "))
    } else {
        suggestion
    }
}
