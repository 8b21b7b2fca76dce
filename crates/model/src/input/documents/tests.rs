//! Tests that files are read as kubectl reads them, and that oversized ones are refused.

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
    let scalars = [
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
    for (text, expected) in scalars {
        assert_eq!(values(format!("v: {text}"))[0]["v"], expected, "{text}");
    }
}

#[test]
fn lists_and_json_streams_are_opened() {
    let a = json!({"apiVersion": "v1", "kind": "A"});
    let b = json!({"apiVersion": "v1", "kind": "B"});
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
            .map(|document| document.line)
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
    let text = concat!(
        "kind: A\n",
        "---\n# Source: b.yaml\ndata: {a: 1, z: 1}\ndata: {a: 2}\n",
        "---\nlabels:\n  a: b\n  a: c\n",
    );
    assert_eq!(
        values(text)[1..],
        [json!({"data": {"a": 2}}), json!({"labels": {"a": "c"}})]
    );
    let documents = read(text.as_bytes()).unwrap();
    let repeats: Vec<_> = documents
        .iter()
        .map(|document| document.repeated_key)
        .collect();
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
fn files_share_one_budget_of_values_in_any_syntax() {
    for text in [r#"{"a": {"b": 1}}"#, "a:\n  b: 1", "{a: {b: 1}}"] {
        let mut budget = ValueBudget::of(50);
        let mut read =
            || read_within(text.as_bytes(), &mut budget).map_err(|error| error.to_string());
        assert!(read().is_ok() && read().is_ok(), "{text}");
        assert_eq!(
            read().unwrap_err(),
            "more than the limit of 50 values, where a mapping counts as 10"
        );
    }
}

#[test]
fn input_is_held_to_the_limit_on_nesting() {
    let nested = |depth| format!("{}\"[[\"{}", "[".repeat(depth), "]".repeat(depth)).into_bytes();
    assert!(from_input(&nested(128), 1000).is_ok());
    assert_eq!(
        from_input(&nested(129), 1000).unwrap_err().to_string(),
        "nested deeper than the limit of 128"
    );
    assert!(from_json(&nested(128)).is_ok());
    assert!(from_json(&nested(100_000)).is_err());
}
