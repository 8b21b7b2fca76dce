//! List-and-watch between services: the caches that state machines hold, and the streams that fill
//! those caches. A state machine does no I/O, and its driver is the async loop that does the I/O
//! for it.
//!
//! There are two kinds of watch. A replica, below, is one process that runs a service.
//!
//! - A **feed** is stored in the database, so any replica of its service can serve it, and a watch
//!   resumes at a cursor. A [`FeedStream`] fills a [`FeedCache`].
//! - **Cluster deltas** change too fast to be stored. They live in the [`WatchCache`] of the
//!   replica that holds the cluster's lease. A [`DeltaStream`] gathers them from all of a service's
//!   replicas, and fills a [`ClusterViews`].

mod cluster_views;
mod delta_stream;
mod feed_cache;
mod feed_stream;
mod inventory_stream;
mod read_ahead;
mod reconnect;
mod sources;
#[cfg(test)]
mod tests;
mod transit_delay;
mod watch_cache;

pub use cluster_views::{ClusterChanges, ClusterView, ClusterViews, Received, ReceivedDelta};
pub use delta_stream::{DeltaStream, StreamHandle};
pub use feed_cache::{Change, FeedCache, FeedEvent};
pub use feed_stream::{FeedStream, Reflector};
pub use inventory_stream::InventoryStream;
pub use sources::{RELEASE_HEADER, clusters, desired_states, desired_states_as, observations};
pub use watch_cache::{ClusterWriter, WatchCache};
