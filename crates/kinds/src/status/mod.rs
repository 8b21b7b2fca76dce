//! Turns the live objects in the member clusters into an application's status.
//!
//! The cluster-watcher cuts each live object down with [`trim`]. The [`interpreter`] reads the
//! health and the replica counts of one such object, and [`rollup`] combines all the objects in all
//! the clusters.

pub mod interpreter;
mod merge;
pub mod rollup;
pub mod trim;
