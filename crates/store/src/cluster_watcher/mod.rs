//! The tables that only the cluster-watcher uses: the registered clusters, with their credentials
//! and health, and the room (allocatable and requested resources) of each.

pub mod clusters;
pub mod listings;
