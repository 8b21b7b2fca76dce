//! Says what must happen before Skerry removes an object from a member cluster, or stops managing
//! it.
//!
//! The order in which kinds are removed is in [`table::order`](crate::table::order).

pub mod budget_release;
pub mod in_use;
pub mod replaced;
