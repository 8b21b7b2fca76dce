//! Calls the JSON and YAML parsers with kubectl's options, and records where each document starts.
//!
//! The caller has already measured the text against the limits.

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::{Document, ReadError};
use crate::limits;

/// The documents of a YAML stream, or the parser's error.
pub(super) type YamlResult = Result<Vec<Document>, Box<serde_saphyr::Error>>;

/// Parses one JSON document, whose depth the caller has checked.
pub(super) fn json(bytes: &[u8]) -> Result<Value, ReadError> {
    let not_json = |error: serde_json::Error| ReadError::Syntax(format!("not JSON: {error}"));
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    // serde_json's own limit on nesting is one level short of Skerry's.
    parser.disable_recursion_limit();
    let value = Value::deserialize(&mut parser).map_err(not_json)?;
    parser.end().map_err(not_json)?;
    Ok(value)
}

/// Parses JSON documents that follow one another. Returns `None` if the text is anything else.
pub(super) fn json_stream(text: &str) -> Option<Vec<Document>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut documents = Vec::new();
    let mut line = 1;
    let mut previous_start = 0;
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[previous_start..start].matches('\n').count() as u64;
        previous_start = start;
        let Some(value) = stream.next() else {
            return Some(documents);
        };
        documents.push(Document {
            line,
            value: value.ok()?,
            repeated_key: None,
        });
    }
}

/// Parses a YAML stream, and fails if a mapping repeats a key.
pub(super) fn yaml_refusing_repeated_keys(text: &str) -> YamlResult {
    yaml_stream(text, DuplicateKeyPolicy::Error)
}

/// Parses a YAML stream in which the last value of a repeated key counts, and notes in each
/// document the first line that repeats one.
pub(super) fn yaml_noting_repeated_keys(text: &str) -> YamlResult {
    if let Ok(documents) = yaml_refusing_repeated_keys(text) {
        return Ok(documents);
    }
    let mut documents = yaml_stream(text, DuplicateKeyPolicy::LastWins)?;
    // The parser reports a repeated key only by failing, so each document is parsed again by
    // itself.
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    for document in documents.iter_mut().rev() {
        let lines_before = document.line.saturating_sub(1);
        let own_lines = lines.split_off(lines.len().min(lines_before as usize));
        if let Err(error) = yaml_refusing_repeated_keys(&own_lines.concat())
            && let serde_saphyr::Error::DuplicateMappingKey { location, .. } = *error
        {
            document.repeated_key = Some(lines_before + location.line());
        }
    }
    Ok(documents)
}

fn yaml_stream(text: &str, duplicate_keys: DuplicateKeyPolicy) -> YamlResult {
    let mut options = serde_saphyr::Options::default();
    options.duplicate_keys = duplicate_keys;
    options.legacy_octal_numbers = true;
    // A snippet of the text in an error could show a Secret's value.
    options.with_snippet = false;
    if let Some(budget) = &mut options.budget {
        // The caller has counted the values, so the parser's bounds on those are lifted. Its other
        // bounds on aliases stay.
        budget.max_depth = limits::NESTING + 2;
        budget.max_documents = usize::MAX;
        budget.max_nodes = usize::MAX;
        budget.max_events = usize::MAX;
        budget.max_total_scalar_bytes = text.len().saturating_add(limits::APPLICATION_BYTES);
        budget.enforce_alias_anchor_ratio = false;
    }
    let documents: Vec<Spanned<Value>> =
        serde_saphyr::from_str_multiple_with_options(text, options)?;
    let documents = documents.into_iter().map(|document| Document {
        line: document.referenced.line(),
        value: document.value,
        repeated_key: None,
    });
    Ok(documents.collect())
}
