//! What Skerry knows about Kubernetes kinds: how to accept a manifest, where its replicas are, when it is healthy and
//! how its status merges. Nothing here does I/O.

pub mod accept;
pub mod contents;
mod exported;
pub mod federation;
pub mod health;
pub mod merge;
pub mod render;
pub mod rollup;
mod schema;
pub mod secret;
pub mod table;
pub mod workload;
