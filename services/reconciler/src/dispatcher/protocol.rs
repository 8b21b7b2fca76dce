//! The events that the dispatcher takes, and the actions that it asks its driver to carry out.
//!
//! The dispatcher decides when to sync an application, which means to make a member cluster hold
//! what is assigned to it. A desired state is all of an application's assignments. Each replica of
//! the reconciler leases some shards, which are fixed parts of the fleet's clusters.

use std::{collections::BTreeMap, sync::Arc};

use skerry_model::{
    AppId, ClusterName, ObjectKey,
    feed::ClusterDelta,
    names::shard::Shards,
    observed::{
        observation::{ObservedObject, WatchSync},
        sync_result::SyncResult,
    },
    plan::{marker::Marker, placement::DesiredState},
    spec::cluster::Cluster,
};
use skerry_runtime::watch::FeedEvent;

use super::{SyncReport, SyncRequest};

/// Something that has happened outside the dispatcher.
pub enum Event {
    /// The replica's lease now covers other clusters.
    ShardsChanged {
        shards: Shards,
        /// The shards that the replica has held without a break.
        kept: Shards,
    },
    /// The watch of all clusters has yielded.
    Clusters(FeedEvent<ClusterName, Cluster>),
    /// The watch of the planner's desired states has yielded.
    DesiredStates(FeedEvent<AppId, Arc<DesiredState>>),
    /// A cluster-watcher has sent what it sees of Skerry's objects in one cluster.
    Observations(ClusterDelta<ObjectKey, ObservedObject, WatchSync>),
    /// A planner has said for the first time whether the fleet is frozen, or has changed its
    /// answer. The member clients enforce a freeze, so the dispatcher does not need the answer.
    FreezeChanged,
    /// A sync that [`Action::StartSync`] began has ended.
    SyncFinished(Box<SyncReport>),
    /// The member refused the token during an [`Action::CollectOrphans`].
    OrphanGcUnauthorized {
        cluster: ClusterName,
        connection: ConnectionId,
    },
    /// The time that `Dispatcher::next_deadline` returned has come.
    DeadlinePassed,
}

/// Something that the driver must do. It carries out the actions of one event in their order.
pub enum Action {
    /// Replace the watches of desired states and of observations with new ones, which start with a
    /// listing and cover the clusters of these shards.
    RestartWatches { shards: Shards },
    /// Reopen the stream that delivered the [`Event::Observations`] just handled, so that its
    /// cluster-watcher lists all its clusters again.
    ListObservationsAgain,
    /// Start to publish results for this cluster, with none so far, under its present lease epoch.
    /// This comes before any other action for the cluster.
    OpenCluster(ClusterName),
    /// Cancel the cluster's syncs and orphan collections, and withdraw all its results.
    CloseCluster(ClusterName),
    /// Fetch the cluster's credential again for the work that starts from now on.
    Reconnect(ClusterName),
    /// Drop the client of a cluster that has left the fleet.
    Disconnect(ClusterName),
    /// Read the member's mark again before the next write. The mark is a Lease that records how far
    /// the database had come when Skerry last wrote to the member.
    ForgetMark(ClusterName),
    /// Sync one application in one cluster in the background, and then send
    /// [`Event::SyncFinished`].
    StartSync(Box<SyncRequest>),
    /// Delete orphaned objects in the background.
    CollectOrphans(OrphanGc),
    /// Replace the application's published result in the cluster.
    PublishResult {
        cluster: ClusterName,
        application: AppId,
        result: Box<SyncResult>,
    },
    /// Remove the application's published result in the cluster, if it has one.
    WithdrawResult {
        cluster: ClusterName,
        application: AppId,
    },
}

/// A request to delete those of a cluster's unassigned objects whose removal the planner has on
/// record. Such an object exists because a reconciler with an outdated assignment has created it
/// again.
pub struct OrphanGc {
    pub cluster: ClusterName,
    pub connection: ConnectionId,
    /// The objects that bear an application's marker, or ownership annotations, and that no
    /// assignment mentions.
    pub unassigned: BTreeMap<ObjectKey, Marker>,
}

/// Identifies one fetch of a cluster's credential. Work that the member refuses hands this back, so
/// that the dispatcher reconnects once for each refused token, however many calls used it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnectionId {
    /// Tells a cluster's worker from the earlier workers of the same cluster.
    pub(super) worker: u64,
    /// How often that worker had reconnected.
    pub(super) reconnects: u64,
}
