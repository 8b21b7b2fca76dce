//! Tests the real binary against a real Postgres and real Kubernetes control planes.
//!
//! Three clusters and one Postgres serve all tests. Each test has its own installation of Skerry,
//! and its own namespace.

#![allow(clippy::unwrap_used)]

mod access;
mod adoption;
mod agents;
mod api;
mod applying;
mod autoscaling;
mod brakes;
mod budget;
mod bulkheads;
mod chart;
mod checks;
mod clients;
mod cluster_values;
mod compatibility;
mod confinement;
mod credentials;
mod custom;
mod dashboard;
mod depends_on;
mod diff;
mod drift;
mod failover;
mod faults;
mod fleet_autoscaling;
mod gitops;
mod harness;
mod history;
mod hooks;
mod housekeeping;
mod hub;
mod hub_clusters;
mod hub_schema;
mod import;
mod in_place;
mod input;
mod isolation;
mod lifecycle;
mod load_balancing;
mod local;
mod manual;
mod moves;
mod newer_rows;
mod oidc;
mod overrides;
mod ownership;
mod planning;
mod pods;
mod postgres;
mod pruning;
mod questions;
mod refusals;
mod releases;
mod replicas;
mod restore;
mod rollout;
mod room;
mod scheduler;
mod secrets;
mod status;
mod store;
mod tenancy;
mod tls;
mod tracing;
mod web;
