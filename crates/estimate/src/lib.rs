//! Estimates what a cluster's own scheduler would do with a workload: how many replicas fit on the
//! nodes, and how well those nodes score. It does no I/O, reads no clock and uses no randomness.
//!
//! This crate holds all the code that reads nodes and pods. It knows nothing of placement policies,
//! of the fleet or of earlier decisions, so any process that holds an inventory can call it.
//!
//! A cluster's inventory and reservations are kept in a [`ClusterState`]. A decision asks about one
//! application, its [`Subject`], in a [`Session`] with each cluster: a series of [`Step`]s, each
//! with a [`Reply`]. [`score_clusters`] scales the clusters' estimates into comparable scores.
//!
//! The cluster-watcher keeps a [`ClusterEstimator`] for each of its clusters. That answers the
//! planners' [`Question`]s, and checks each [`Hold`] before its reservations are stored.
//!
//! An inventory is a cache of one cluster's nodes, pods and other objects. Room is how many
//! replicas fit, and a pod has room reserved once a decision has given it to the cluster.

mod assume;
mod cache;
mod cluster_estimator;
mod cluster_state;
mod cluster_view;
mod estimate;
mod fit;
mod inventory;
mod node_info;
mod node_snapshot;
mod preempt;
mod protocol;
mod requests;
mod required_kinds;
mod room_check;
mod score;
mod service_affinity;
mod session;
mod standby;
mod step;
mod subject;
mod summary;
pub mod webster;
mod workload_info;

pub use assume::largest_first;
pub use cluster_estimator::ClusterEstimator;
pub use cluster_state::ClusterState;
pub use cluster_view::InventoryState;
pub use estimate::{Estimate, RawScore, Room, UNLIMITED};
pub use fit::unmodelled_note;
pub use inventory::Inventory;
pub use protocol::{Answer, Claim, Hold, Question, RoomCheck};
pub use required_kinds::required_inventory_kinds;
pub use score::{ClusterScore, score_clusters};
pub use service_affinity::{AffinityCandidate, ServiceNodes, service_affinity_labels};
pub use session::Session;
pub use step::{Count, PodCounts, Reply, Service, SharedRoom, Start, Step};
pub use subject::{PreparedSubject, Subject};
