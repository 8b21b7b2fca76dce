//! Tests that the files in `frozen/`, which never change, keep their meaning. Every rule and field
//! must appear in one of them.

use std::{collections::BTreeSet, fs, path::PathBuf};

use prost::Message;
use prost_types::{DescriptorProto, FileDescriptorSet};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skerry_model::spec::profile::{PREDICATES, PRIORITIES, Predicate, Priority};

use crate::harness::{manifests::*, *};

/// The path and content of each file in `frozen/` whose name starts with `prefix`.
fn frozen(prefix: &str) -> Vec<(PathBuf, Value)> {
    let paths = fs::read_dir(repository("tests/e2e/frozen"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths: BTreeSet<_> = paths
        .filter(|path| {
            path.file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .starts_with(prefix)
        })
        .collect();
    let read = |path: PathBuf| {
        (
            path.clone(),
            serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap(),
        )
    };
    paths.into_iter().map(read).collect()
}

/// Plans with no server, against the frozen fleet.
fn plan(words: &str, replicas: u32) -> Value {
    let mut command = program();
    command
        .current_dir(repository("tests/e2e/frozen"))
        .args("plan web --fleet fleet-1.yaml -o json -f -".split(' '));
    let printed = finish(
        command.args(words.split(' ')),
        &deployment("web", replicas).to_string(),
    )
    .unwrap();
    serde_json::from_str(&printed).unwrap()
}

/// The names of the rules that take an argument, which serde lists when it refuses another.
fn argument_forms<T: DeserializeOwned>() -> Vec<String> {
    let refusal = serde_json::from_value::<T>(json!("?"))
        .err()
        .unwrap()
        .to_string();
    let forms: Vec<_> = refusal
        .split('`')
        .skip(3)
        .step_by(2)
        .map(String::from)
        .collect();
    assert!(!forms.is_empty(), "{refusal}");
    forms
}

#[test]
fn every_scheduler_rule_is_in_a_frozen_policy() {
    let mut absent: BTreeSet<_> = [argument_forms::<Predicate>(), argument_forms::<Priority>()]
        .concat()
        .into_iter()
        .collect();
    absent.extend(PREDICATES.iter().map(|(name, _)| name.to_string()));
    absent.extend(PRIORITIES.iter().map(|(name, _)| name.to_string()));
    assert!(absent.len() >= 16 + 13);
    for (_, policy) in frozen("scheduler-") {
        for entry in ["predicates", "priorities"]
            .iter()
            .flat_map(|list| policy[list].as_array().unwrap())
        {
            let form = entry["argument"]
                .as_object()
                .and_then(|argument| argument.keys().next());
            absent.remove(form.map_or(entry["name"].as_str().unwrap(), String::as_str));
        }
    }
    assert_eq!(absent, BTreeSet::new());
}

#[test]
fn each_releases_scheduler_policy_still_decides_and_scores() {
    for release in 0..=4 {
        let [(_, policy)] = &frozen(&format!("scheduler-1.{release}"))[..] else {
            panic!("no file for 1.{release}")
        };
        let plan = plan(&format!("--profile scheduler-1.{release}.json"), 1);
        assert_eq!(plan["clusters"], json!(["spare"]));
        let scores = plan["explanation"]["verdicts"][0]["workloads"][0]["scores"]
            .as_object()
            .unwrap();
        let priorities = policy["priorities"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["name"].as_str().unwrap());
        assert_eq!(
            scores.keys().map(String::as_str).collect::<BTreeSet<_>>(),
            priorities.collect()
        );
        assert_says(plan["explanation"].to_string(), "1 fails NotRetiring");
    }
}

/// The fields of the API's messages, each as "Message.field", that were met in some values.
#[derive(Default)]
struct FieldUsage {
    /// The fields that at least one value sets.
    given: BTreeSet<String>,
    /// The fields that at least one value leaves out.
    lacking: BTreeSet<String>,
}

/// Records which fields `value`, a message of the type `name`, sets and leaves out, at any depth.
fn record_fields(all: &[DescriptorProto], name: &str, value: &Value, found: &mut FieldUsage) {
    let Some(message) = all
        .iter()
        .find(|message| name == format!(".skerry.v1.{}", message.name()))
    else {
        return;
    };
    for field in &message.field {
        let given = &value[field.json_name()];
        let full_name = format!("{}.{}", message.name(), field.name());
        if given.is_null() {
            found.lacking.insert(full_name);
        } else {
            found.given.insert(full_name);
        }
        let items = given
            .as_array()
            .map_or(std::slice::from_ref(given), Vec::as_slice);
        for item in items {
            record_fields(all, field.type_name(), item, found);
        }
    }
}

#[test]
fn every_policy_field_is_in_a_frozen_policy() {
    let files = FileDescriptorSet::decode(skerry_api::DESCRIPTORS)
        .unwrap()
        .file;
    let messages: Vec<_> = files
        .into_iter()
        .flat_map(|file| file.message_type)
        .collect();
    let mut found = FieldUsage::default();
    for (_, policy) in &frozen("policy-") {
        record_fields(
            &messages,
            ".skerry.v1.PolicySpec",
            &policy["spec"],
            &mut found,
        );
    }
    let FieldUsage { given, lacking } = found;
    assert!(given.contains("Spread.max_skew"));
    assert_eq!(&lacking - &given, BTreeSet::new());
}

#[test]
fn the_frozen_policy_is_stored_whole_and_gives_the_same_plan() {
    let planned = plan("-f policy-1.yaml --profile scheduler-1.4.json", 12);
    assert_eq!(
        planned["workloads"][0]["replicas"],
        json!({"north": 8, "south": 4})
    );

    let skerry = Skerry::start("frozen", &[]);
    skerry
        .run(
            "profile apply frozen -f -",
            &frozen("scheduler-1.4")[0].1.to_string(),
        )
        .unwrap();
    for (_, policy) in frozen("policy-") {
        skerry
            .run("policy apply -f -", &policy.to_string())
            .unwrap();
        let mut stored = skerry.json("get policies")["policies"][0]["spec"].take();
        drop_defaults(&mut stored);
        assert_eq!(stored, policy["spec"]);
    }
}

/// Removes every field that is zero or empty, at any depth.
fn drop_defaults(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                drop_defaults(item);
            }
        }
        Value::Object(fields) => fields.retain(|_, field| {
            drop_defaults(field);
            ![json!(0), json!([]), json!({})].contains(field)
        }),
        _ => {}
    }
}
