//! The real binary against real Postgres and real Kubernetes control planes.
//!
//! Three clusters and one Postgres serve all tests. Each test has its own installation of Skerry, and its own namespace.

#![allow(clippy::unwrap_used)]

mod adoption;
mod api;
mod applying;
mod autoscaling;
mod brakes;
mod budget;
mod compatibility;
mod custom;
mod drift;
mod failover;
mod harness;
mod history;
mod input;
mod lifecycle;
mod local;
mod moves;
mod overrides;
mod ownership;
mod planning;
mod restore;
mod rollout;
mod room;
mod secrets;
mod status;
mod store;
