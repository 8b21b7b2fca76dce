//! Divides each service's work among its replicas, which are the processes that run it.
//!
//! Work is split into shards, and the database leases each shard to one replica. The heartbeat
//! renews this process's leases, a [`ShardLease`] tells a service's work which shards it holds, and
//! [`Peers`] finds the replicas that hold the others.

pub(crate) mod heartbeat;
mod peers;
pub(crate) mod shard_lease;

pub use peers::Peers;
pub use shard_lease::ShardLease;
