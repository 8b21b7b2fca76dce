//! Checks the shipped kind rules, against the sample statuses in `cases.yaml` among others.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use skerry_model::observed::status::{Health, State};

use super::*;
use crate::{
    accept::kind_rule::parse_rule,
    status::{interpreter::Interpreter, trim::trim},
};

fn health_of(group: &str, kind: &str, spec: &Value, status: &Value) -> Health {
    let key = ObjectKey::new(group, kind, "default", "x");
    let live = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
    Interpreter::new(&key, None, None).health(&trim(&key, &live))
}

/// Turns each `Type=Status` into a condition of the present generation.
fn expand_conditions(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Some((name, status)) = text.split_once('=') {
                *value = json!({"type": name, "status": status, "observedGeneration": 2});
            }
        }
        Value::Array(items) => {
            for item in items {
                expand_conditions(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                expand_conditions(field);
            }
        }
        _ => {}
    }
}

#[test]
fn every_file_is_embedded_and_no_kind_has_two_rules() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/rules")).unwrap();
    assert_eq!(files.count(), FILES.len());
    assert_eq!(FILES.into_iter().flat_map(parse).count(), all().count());
}

#[test]
fn every_rule_would_be_accepted_from_a_user_but_for_its_cost() {
    for rule in all().filter(|rule| rule.kind != ANY_KIND) {
        if let Err(invalid) = parse_rule(json!(rule)) {
            let is_cost = |message: &str| message.contains("cost more than the limit");
            assert!(
                invalid
                    .0
                    .iter()
                    .all(|violation| is_cost(&violation.message)),
                "{}: {invalid}",
                rule.name()
            );
        }
    }
}

#[test]
fn no_rule_changes_the_workload_paths_that_a_revision_stores() {
    for rule in all() {
        assert!(
            rule.replicas_path.is_none() && rule.template_path.is_none(),
            "{}",
            rule.name()
        );
    }
}

#[test]
fn every_rule_says_whether_its_kind_holds_data_unless_it_installs_other_objects() {
    let undecided: Vec<_> = all()
        .filter(|rule| rule.stateless == rule.stateful)
        .map(KindRule::name)
        .collect();
    assert_eq!(
        undecided,
        [
            "HelmRelease.helm.toolkit.fluxcd.io",
            "Kustomization.kustomize.toolkit.fluxcd.io"
        ]
    );
}

#[test]
fn nothing_that_holds_data_is_ready_without_a_status() {
    for rule in all() {
        for status in [Value::Null, json!({})] {
            let health = health_of(&rule.group, &rule.kind, &json!({}), &status);
            assert!(
                health.state <= State::Progressing,
                "{}: {}",
                rule.name(),
                health.message
            );
            assert!(
                rule.stateless || health.state != State::Ready,
                "{}",
                rule.name()
            );
        }
    }
}

#[test]
fn each_case_has_its_state_and_each_expression_a_case_that_is_ready() {
    let mut cases = documents::read_values(include_bytes!("cases.yaml"))
        .unwrap()
        .remove(0)
        .value;
    expand_conditions(&mut cases);
    let mut proven = BTreeSet::new();
    for case in cases.as_array().unwrap() {
        let (group, kind) = case["kind"].as_str().unwrap().split_once('/').unwrap();
        let health = health_of(group, kind, &case["spec"], &case["status"]);
        assert_eq!(
            json!(health.state),
            case["is"],
            "{case}: {}",
            health.message
        );
        if health.state == State::Ready {
            proven.insert(&RULES[group][kind].health.ready);
        }
    }
    for rule in all().filter(|rule| !rule.health.ready.is_empty()) {
        assert!(
            proven.contains(&rule.health.ready),
            "no case shows that a {} can be ready",
            rule.name()
        );
    }
}

#[test]
fn one_broken_listener_among_many_is_seen_in_a_status_that_is_trimmed() {
    let state = |last: &str| {
        let mut listeners =
            vec![json!({"name": "x".repeat(250), "conditions": ["Programmed=True"]}); 63];
        listeners.push(json!({"conditions": [last]}));
        let mut status = json!({"conditions": ["Programmed=True"], "listeners": listeners});
        expand_conditions(&mut status);
        health_of("gateway.networking.k8s.io", "Gateway", &json!({}), &status).state
    };
    assert_eq!(state("Programmed=True"), State::Ready);
    assert_eq!(state("Conflicted=True"), State::Degraded);
}

#[test]
fn a_rule_may_cover_every_kind_of_a_group() {
    let constraint = ObjectKey::new("constraints.gatekeeper.sh", "RequiredLabels", "", "x");
    assert!(rule(&constraint).unwrap().stateless);
    assert_eq!(
        rule(&ObjectKey::new("argoproj.io", "Widget", "default", "x")),
        None
    );
}
