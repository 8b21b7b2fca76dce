//! Measures a YAML or JSON document before it is parsed, so that one which would take too much
//! memory can be refused.
//!
//! Parsed JSON takes memory by its values and not by its bytes: `{"a":1}` takes a hundred times its
//! length. So each value is counted by the memory that it takes, in units of [`VALUE_BYTES`].

use std::{collections::HashMap, io::BufRead};

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};

use crate::limits;

/// About the most memory that one counted value takes.
pub const VALUE_BYTES: usize = 64;

/// What an empty mapping counts as. It is a B-tree, whose smallest node holds eleven entries.
const MAPPING_VALUES: usize = 10;
/// What an empty list counts as. Its first allocation holds four items.
const LIST_VALUES: usize = 2;

/// What a scalar or a key of `length` bytes counts as.
fn scalar_values(length: usize) -> usize {
    1 + length / VALUE_BYTES
}

/// The size of a document.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// The memory that it takes once parsed, in units of [`VALUE_BYTES`].
    pub values: usize,
    /// Levels of mappings and lists.
    pub depth: usize,
}

/// The limit that a document exceeds.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    /// It has more values than this number.
    #[error("more than the limit of {} values, where a mapping counts as 10", thousands(*.0))]
    Values(usize),
    #[error("nested deeper than the limit of {}", limits::NESTING)]
    Depth,
}

/// Writes a number with commas, as in "1,600,000".
fn thousands(number: usize) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", thousands(number / 1000), number % 1000)
    }
}

impl Size {
    /// Measures a document that is already parsed.
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Object(fields) => {
                let keys: usize = fields.keys().map(|key| scalar_values(key.len())).sum();
                Self::of_container(MAPPING_VALUES + keys, fields.values())
            }
            Value::Array(items) => Self::of_container(LIST_VALUES, items.iter()),
            Value::String(text) => Self::of_scalar(text.len()),
            _ => Self::of_scalar(0),
        }
    }

    fn of_scalar(length: usize) -> Self {
        Self {
            values: scalar_values(length),
            depth: 0,
        }
    }

    fn of_container<'a>(own_values: usize, children: impl Iterator<Item = &'a Value>) -> Self {
        let mut size = Self {
            values: own_values,
            depth: 1,
        };
        for child in children.map(Self::of) {
            size.values += child.values;
            size.depth = size.depth.max(child.depth + 1);
        }
        size
    }

    /// Measures JSON text, and stops once it has counted more than `max_values`. It does not check
    /// that the text is valid JSON.
    pub fn of_json(mut json: &[u8], max_values: usize) -> Self {
        let mut size = Self::default();
        let mut depth = 0_usize;
        // A literal is a number, `true`, `false` or `null`. Only its first byte is counted.
        let mut in_literal = false;
        while let [byte, rest @ ..] = json
            && size.values <= max_values
        {
            json = rest;
            let was_in_literal = std::mem::take(&mut in_literal);
            match byte {
                b'{' | b'[' => {
                    size.values += if *byte == b'{' {
                        MAPPING_VALUES
                    } else {
                        LIST_VALUES
                    };
                    depth += 1;
                    size.depth = size.depth.max(depth);
                }
                b'}' | b']' => depth = depth.saturating_sub(1),
                b'"' => size.values += scalar_values(skip_string(&mut json)),
                b',' | b':' | b' ' | b'\n' | b'\r' | b'\t' => {}
                _ => {
                    in_literal = true;
                    if !was_in_literal {
                        size.values += scalar_values(0);
                    }
                }
            }
        }
        size
    }

    /// Fails if the document has more than `max_values`, or is nested too deeply.
    pub fn check(self, max_values: usize) -> Result<(), TooLarge> {
        if self.values > max_values {
            return Err(TooLarge::Values(max_values));
        }
        if self.depth > limits::NESTING {
            return Err(TooLarge::Depth);
        }
        Ok(())
    }
}

/// Moves past a string whose opening quote has been read, and returns its length.
fn skip_string(json: &mut &[u8]) -> usize {
    let start = *json;
    loop {
        _ = json.skip_until(b'"');
        let content = &start[..(start.len() - json.len()).saturating_sub(1)];
        // An odd number of backslashes before a quote escapes it, and the string goes on.
        let backslashes = content
            .iter()
            .rev()
            .take_while(|byte| **byte == b'\\')
            .count();
        if backslashes % 2 == 0 || json.is_empty() {
            return content.len();
        }
    }
}

/// The anchor number that the YAML parser gives to a node that has no anchor.
const NO_ANCHOR: usize = 0;

/// A YAML mapping or list whose end the parser has yet to read.
struct OpenContainer {
    anchor: usize,
    /// How many values had been counted when it started.
    values_before: usize,
}

/// Counts the values in a YAML stream, with each alias counted as what it stands for. It stops at a
/// syntax error, and once it has counted more than `max_values`.
pub(super) fn yaml_values(text: &str, max_values: usize) -> usize {
    let mut values = 0_usize;
    let mut open = Vec::new();
    let mut values_by_anchor = HashMap::new();
    for (event, _) in Parser::new_from_str(text).map_while(Result::ok) {
        match event {
            Event::MappingStart(_, anchor, _) => {
                open.push(OpenContainer {
                    anchor,
                    values_before: values,
                });
                values += MAPPING_VALUES;
            }
            Event::SequenceStart(_, anchor, _) => {
                open.push(OpenContainer {
                    anchor,
                    values_before: values,
                });
                values += LIST_VALUES;
            }
            Event::MappingEnd | Event::SequenceEnd => {
                if let Some(closed) = open.pop()
                    && closed.anchor != NO_ANCHOR
                {
                    values_by_anchor.insert(closed.anchor, values - closed.values_before);
                }
            }
            Event::Scalar(text, _, anchor, _) => {
                values += scalar_values(text.len());
                if anchor != NO_ANCHOR {
                    values_by_anchor.insert(anchor, scalar_values(text.len()));
                }
            }
            Event::Alias(anchor) => values += values_by_anchor.get(&anchor).copied().unwrap_or(1),
            _ => {}
        }
        if values > max_values {
            break;
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_document_has_one_size_as_json_as_yaml_and_parsed() {
        let document =
            json!({"a": [1, -2.5, true, null, {}, [[]]], "b\"[{\\": "\\\"", "c": "x".repeat(640)});
        let expected = Size {
            values: 10 + 3 + (2 + 4 + 10 + 4) + 1 + 11,
            depth: 4,
        };
        assert_eq!(Size::of(&document), expected);
        assert_eq!(
            Size::of_json(format!("{document:#}").as_bytes(), usize::MAX),
            expected
        );
        assert_eq!(
            yaml_values(&document.to_string(), usize::MAX),
            expected.values
        );
    }

    #[test]
    fn an_alias_counts_as_what_it_stands_for() {
        let aliased = yaml_values("a: &x [{p: &y q}, *y]\nb: [*x, *x]", usize::MAX);
        assert_eq!(
            aliased,
            yaml_values("a: [{p: q}, q]\nb: [[{p: q}, q], [{p: q}, q]]", usize::MAX)
        );
    }

    #[test]
    fn counting_stops_at_the_limit() {
        let list = format!("[{}]", "1,".repeat(1000));
        assert_eq!(Size::of_json(list.as_bytes(), 100).values, 101);
        assert_eq!(yaml_values(&list, 100), 101);
    }
}
