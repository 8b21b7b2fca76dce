//! The planner, from manifests and fleet files to targets. Every cluster here is simulated.

#![allow(clippy::unwrap_used)]

mod case;
mod checker;
mod clusters;
mod federation;
mod numbers;
mod predicates;
mod priorities;
mod properties;
mod room;
mod scenarios;
mod strategies;
mod world;
