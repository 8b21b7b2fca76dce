//! The planner, from manifests and fleet files to targets. Every cluster here is simulated.

#![allow(clippy::unwrap_used)]

mod admission;
mod case;
mod checker;
mod clusters;
mod data;
mod failover;
mod federation;
mod forecasts;
mod hooks;
mod inter_pod;
mod memory;
mod numbers;
mod predicates;
mod priorities;
mod properties;
mod quotas;
mod rollouts;
mod room;
mod scenarios;
mod simulation;
mod strategies;
mod unmodelled;
mod world;
