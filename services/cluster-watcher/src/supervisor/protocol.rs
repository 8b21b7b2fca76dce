//! The events that the `Supervisor` state machine takes, and the actions that it gives its driver.
//!
//! The supervisor keeps one task for each member cluster in the shards, or fixed parts of the
//! fleet, that this replica has leased. A desired state says what an application's clusters must
//! hold.

use std::{collections::BTreeSet, sync::Arc};

use skerry_model::{AppId, ClusterName, names::shard::Shards, spec::cluster::Cluster};
use skerry_runtime::watch::FeedEvent;

use super::kinds::{KindUsage, KindsByCluster};
use crate::GroupKind;

/// Something that has happened.
pub enum Event {
    /// This replica's leases have changed.
    ShardsChanged {
        /// The shards that it holds now.
        shards: Shards,
        /// Those of them that it has held without a break since the last change.
        kept: Shards,
    },
    /// From the watch on all of the fleet's clusters.
    Clusters(FeedEvent<ClusterName, Cluster>),
    /// From the planner's watch on desired states, with each reduced by [`KindUsage::of`].
    DesiredStates(FeedEvent<AppId, KindUsage>),
    /// The planner's latest answer on which kinds were pruned lately from which clusters.
    RemovedKinds(KindsByCluster),
    /// The time that `Supervisor::next_deadline` gave has come.
    Timer,
}

/// Something that the driver must do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start a task that probes and watches the cluster, under the present leases. It watches none
    /// of Skerry's objects until [`Action::SetKinds`].
    StartTask(ClusterName),
    /// Stop the cluster's task, and withdraw what it has published.
    StopTask(ClusterName),
    /// Tell the cluster's task that the cluster was edited, so that it loads the credential again.
    NotifyEdit(ClusterName),
    /// Tell the cluster's task to watch Skerry's objects of exactly these kinds.
    SetKinds {
        cluster: ClusterName,
        kinds: Arc<BTreeSet<GroupKind>>,
    },
    /// Replace the watch on desired states and the poll of removed kinds with new ones for the
    /// clusters in these shards. The new watch must start with a listing.
    WatchShards(Shards),
    /// Let the tasks begin their first listing. Until then only clusters that the planner has asked
    /// for begin. This action is given only once.
    AllowListings,
    /// Publish `Supervisor::count_clusters` as metrics, and report that the loop is alive.
    ReportMetrics,
    /// Store the free capacity that the tasks have counted since the last time.
    StoreRooms,
}

/// How many of the clusters that this replica watches are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterCounts {
    /// They answer, and all their watches work.
    pub ready: usize,
    pub not_ready: usize,
    /// They answer, but one of their watches keeps failing.
    pub watch_failing: usize,
    /// Those among `ready` whose objects have not been listed yet. This is the replica's backlog.
    pub ready_but_unlisted: usize,
}
