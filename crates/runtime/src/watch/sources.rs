//! Opens the watches that more than one service needs: of clusters, of desired states, and of the
//! objects that are observed in members.
//!
//! An application's desired state is what the planner has assigned each member cluster to hold now.
//! A shard is one of 64 fixed parts of the applications, or of the clusters.

use std::sync::Arc;

use parking_lot::Mutex;
use skerry_api::{internal, v1};
use skerry_model::{
    AppId, ClusterName, ObjectKey,
    names::shard::Shards,
    observed::observation::{ObservedObject, WatchSync},
    plan::placement::DesiredState,
    spec::cluster::Cluster,
};

use super::{DeltaStream, FeedStream};
use crate::{Component, Peers};

/// The response header in which a planner names its release, on a watch of desired states.
pub const RELEASE_HEADER: &str = "skerry-release";

/// Watches the registered clusters.
pub fn clusters(peers: &Peers) -> FeedStream<ClusterName, Cluster> {
    FeedStream::new(
        peers,
        Component::ClusterWatcher,
        |client, cursor| async move {
            let request = v1::WatchClustersRequest { cursor };
            client.clusters().watch_clusters(request).await
        },
    )
}

/// Watches what the applications in some shards must have in the clusters in some shards.
///
/// A planner pauses the assignments that it does not wholly understand, so two releases may send
/// different desired states for the same cursor. When the watch resumes on another release, it
/// therefore lists everything again.
pub fn desired_states(
    peers: &Peers,
    applications: Shards,
    clusters: Shards,
) -> FeedStream<AppId, Arc<DesiredState>> {
    let last_release = Arc::new(Mutex::new(None));
    FeedStream::new(peers, Component::Planner, move |client, cursor| {
        let last_release = last_release.clone();
        async move {
            let request = |cursor| internal::WatchOrdersRequest {
                application_shards: applications.0,
                cluster_shards: clusters.0,
                cursor,
            };
            let is_resuming = !cursor.is_empty();
            let mut response = client.assignments().watch_orders(request(cursor)).await?;
            let release = response.metadata().get(RELEASE_HEADER).cloned();
            if is_resuming && *last_release.lock() != release {
                let from_start = request(String::new());
                response = client.assignments().watch_orders(from_start).await?;
            }
            *last_release.lock() = release;
            Ok(response)
        }
    })
}

/// Like [`desired_states`], but yields only what `reduce` makes of each, to save memory.
pub fn desired_states_as<V: Send + 'static>(
    peers: &Peers,
    applications: Shards,
    clusters: Shards,
    reduce: fn(&DesiredState) -> V,
) -> FeedStream<AppId, V> {
    desired_states(peers, applications, clusters).map_values(move |desired| reduce(&desired))
}

/// Watches Skerry's objects in the members, as the cluster-watchers see them.
pub fn observations(
    peers: &Peers,
    request: internal::WatchObservationsRequest,
) -> DeltaStream<ObjectKey, ObservedObject, WatchSync> {
    DeltaStream::new(peers, Component::ClusterWatcher, move |client| async move {
        client.fleet().watch_observations(request).await
    })
}
