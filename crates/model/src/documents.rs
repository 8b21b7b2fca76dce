//! Reads the YAML and JSON that kubectl reads, with kubectl's meaning.

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use crate::{
    limits,
    size::{self, Size, TooLarge},
};

/// One object from a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// The line on which it, or the list that holds it, starts.
    pub line: u64,
    pub value: Value,
    /// The first line on which a mapping in it repeats a key.
    pub repeated_key: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NotText,
    #[error("{0}")]
    Syntax(String),
    #[error("line {0}: expected a Kubernetes object, with apiVersion and kind")]
    NotAnObject(u64),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
}

/// How many values may be read, from one file or from several together.
pub struct ValueBudget {
    limit: usize,
    left: usize,
}

impl ValueBudget {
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

/// Every object in a file. Empty documents are dropped and lists are opened. Of a repeated key, the last value counts.
pub fn read(bytes: &[u8]) -> Result<Vec<Document>, ReadError> {
    read_within(bytes, &mut ValueBudget::of(limits::INPUT_VALUES))
}

/// The same, with a limit of the caller's. Values are counted before any is built.
pub fn read_within(bytes: &[u8], allowance: &mut ValueBudget) -> Result<Vec<Document>, ReadError> {
    let mut objects = Vec::new();
    for document in read_documents(bytes, allowance, yaml_stream_with_repeats)? {
        flatten(document, &mut objects)?;
    }
    Ok(objects)
}

pub fn decode(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, ReadError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        Err(ReadError::NotText)
    } else {
        Ok(text)
    }
}

/// Every document in a small file, whatever its shape. A repeated key in YAML is refused.
pub fn read_values(bytes: &[u8]) -> Result<Vec<Document>, ReadError> {
    read_documents(bytes, &mut ValueBudget::of(limits::OBJECT_VALUES), |text| {
        yaml_stream(text, DuplicateKeyPolicy::Error)
    })
}

type Parsed = Result<Vec<Document>, Box<serde_saphyr::Error>>;

fn read_documents(
    bytes: &[u8],
    allowance: &mut ValueBudget,
    parse_yaml: fn(&str) -> Parsed,
) -> Result<Vec<Document>, ReadError> {
    let text = decode(bytes)?;
    let values_if_json = Size::of_json(text.as_bytes(), allowance.left).values;
    let fits_as_json = values_if_json <= allowance.left;
    if !fits_as_json && text.trim_start().starts_with(['{', '[']) {
        return Err(TooLarge::Values(allowance.limit).into());
    }
    // JSON objects may follow one another with no separator, which YAML does not allow.
    let mut documents = if fits_as_json && let Some(documents) = json_stream(&text) {
        allowance.spend(values_if_json)?;
        documents
    } else {
        allowance.spend(size::yaml_values(&text, allowance.left))?;
        parse_yaml(&text).map_err(|error| {
            ReadError::Syntax(error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
        })?
    };
    documents
        .iter_mut()
        .for_each(|document| make_whole_numbers(&mut document.value));
    Ok(documents)
}

fn json_stream(text: &str) -> Option<Vec<Document>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        match stream.next() {
            Some(value) => documents.push(Document {
                line,
                value: value.ok()?,
                repeated_key: None,
            }),
            None => return Some(documents),
        }
    }
}

/// The parser reports a repeated key only by failing, so each document of a stream that has one is parsed by itself.
fn yaml_stream_with_repeats(text: &str) -> Parsed {
    if let Ok(documents) = yaml_stream(text, DuplicateKeyPolicy::Error) {
        return Ok(documents);
    }
    let mut documents = yaml_stream(text, DuplicateKeyPolicy::LastWins)?;
    let mut lines = Vec::from_iter(text.split_inclusive('\n'));
    for document in documents.iter_mut().rev() {
        let lines_before = document.line.saturating_sub(1);
        let own_lines = lines.split_off(lines.len().min(lines_before as usize));
        if let Err(error) = yaml_stream(&own_lines.concat(), DuplicateKeyPolicy::Error)
            && let serde_saphyr::Error::DuplicateMappingKey { location, .. } = *error
        {
            document.repeated_key = Some(lines_before + location.line());
        }
    }
    Ok(documents)
}

