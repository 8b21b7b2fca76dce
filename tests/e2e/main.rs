//! The real binary against real Postgres and real Kubernetes control planes.
//!
//! Three clusters and one Postgres serve all tests. Each test has its own installation of Skerry, and its own namespace.

#![allow(clippy::unwrap_used)]

mod api;
mod compatibility;
mod harness;
mod input;
mod lifecycle;
mod local;
mod ownership;
mod planning;
mod room;
mod secrets;
mod store;
