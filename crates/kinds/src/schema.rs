//! Checks a built-in manifest against Kubernetes' own schema, so that a typo is refused before anything is stored.
//!
//! Parsing into typed structs would not do: they drop unknown fields without a word.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use serde_json::Value;
use skerry_model::{Invalid, quantity::Quantity, text};

pub(crate) type Schema = fn() -> Arc<Value>;

pub(crate) fn of<K: schemars::JsonSchema>() -> Arc<Value> {
    static BUILT: LazyLock<Mutex<HashMap<String, Arc<Value>>>> = LazyLock::new(Mutex::default);
    BUILT
        .lock()
        .entry(K::schema_name().into())
        .or_insert_with(|| Arc::new(schemars::schema_for!(K).into()))
        .clone()
}

pub(crate) fn check(
    schema: &Value,
    manifest: &Value,
    allow_unknown_fields: bool,
) -> Result<(), Invalid> {
    Walk {
        definitions: &schema["$defs"],
        allow_unknown_fields,
    }
    .value(schema, manifest)
}

struct Walk<'a> {
    definitions: &'a Value,
    allow_unknown_fields: bool,
}

impl Walk<'_> {
    fn value(&self, schema: &Value, value: &Value) -> Result<(), Invalid> {
        if let Some(name) = schema["$ref"]
            .as_str()
            .and_then(|reference| reference.rsplit('/').next())
        {
            return match name.rsplit('.').next() {
                Some("Quantity") => Quantity::from_json(value)
                    .map(drop)
                    .map_err(|error| Invalid::at("", error)),
                Some("IntOrString") if value.is_i64() || value.is_string() => Ok(()),
                Some("IntOrString") => Err(mismatch("an integer or a string", value)),
                _ => self.value(&self.definitions[name], value),
            };
        }
        let mut invalid = Invalid::default();
        match (schema["type"].as_str(), value) {
            (Some("object"), Value::Object(fields)) => {
                for (name, field) in fields {
                    invalid.nest(name, self.field(schema, name, field));
                }
            }
            (Some("array"), Value::Array(items)) => {
                for (i, item) in items.iter().enumerate() {
                    invalid.nest(&format!("[{i}]"), self.value(&schema["items"], item));
                }
            }
            (Some("integer"), Value::Number(number)) if number.is_i64() => {}
            (Some("string"), Value::String(_)) | (Some("boolean"), Value::Bool(_)) => {}
            (Some("number"), Value::Number(_)) | (None, _) => {}
            (Some(expected), _) => {
                let expected = match expected {
                    "object" => "a mapping",
                    "array" => "a list",
                    "integer" => "an integer",
                    "boolean" => "true or false",
                    "string" => "a string",
                    _ => "a number",
                };
                return Err(mismatch(expected, value));
            }
        }
        invalid.into_result()
    }

    fn field(&self, parent: &Value, name: &str, value: &Value) -> Result<(), Invalid> {
        let Some(known) = parent["properties"].as_object() else {
            return self.value(&parent["additionalProperties"], value);
        };
        match known.get(name) {
            Some(schema) => self.value(schema, value),
            None if self.allow_unknown_fields => Ok(()),
            None => {
                let hint = Some(text::suggestion(name, known.keys().map(String::as_str)))
                    .filter(|h| !h.is_empty());
                let newer = || {
                    " in Kubernetes 1.34; if your clusters know it, use --allow-unknown-fields"
                        .into()
                };
                Err(Invalid::at(
                    "",
                    format!("unknown field{}", hint.unwrap_or_else(newer)),
                ))
            }
        }
    }
}

/// Names the type found and never the value, which may be a secret.
fn mismatch(expected: &str, value: &Value) -> Invalid {
    let found = match value {
        Value::Null => "nothing",
        Value::Bool(_) => "true or false",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
    };
    let unquoted = expected == "a string" && (value.is_number() || value.is_boolean());
    Invalid::at(
        "",
        format!(
            "expected {expected}, found {found}{}",
            if unquoted { "; put it in quotes" } else { "" }
        ),
    )
}