fn yaml_stream(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Parsed {
    let mut options = serde_saphyr::Options::default();
    options.duplicate_keys = duplicate_keys;
    options.legacy_octal_numbers = true;
    // A snippet could show a Secret's value.
    options.with_snippet = false;
    if let Some(budget) = &mut options.budget {
        // The values have been counted already. Aliases keep the parser's own bounds too.
        budget.max_depth = limits::NESTING + 2;
        (budget.max_documents, budget.max_nodes, budget.max_events) =
            (usize::MAX, usize::MAX, usize::MAX);
        budget.max_total_scalar_bytes = text.len().saturating_add(limits::APPLICATION_BYTES);
        budget.enforce_alias_anchor_ratio = false;
    }
    let documents: Vec<Spanned<Value>> =
        serde_saphyr::from_str_multiple_with_options(text, options)?;
    Ok(documents
        .into_iter()
        .map(|doc| Document {
            line: doc.referenced.line(),
            value: doc.value,
            repeated_key: None,
        })
        .collect())
}

/// kubectl sends `1e3` and `2.0` as the integers that they are.
fn make_whole_numbers(value: &mut Value) {
    const EXACT_UP_TO: f64 = (1_u64 << 53) as f64;
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number
                .as_f64()
                .filter(|n| n.fract() == 0.0 && n.abs() <= EXACT_UP_TO)
            {
                *value = Value::from(whole as i64);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(make_whole_numbers),
        Value::Object(fields) => fields.values_mut().for_each(make_whole_numbers),
        _ => {}
    }
}

fn flatten(document: Document, objects: &mut Vec<Document>) -> Result<(), ReadError> {
    let Document {
        line,
        mut value,
        mut repeated_key,
    } = document;
    if value.is_null() {
        return Ok(());
    }
    if !value.is_object() {
        return Err(ReadError::NotAnObject(line));
    }
    let item_kind = value["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"))
        .map(str::to_owned);
    let Some(item_kind) = item_kind.filter(|kind| kind.is_empty() || value.get("items").is_some())
    else {
        objects.push(Document {
            line,
            value,
            repeated_key,
        });
        return Ok(());
    };
    let items = match value["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(ReadError::NotAnObject(line)),
    };
    for mut item in items {
        // The items of a typed list, as an API server returns it, do not repeat their type.
        if let Some(fields) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
            fields
                .entry("kind")
                .or_insert_with(|| item_kind.as_str().into());
            fields
                .entry("apiVersion")
                .or_insert_with(|| value["apiVersion"].clone());
        }
        flatten(
            Document {
                line,
                value: item,
                repeated_key: repeated_key.take(),
            },
            objects,
        )?;
    }
    Ok(())
}

/// Parses JSON that a user has sent, if it is within `most_values` and the limit on nesting.
pub fn from_input(bytes: &[u8], most_values: usize) -> Result<Value, ReadError> {
    Size::of_json(bytes, most_values).check(most_values)?;
    parse_json(bytes)
}

/// Parses a manifest that was accepted, by this release or under the wider limits of an earlier one.
pub fn from_json(bytes: &[u8]) -> Result<Value, ReadError> {
    check_nesting(Size::of_json(bytes, usize::MAX))?;
    parse_json(bytes)
}

/// Fails if `from_json` would not read a document of this size.
pub fn check_nesting(size: Size) -> Result<(), TooLarge> {
    if size.depth > limits::NESTING {
        Err(TooLarge::Depth)
    } else {
        Ok(())
    }
}

/// The caller has bounded the depth.
fn parse_json(bytes: &[u8]) -> Result<Value, ReadError> {
    // serde_json's own limit is one level short of ours.
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    parser.disable_recursion_limit();
    let value = Value::deserialize(&mut parser).and_then(|value| parser.end().map(|()| value));
    value.map_err(|error| ReadError::Syntax(format!("not JSON: {error}")))
}

