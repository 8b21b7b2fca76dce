//! Measures a document before it is parsed.
//!
//! Parsed JSON takes memory by its values and not by its bytes: `{"a":1}` takes a hundred times its length. So each
//! value is counted by what it takes, in units of `VALUE_BYTES`.

use std::{collections::HashMap, io::BufRead};

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};

use crate::limits;

/// About the most memory that one counted value takes.
pub const VALUE_BYTES: usize = 64;

/// A mapping is a B-tree, whose smallest node has room for eleven entries.
const MAPPING: usize = 10;
/// A list starts with room for four items.
const LIST: usize = 2;

/// A key counts as a scalar does.
fn scalar(length: usize) -> usize {
    1 + length / VALUE_BYTES
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub values: usize,
    /// Levels of mappings and lists.
    pub depth: usize,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    #[error("more than the limit of {} values, where a mapping counts as 10", thousands(*.0))]
    Values(usize),
    #[error("nested deeper than the limit of {}", limits::NESTING)]
    Depth,
}

fn thousands(number: usize) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", thousands(number / 1000), number % 1000)
    }
}

impl Size {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Object(fields) => {
                let keys: usize = fields.keys().map(|key| scalar(key.len())).sum();
                Self::of_container(MAPPING + keys, fields.values())
            }
            Value::Array(items) => Self::of_container(LIST, items.iter()),
            Value::String(text) => Self {
                values: scalar(text.len()),
                depth: 0,
            },
            _ => Self {
                values: scalar(0),
                depth: 0,
            },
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

    /// Stops once it has counted more than `most_values`. It does not check that the text is JSON.
    pub fn of_json(mut json: &[u8], most_values: usize) -> Self {
        let mut size = Self::default();
        let mut depth = 0_usize;
        let mut in_literal = false;
        while let [byte, rest @ ..] = json
            && size.values <= most_values
        {
            json = rest;
            let was_in_literal = std::mem::take(&mut in_literal);
            match byte {
                b'{' | b'[' => {
                    size.values += if *byte == b'{' { MAPPING } else { LIST };
                    depth += 1;
                    size.depth = size.depth.max(depth);
                }
                b'}' | b']' => depth = depth.saturating_sub(1),
                b'"' => size.values += scalar(skip_string(&mut json)),
                b',' | b':' | b' ' | b'\n' | b'\r' | b'\t' => {}
                _ => {
                    in_literal = true;
                    if !was_in_literal {
                        size.values += scalar(0);
                    }
                }
            }
        }
        size
    }

    /// Holds it to a number of values, and to the limit on nesting.
    pub fn check(self, most_values: usize) -> Result<(), TooLarge> {
        if self.values > most_values {
            return Err(TooLarge::Values(most_values));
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

/// The values in a YAML stream, with each alias counted as what it stands for. It stops at a syntax error, and once it
/// has counted more than `most_values`.
pub(crate) fn yaml_values(text: &str, most_values: usize) -> usize {
    struct Open {
        anchor: usize,
        values_before: usize,
    }
    let mut values = 0_usize;
    let mut open = Vec::new();
    // By the parser's number for each anchor. What has none is given 0, which no alias names.
    let mut anchored = HashMap::new();
    for (event, _) in Parser::new_from_str(text).map_while(Result::ok) {
        match event {
            Event::MappingStart(_, anchor, _) => {
                open.push(Open {
                    anchor,
                    values_before: values,
                });
                values += MAPPING;
            }
            Event::SequenceStart(_, anchor, _) => {
                open.push(Open {
                    anchor,
                    values_before: values,
                });
                values += LIST;
            }
            Event::MappingEnd | Event::SequenceEnd => {
                if let Some(closed) = open.pop().filter(|closed| closed.anchor != 0) {
                    anchored.insert(closed.anchor, values - closed.values_before);
                }
            }
            Event::Scalar(text, _, anchor, _) => {
                values += scalar(text.len());
                if anchor != 0 {
                    anchored.insert(anchor, scalar(text.len()));
                }
            }
            Event::Alias(anchor) => values += anchored.get(&anchor).copied().unwrap_or(1),
            _ => {}
        }
        if values > most_values {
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
