//! Estimates what a cluster's own scheduler would do with a workload: how many replicas fit on the
//! nodes, and how well those nodes score. It does no I/O, reads no clock and uses no randomness.
//!
//! This crate holds all the code that reads nodes and pods. It knows nothing of placement policies,
//! of the fleet or of earlier decisions, so any process that holds an inventory can call it.
//!
//! A caller uses it in four steps:
//!
//! 1. It keeps an [`Inventory`] of each cluster, with the kinds that [`required_inventory_kinds`]
//!    names, and lends it out as a [`ClusterView`].
//! 2. It builds a [`NodeSnapshot`] from the view, and assumes on it the pods that have room
//!    reserved and do not exist yet, as kube-scheduler assumes a pod before it binds it.
//! 3. It describes a workload in a [`WorkloadInfo`], and calls [`estimate()`] to get an
//!    [`Estimate`] for each cluster. [`score_clusters`] scales those into comparable scores.
//! 4. To learn whether the counts of several workloads fit at once, it makes a [`FitContext`] for
//!    each, and calls [`NodeSnapshot::assume_pods`] on a copy of the snapshot.
//!
//! An inventory is a cache of one cluster's nodes, pods and other objects. Room is how many
//! replicas fit, and a pod has room reserved once a decision has given it to the cluster.

mod assume;
mod cache;
mod cluster_view;
mod estimate;
mod fit;
mod inventory;
mod node_info;
mod node_snapshot;
mod requests;
mod required_kinds;
mod score;
mod service_affinity;
pub mod webster;
mod workload_info;

pub use assume::largest_first;
pub use cluster_view::{ClusterView, InventoryState};
pub use estimate::{Estimate, Room, UNLIMITED};
pub use fit::{FitContext, unmodelled_note};
pub use inventory::Inventory;
pub use node_snapshot::{ClusterNodes, NodeSnapshot};
pub use required_kinds::required_inventory_kinds;
pub use score::{ClusterScore, estimate, score_clusters};
pub use service_affinity::{AffinityCandidate, service_affinity_labels};
pub use workload_info::WorkloadInfo;
