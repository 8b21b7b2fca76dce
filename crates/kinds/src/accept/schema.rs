//! Checks the manifest of a built-in kind against Kubernetes' own schema, so that a typo is refused
//! before anything is stored.
//!
//! Parsing into typed structs would not do, since they silently drop unknown fields.

use serde_json::{Map, Value};
use skerry_model::{Invalid, kubernetes::quantity::Quantity, text};

/// What to do with a field that the schema does not have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnknownFields {
    Refuse,
    /// The field is accepted, since the member clusters may run a newer Kubernetes, which knows the
    /// field.
    Allow,
}

/// Checks the name and the type of every field of a manifest against a JSON schema.
pub(super) fn check(
    schema: &Value,
    manifest: &Value,
    unknown_fields: UnknownFields,
) -> Result<(), Invalid> {
    let checker = Checker {
        definitions: &schema["$defs"],
        unknown_fields,
    };
    checker.check_value(schema, manifest)
}

/// Walks a manifest and its schema side by side.
struct Checker<'a> {
    /// The named schemas that a `$ref` may refer to.
    definitions: &'a Value,
    unknown_fields: UnknownFields,
}

impl Checker<'_> {
    fn check_value(&self, schema: &Value, value: &Value) -> Result<(), Invalid> {
        if let Some(reference) = schema["$ref"].as_str()
            && let Some(name) = reference.rsplit('/').next()
        {
            return self.check_against_definition(name, value);
        }
        let Some(expected_type) = schema["type"].as_str() else {
            return Ok(());
        };
        let mut invalid = Invalid::default();
        match (expected_type, value) {
            ("object", Value::Object(fields)) => {
                for (name, field) in fields {
                    invalid.nest(name, self.check_field(schema, name, field));
                }
            }
            ("array", Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    invalid.nest(
                        &format!("[{index}]"),
                        self.check_value(&schema["items"], item),
                    );
                }
            }
            ("integer", Value::Number(number)) if number.is_i64() => {}
            ("string", Value::String(_))
            | ("boolean", Value::Bool(_))
            | ("number", Value::Number(_)) => {}
            _ => return Err(type_mismatch(describe_type(expected_type), value)),
        }
        invalid.into_result()
    }

    /// Checks a value against a named schema. A Quantity and an IntOrString may each be a number or
    /// a string, so they have checks of their own.
    fn check_against_definition(&self, name: &str, value: &Value) -> Result<(), Invalid> {
        match name.rsplit('.').next() {
            Some("Quantity") => Quantity::from_json(value)
                .map(drop)
                .map_err(|error| Invalid::at("", error)),
            Some("IntOrString") if value.is_i64() || value.is_string() => Ok(()),
            Some("IntOrString") => Err(type_mismatch("an integer or a string", value)),
            _ => self.check_value(&self.definitions[name], value),
        }
    }

    fn check_field(&self, parent_schema: &Value, name: &str, value: &Value) -> Result<(), Invalid> {
        // A map such as `labels` has no fixed fields, and one schema for all its values.
        let Some(properties) = parent_schema["properties"].as_object() else {
            return self.check_value(&parent_schema["additionalProperties"], value);
        };
        match properties.get(name) {
            Some(schema) => self.check_value(schema, value),
            None if self.unknown_fields == UnknownFields::Allow => Ok(()),
            None => Err(unknown_field(name, properties)),
        }
    }
}

fn unknown_field(name: &str, properties: &Map<String, Value>) -> Invalid {
    let mut hint = text::suggestion(name, properties.keys().map(String::as_str));
    if hint.is_empty() {
        hint = " in Kubernetes 1.34; if your clusters know it, use --allow-unknown-fields".into();
    }
    Invalid::at("", format!("unknown field{hint}"))
}

/// A JSON schema's type, in the words of someone who writes YAML.
fn describe_type(schema_type: &str) -> &'static str {
    match schema_type {
        "object" => "a mapping",
        "array" => "a list",
        "integer" => "an integer",
        "boolean" => "true or false",
        "string" => "a string",
        _ => "a number",
    }
}

/// The error for a value of the wrong type. It names the type and never the value, which may be a
/// secret.
fn type_mismatch(expected: &str, value: &Value) -> Invalid {
    let found = match value {
        Value::Null => "nothing",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
    };
    let lacks_quotes = expected == "a string" && (value.is_number() || value.is_boolean());
    let hint = if lacks_quotes {
        "; put it in quotes"
    } else {
        ""
    };
    Invalid::at("", format!("expected {expected}, found {found}{hint}"))
}