/// A null field means "unset", so it is removed. Null items of a list keep their place.
pub fn strip_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(strip_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(strip_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn values(text: impl AsRef<[u8]>) -> Vec<Value> {
        read(text.as_ref())
            .unwrap()
            .into_iter()
            .map(|document| document.value)
            .collect()
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = "kind: A\ntext: |\n  one\n  two\n---\nkind: B\n";
        let expected = [
            json!({"kind": "A", "text": "one\ntwo\n"}),
            json!({"kind": "B"}),
        ];
        let utf16: Vec<u8> = format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        assert_eq!(values(clean), expected);
        assert_eq!(values(clean.replace('\n', "\r\n")), expected);
        assert_eq!(values(format!("\u{feff}{clean}")), expected);
        assert_eq!(
            values(format!(
                "---\n# Source: chart/empty.yaml\n---\n---\n{clean}---\n# end\n"
            )),
            expected
        );
        assert_eq!(values(utf16), expected);
    }

    /// The expected values are what `kubectl label --local -o json` prints for the same text.
    #[test]
    fn scalars_mean_what_they_mean_to_kubectl() {
        let cases = [
            ("0644", json!(420)),
            ("0o17", json!(15)),
            ("0x1F", json!(31)),
            ("089", json!(89)),
            ("1_000", json!(1000)),
            ("+5", json!(5)),
            ("0.5", json!(0.5)),
            ("1e3", json!(1000)),
            ("1Gi", json!("1Gi")),
            ("yes", json!(true)),
            ("y", json!(true)),
            ("Off", json!(false)),
            ("'no'", json!("no")),
            ("2024-01-01", json!("2024-01-01")),
            ("1:30", json!("1:30")),
            ("nan", json!("nan")),
            ("Infinity", json!("Infinity")),
            ("~", Value::Null),
            ("{80: http}", json!({"80": "http"})),
        ];
        let read = |text: &str| values(format!("v: {text}"))[0]["v"].clone();
        assert_eq!(cases.clone().map(|(text, _)| (text, read(text))), cases);
    }

    #[test]
    fn lists_and_json_streams_are_opened() {
        let (a, b) = (
            json!({"apiVersion": "v1", "kind": "A"}),
            json!({"apiVersion": "v1", "kind": "B"}),
        );
        assert_eq!(
            values(json!({"kind": "List", "items": [a, b]}).to_string()),
            [a.clone(), b.clone()]
        );
        assert_eq!(values(format!("{a}\n{b}")), [a.clone(), b]);
        assert_eq!(values("{apiVersion: v1, kind: AList, items: [{}]}"), [a]);
        assert_eq!(
            values("kind: AllowList\nspec: {}"),
            [json!({"kind": "AllowList", "spec": {}})]
        );
    }

    #[test]
    fn anchors_and_merge_keys_are_resolved() {
        let merged = values("a: &base {p: 1, q: 2}\nb: {<<: *base, q: 3}");
        assert_eq!(merged[0]["b"], json!({"p": 1, "q": 3}));
    }

    #[test]
    fn documents_know_their_lines() {
        let lines = |text: &str| {
            read(text.as_bytes())
                .unwrap()
                .iter()
                .map(|d| d.line)
                .collect::<Vec<_>>()
        };
        assert_eq!(lines("# top\nkind: A\n---\n\nkind: B\n"), [2, 5]);
        assert_eq!(lines("\n{\"kind\":\n\"A\"}\n{}"), [2, 4]);
    }

    #[test]
    fn bad_files_are_refused_with_their_place() {
        let error = |bytes: &[u8]| read(bytes).unwrap_err().to_string();
        assert!(error(b"a: 1\nb: [\n").contains("line"));
        assert!(
            read_values(b"a: 1\na: 2\n")
                .unwrap_err()
                .to_string()
                .contains("line 2")
        );
        assert!(error(b"kind: A\n---\njust text\n").contains("line 3"));
        assert!(error(b"name: caf\xe9\n").contains("UTF-8"));
    }

    #[test]
    fn the_last_value_of_a_repeated_key_replaces_the_first_as_in_kubectl() {
        let text = "kind: A\n---\n# Source: b.yaml\ndata: {a: 1, z: 1}\ndata: {a: 2}\n---\nlabels:\n  a: b\n  a: c\n";
        assert_eq!(
            values(text)[1..],
            [json!({"data": {"a": 2}}), json!({"labels": {"a": "c"}})]
        );
        let repeats = Vec::from_iter(
            read(text.as_bytes())
                .unwrap()
                .iter()
                .map(|it| it.repeated_key),
        );
        assert_eq!(repeats, [None, Some(5), Some(9)]);
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let mut bomb = String::from("a0: &a0 [x, x, x, x, x, x, x, x]\n");
        for i in 1..12 {
            bomb += &format!(
                "a{i}: &a{i} [{}]\n",
                vec![format!("*a{}", i - 1); 8].join(", ")
            );
        }
        assert!(matches!(read(bomb.as_bytes()), Err(ReadError::TooLarge(_))));
    }

    #[test]
    fn files_share_one_allowance_of_values_in_any_syntax() {
        for text in [r#"{"a": {"b": 1}}"#, "a:\n  b: 1", "{a: {b: 1}}"] {
            let mut allowance = ValueBudget::of(50);
            let mut read =
                || read_within(text.as_bytes(), &mut allowance).map_err(|error| error.to_string());
            assert!(read().is_ok() && read().is_ok(), "{text}");
            assert_eq!(
                read().unwrap_err(),
                "more than the limit of 50 values, where a mapping counts as 10"
            );
        }
    }

    #[test]
    fn input_is_held_to_the_limit_on_nesting() {
        let nested =
            |depth| format!("{}\"[[\"{}", "[".repeat(depth), "]".repeat(depth)).into_bytes();
        assert!(from_input(&nested(128), 1000).is_ok());
        assert_eq!(
            from_input(&nested(129), 1000).unwrap_err().to_string(),
            "nested deeper than the limit of 128"
        );
        assert!(from_json(&nested(128)).is_ok());
        assert!(from_json(&nested(100_000)).is_err());
    }
}
