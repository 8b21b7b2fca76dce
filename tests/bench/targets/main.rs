//! Every figure in `docs/performance.md` that has a target, each beside it.
//!
//! `cargo bench --bench targets [real|decision|scale|growth|replicas]...`

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../../e2e/harness/mod.rs"]
mod harness;

mod decision;
mod events;
mod fleet;
mod growth;
mod plane;
mod reads;
mod real;
mod report;
mod scale;
mod upsets;

/// The binary's, since decisions are timed in this process.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const PARTS: [(&str, fn()); 5] = [
    ("real", real::run),
    ("decision", decision::run),
    ("scale", scale::run),
    ("growth", growth::tenfold),
    ("replicas", growth::replicas),
];

fn main() {
    let wanted = Vec::from_iter(
        std::env::args()
            .skip(1)
            .filter(|argument| !argument.starts_with('-')),
    );
    let names = PARTS.map(|(name, _)| name);
    wanted.iter().for_each(|part| {
        assert!(
            names.contains(&part.as_str()),
            "{part} is not one of {names:?}"
        )
    });
    PARTS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
        .for_each(|(_, run)| run());
}
