//! The planner, from manifests and fleet files to targets. Every cluster here is simulated.

#![allow(clippy::unwrap_used)]

mod case;
mod checker;
mod clusters;
mod data;
mod failover;
mod federation;
mod hooks;
mod memory;
mod numbers;
mod predicates;
mod priorities;
mod properties;
mod rollouts;
mod room;
mod scenarios;
mod simulation;
mod strategies;
mod world;
