//! List-and-watch between services: the caches that state machines hold, and the streams that their
//! drivers feed them from.

mod cluster_views;
mod feed_cache;

pub use cluster_views::{ClusterChanges, ClusterView, ClusterViews, Received, ReceivedDelta};
pub use feed_cache::{Change, FeedCache, FeedEvent};

pub use crate::{
    board::{DeltaStream, StreamHandle},
    follow::FeedStream,
};
