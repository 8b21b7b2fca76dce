//! Measures health against labelled custom resources, by the conventions alone and with the shipped
//! rules.
//!
//!     cargo run -p skerry-kinds --example measure_health -- CASES.json [--misses]
//!
//! The file is a list of `{"case": NAME, "health": LABEL, "object": OBJECT}`. `--misses` also lists
//! each `Healthy` case that is not `Ready`, and each `Degraded` or `Progressing` one that is.

use std::{collections::BTreeMap, env, error::Error, fs};

use serde::Deserialize;
use serde_json::Value;
use skerry_kinds::{
    status::{interpreter::Interpreter, trim::trim},
    table::shipped_rules,
};
use skerry_model::{
    ObjectKey,
    observed::status::{Health, State},
};

/// The columns of the table that is printed.
const STATES: [State; 5] = [
    State::Ready,
    State::Applied,
    State::Progressing,
    State::Degraded,
    State::Failed,
];

/// A sample custom resource, with the health that it is known to have.
#[derive(Deserialize)]
struct Case {
    #[serde(rename = "case")]
    name: String,
    /// The known health, such as `Healthy`, `Progressing` or `Degraded`.
    #[serde(rename = "health")]
    label: String,
    object: Value,
}

impl Case {
    fn key(&self) -> ObjectKey {
        let api_version = self.object["apiVersion"].as_str().unwrap_or_default();
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        ObjectKey::new(
            group,
            self.object["kind"].as_str().unwrap_or_default(),
            "default",
            "case",
        )
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args()
        .nth(1)
        .ok_or("usage: measure_health CASES.json [--misses]")?;
    let file = fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let cases: Vec<Case> = serde_json::from_slice(&file)?;

    let mut by_conventions = Vec::new();
    let mut by_shipped_rules = Vec::new();
    for case in &cases {
        let key = case.key();
        let object = trim(&key, &case.object);
        let interpreter = Interpreter::new(&key, None, None);
        by_conventions.push((case, interpreter.without_shipped_rule().health(&object)));
        if shipped_rules::rule(&key).is_some() {
            by_shipped_rules.push((case, interpreter.health(&object)));
        }
    }

    let tables = [
        ("By conventions alone", by_conventions),
        ("With the shipped rules, for their kinds", by_shipped_rules),
    ];
    for (title, results) in tables {
        println!("{title}\n");
        print_table(&results);
        if env::args().any(|argument| argument == "--misses") {
            print_misses(&results);
        }
    }
    Ok(())
}

fn print_table(results: &[(&Case, Health)]) {
    let mut by_label = BTreeMap::<&str, Vec<State>>::new();
    for (case, health) in results {
        by_label.entry(&case.label).or_default().push(health.state);
    }
    println!("| Label | Cases | Ready | Applied | Progressing | Degraded | Failed | Share Ready |");
    println!("|---|---|---|---|---|---|---|---|");
    for (label, states) in by_label {
        let count = |wanted: State| states.iter().filter(|state| **state == wanted).count();
        let counts = STATES.map(|state| count(state).to_string()).join(" | ");
        let share = 100.0 * count(State::Ready) as f64 / states.len() as f64;
        println!("| {label} | {} | {counts} | {share:.1}% |", states.len());
    }
    println!();
}

fn print_misses(results: &[(&Case, Health)]) {
    for (case, health) in results {
        let is_miss = match case.label.as_str() {
            "Healthy" => health.state != State::Ready,
            "Degraded" | "Progressing" => health.state == State::Ready,
            _ => false,
        };
        if is_miss {
            println!(
                "{}: labelled {}, read as {:?} {}",
                case.name, case.label, health.state, health.message
            );
        }
    }
    println!();
}
