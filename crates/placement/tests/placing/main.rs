//! Tests placement from manifests and fleet files to targets and assignments. Every cluster here is
//! simulated.
//!
//! Most tests build a [`scenario::Scenario`] and check one decision. `properties` checks random
//! scenarios against `checker`. `simulation` and `hooks` run an application over virtual time.

#![allow(clippy::unwrap_used)]

mod admission;
mod checker;
mod checks;
mod claims;
mod clusters;
mod data;
mod depends_on;
mod divided_fields;
mod estimate_cache;
mod failover;
mod federation;
mod fleet_autoscaling;
mod fleet_quota;
mod forecasts;
mod grants;
mod hooks;
mod inter_pod;
mod pitfalls;
mod predicates;
mod priorities;
mod properties;
mod quotas;
mod random_scenario;
mod random_scheduler;
mod rollouts;
mod room;
mod sampling;
mod scenario;
mod sharing;
mod simulation;
mod strategies;
mod unmodelled;
mod windows;
