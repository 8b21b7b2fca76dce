//! What is wrong with an input, field by field.

use std::fmt::{self, Display};

use serde::de::DeserializeOwned;
use serde_json::Value;

/// One fault, at a path such as `spec.replicas.preferences[0].min`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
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

/// The faults found so far. Only the first few are kept, so that the error fits in a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Violation::to_string).collect::<Vec<_>>().join("; "))]
pub struct Invalid(pub Vec<Violation>);

impl Invalid {
    const KEPT: usize = 8;

    pub fn at(field: impl Into<String>, message: impl Display) -> Self {
        let mut invalid = Self::default();
        invalid.add(field, message);
        invalid
    }

    pub fn add(&mut self, field: impl Into<String>, message: impl Display) {
        if self.0.len() < Self::KEPT {
            let (field, message) = (
                crate::text::sanitize(&field.into()),
                crate::text::sanitize(&message.to_string()),
            );
            self.0.push(Violation { field, message });
        }
    }

    /// Takes in the faults of a part that lies at `prefix`.
    pub fn nest(&mut self, prefix: &str, part: Result<(), Invalid>) {
        for Violation { field, message } in part.err().into_iter().flat_map(|invalid| invalid.0) {
            let dot = if prefix.is_empty() || field.is_empty() || field.starts_with('[') {
                ""
            } else {
                "."
            };
            self.add(format!("{prefix}{dot}{field}"), message);
        }
    }

    /// The same faults, as seen from the value that holds this one at `prefix`.
    pub fn under(self, prefix: &str) -> Self {
        let mut outer = Self::default();
        outer.nest(prefix, Err(self));
        outer
    }

    pub fn into_result(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

/// Reads a typed value, naming the path of the field that does not fit.
pub fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, Invalid> {
    // Tracking the path is costly, and only an error needs it.
    T::deserialize(value)
        .or_else(|_| serde_path_to_error::deserialize(value))
        .map_err(|error| {
            let path = error.path().to_string();
            Invalid::at(
                if path == "." { "" } else { &path },
                reword(&error.inner().to_string()),
            )
        })
}

/// serde speaks of Rust's types, and lists every alternative where the nearest one would help more.
fn reword(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let what = match quoted.next() {
        Some(field) if message.starts_with("unknown field") => {
            Some((field, "unknown field".to_owned()))
        }
        Some(value) if message.starts_with("unknown variant") => {
            Some((value, format!("unknown value {value:?}")))
        }
        _ => None,
    };
    if let Some((word, what)) = what {
        let hint = crate::text::suggestion(word, quoted.clone());
        let all = || {
            format!(
                "; expected one of {}",
                quoted.collect::<Vec<_>>().join(", ")
            )
        };
        return format!("{what}{}", if hint.is_empty() { all() } else { hint });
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
