//! What Skerry knows about Kubernetes kinds: how to accept a manifest, where its replicas are, when it is healthy and
//! how its status merges. Nothing here does I/O.

pub mod accept;
pub mod adoption;
pub mod annotations;
pub mod autoscaler;
mod cel_rule;
pub mod cluster_values;
pub mod contents;
pub mod counts;
pub mod custom;
pub mod data;
pub mod drift;
mod exported;
pub mod federation;
mod fleet_wide;
mod health;
pub mod identity;
pub mod interpret;
mod merge;
mod misspelt;
pub mod needs;
pub mod order;
pub mod overrides;
pub mod parting;
pub mod pods;
pub mod reach;
pub mod render;
mod repeated;
pub mod rollup;
pub mod run;
mod schema;
pub mod secret;
pub mod shared_metrics;
pub mod shipped;
pub mod table;
pub mod trim;
pub mod workload;
