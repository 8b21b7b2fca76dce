//! Lists an application's copies, which are its objects in each of its clusters.
//!
//! A stored status holds only a limited number of them, so the list comes from the memory of the
//! replica that holds the application's shard.

mod channel;
mod query;

pub(crate) use channel::{CopiesClient, CopiesRequests, channel, handover_error};
pub(crate) use query::CopiesQuery;
