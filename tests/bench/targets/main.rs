//! Measures every figure in `docs/performance.md` that has a target, and prints it beside that
//! target.
//!
//! `cargo bench --bench targets [real|decision|scale|growth|replicas|traffic|agents|tenancy|large]...`

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../../e2e/harness/mod.rs"]
mod harness;

mod agents;
mod applications;
mod churn;
mod decision;
mod events;
mod fleet;
mod growth;
mod large;
mod member_processes;
mod plane;
mod reads;
mod real;
mod replicas;
mod report;
mod scale;
mod tenancy;
mod traffic;
mod upsets;

/// The same allocator as the `skerry` binary's, since decisions are timed in this process.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const PARTS: [(&str, fn()); 9] = [
    ("real", real::run),
    ("decision", decision::run),
    ("scale", scale::run),
    ("growth", growth::tenfold),
    ("replicas", replicas::run),
    ("traffic", traffic::run),
    ("agents", agents::run),
    ("tenancy", tenancy::run),
    ("large", large::run),
];

fn main() {
    if let Ok(first) = std::env::var(member_processes::FIRST_MEMBER) {
        return member_processes::serve(first.parse().unwrap());
    }
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let names = PARTS.map(|(name, _)| name);
    for part in &wanted {
        assert!(
            names.contains(&part.as_str()),
            "{part} is not one of {names:?}"
        );
    }
    for (name, run) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|part| part == name) {
            run();
        }
    }
}
