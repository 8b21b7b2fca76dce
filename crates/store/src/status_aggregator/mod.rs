//! The tables that only the status-aggregator uses: each application's status, and the time at
//! which each shard's statuses were last known to be current. A shard is one of 64 fixed parts of
//! the applications.

pub mod listings;
mod statuses;
