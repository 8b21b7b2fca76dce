//! Reads the YAML and JSON files that kubectl reads, and gives them the meaning that kubectl does.
//!
//! Every reader here measures its input before it builds any value, so that a small file cannot
//! take a great deal of memory.

mod parse;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde_json::Value;

use super::size::{self, Size, TooLarge};
use crate::limits;

/// One object, or other document, from a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// The line on which it, or the list that holds it, starts.
    pub line: u64,
    pub value: Value,
    /// The first line on which a mapping in it repeats a key.
    pub repeated_key: Option<u64>,
}

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NotText,
    #[error("{0}")]
    Syntax(String),
    /// The document that starts on this line is not a mapping, or is a list with bad `items`.
    #[error("line {0}: expected a Kubernetes object, with apiVersion and kind")]
    NotAnObject(u64),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
}

/// How many values may still be read, from one file or from several together.
pub struct ValueBudget {
    limit: usize,
    left: usize,
}

impl ValueBudget {
    /// A budget of which nothing has been spent.
    pub fn of(values: usize) -> Self {
        Self {
            limit: values,
            left: values,
        }
    }

    fn spend(&mut self, values: usize) -> Result<(), TooLarge> {
        self.left = self
            .left
            .checked_sub(values)
            .ok_or(TooLarge::Values(self.limit))?;
        Ok(())
    }
}

/// Reads every Kubernetes object in a file. Empty documents are dropped, and a `List` gives its
/// items. If a mapping repeats a key, the last value counts.
pub fn read(bytes: &[u8]) -> Result<Vec<Document>, ReadError> {
    read_within(bytes, &mut ValueBudget::of(limits::INPUT_VALUES))
}

/// Does what [`read`] does, and charges the values to the caller's budget.
pub fn read_within(bytes: &[u8], budget: &mut ValueBudget) -> Result<Vec<Document>, ReadError> {
    let mut objects = Vec::new();
    for document in read_documents(bytes, budget, parse::yaml_noting_repeated_keys)? {
        push_objects(document, &mut objects)?;
    }
    Ok(objects)
}

/// Reads every document in a small file, whether or not it is a Kubernetes object. A YAML mapping
/// that repeats a key is refused.
pub fn read_values(bytes: &[u8]) -> Result<Vec<Document>, ReadError> {
    let mut budget = ValueBudget::of(limits::OBJECT_VALUES);
    read_documents(bytes, &mut budget, parse::yaml_refusing_repeated_keys)
}

/// Decodes a file as UTF-8, or as UTF-16 if it starts with that byte order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, ReadError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        Err(ReadError::NotText)
    } else {
        Ok(text)
    }
}

/// Reads a file as a stream of JSON documents if it is one, and otherwise with `parse_yaml`.
fn read_documents(
    bytes: &[u8],
    budget: &mut ValueBudget,
    parse_yaml: fn(&str) -> parse::YamlResult,
) -> Result<Vec<Document>, ReadError> {
    let text = decode(bytes)?;
    let values_if_json = Size::of_json(text.as_bytes(), budget.left).values;
    let fits_as_json = values_if_json <= budget.left;
    if !fits_as_json && text.trim_start().starts_with(['{', '[']) {
        return Err(TooLarge::Values(budget.limit).into());
    }
    // JSON objects may follow one another with no separator, which YAML does not allow.
    let mut documents = if fits_as_json && let Some(documents) = parse::json_stream(&text) {
        budget.spend(values_if_json)?;
        documents
    } else {
        budget.spend(size::yaml_values(&text, budget.left))?;
        parse_yaml(&text).map_err(|error| {
            ReadError::Syntax(error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
        })?
    };
    for document in &mut documents {
        convert_whole_floats(&mut document.value);
    }
    Ok(documents)
}

/// Turns numbers such as `1e3` and `2.0` into integers, which is how kubectl sends them.
fn convert_whole_floats(value: &mut Value) {
    const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && float.abs() <= MAX_EXACT_INTEGER
            {
                *value = Value::from(float as i64);
            }
        }
        Value::Array(items) => {
            for item in items {
                convert_whole_floats(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                convert_whole_floats(field);
            }
        }
        _ => {}
    }
}

/// Adds a document to `objects`. For a Kubernetes list, it adds each of the items instead.
fn push_objects(mut document: Document, objects: &mut Vec<Document>) -> Result<(), ReadError> {
    let line = document.line;
    if document.value.is_null() {
        return Ok(());
    }
    if !document.value.is_object() {
        return Err(ReadError::NotAnObject(line));
    }
    let Some(item_kind) = list_item_kind(&document.value) else {
        objects.push(document);
        return Ok(());
    };
    let items = match document.value["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(ReadError::NotAnObject(line)),
    };
    for mut item in items {
        // The items of a typed list, as an API server returns it, do not repeat their type.
        if !item_kind.is_empty()
            && let Some(fields) = item.as_object_mut()
        {
            fields
                .entry("kind")
                .or_insert_with(|| item_kind.as_str().into());
            fields
                .entry("apiVersion")
                .or_insert_with(|| document.value["apiVersion"].clone());
        }
        // Only the first item carries the list's repeated key, so that it is reported once.
        let repeated_key = document.repeated_key.take();
        push_objects(
            Document {
                line,
                value: item,
                repeated_key,
            },
            objects,
        )?;
    }
    Ok(())
}

/// The kind of a list's items: "Pod" for a `PodList`, and empty for a plain `List`. It is `None`
/// for any other object, even one such as an `AllowList` that has no `items`.
fn list_item_kind(object: &Value) -> Option<String> {
    let item_kind = object["kind"].as_str()?.strip_suffix("List")?;
    if item_kind.is_empty() || object.get("items").is_some() {
        Some(item_kind.to_owned())
    } else {
        None
    }
}

/// Parses JSON that a user has sent, if it is within `max_values` and the limit on nesting.
pub fn from_input(bytes: &[u8], max_values: usize) -> Result<Value, ReadError> {
    Size::of_json(bytes, max_values).check(max_values)?;
    parse::json(bytes)
}

/// Parses a stored manifest. Only its nesting is checked, because an earlier release may have
/// accepted it under wider limits.
pub fn from_json(bytes: &[u8]) -> Result<Value, ReadError> {
    check_nesting(Size::of_json(bytes, usize::MAX))?;
    parse::json(bytes)
}

/// Fails if [`from_json`] would not read a document of this size.
pub fn check_nesting(size: Size) -> Result<(), TooLarge> {
    if size.depth > limits::NESTING {
        Err(TooLarge::Depth)
    } else {
        Ok(())
    }
}

/// Removes each null field, since in Kubernetes a null means "unset". Null items of a list stay.
pub fn strip_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                strip_nulls(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                strip_nulls(item);
            }
        }
        _ => {}
    }
}
