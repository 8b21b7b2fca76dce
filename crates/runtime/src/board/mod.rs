//! News that is too fast and too cheap to store: it lives in the memory of the replica that holds a cluster's lease.
//!
//! A [`Board`] publishes it, and [`Views`] gathers it from all of a service's replicas.

mod inventories;
mod publish;
mod replicas;
mod views;

pub use inventories::InventoryReflector;
pub use publish::{ClusterWriter, WatchCache};
pub use views::{
    ClusterChanges, ClusterReflector, ClusterView, DeltaStream, ReceivedDelta, StreamHandle,
    observations,
};
