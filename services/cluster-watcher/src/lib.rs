//! The cluster-watcher: the only writer of clusters, their credentials and their health. It watches each member, and
//! tells the other services what it sees.

mod cluster_api;
mod compare;
mod demand;
mod diagnose;
mod discovery;
mod fleet_api;
mod health;
mod inventory;
mod observe;
mod parting;
mod persist;
mod plugins;
mod renew;
mod rooms;
mod supervise;
mod threads;
mod troubles;
mod turns;

use std::sync::Arc;

use futures::FutureExt;
pub use plugins::Plugins;
use skerry_api::{
    internal::fleet_service_server::FleetServiceServer,
    v1::cluster_service_server::ClusterServiceServer,
};
use skerry_model::{
    ObjectKey,
    cluster::Cluster,
    inventory::{InventorySync, PackedObject},
    observation::{ObservedObject, WatchSync},
};
use skerry_runtime::{
    Component, Context, Peers, Service, ServiceError, ShardLease, StartError,
    board::WatchCache,
    metrics::{self, Gauges, IntCounter},
    run_while_reencrypting,
};
use skerry_store::{Keyring, Store, feed::Feed};

#[derive(Clone)]
struct Watcher {
    store: Store,
    vault: Keyring,
    peers: Peers,
    clusters: Feed<Cluster>,
    observations: Arc<WatchCache<ObjectKey, ObservedObject, WatchSync>>,
    inventories: Arc<WatchCache<String, PackedObject, InventorySync>>,
    demand: demand::Subscriptions,
    rooms: rooms::Rooms,
    turns: turns::ListLimiter,
    threads: Arc<threads::Threads>,
    plugins: Arc<Plugins>,
    renewal_failures: IntCounter,
    states: Gauges<3>,
}

pub fn build(context: &mut Context, plugins: Plugins) -> Result<Service, StartError> {
    let watcher = Watcher {
        store: context.store.clone(),
        vault: context.vault(Component::ClusterWatcher)?,
        peers: context.peers.clone(),
        clusters: Feed::new(&context.store),
        observations: Arc::default(),
        inventories: Arc::default(),
        demand: demand::Subscriptions::default(),
        rooms: rooms::Rooms::default(),
        turns: turns::ListLimiter::default(),
        threads: threads::Threads::start()
            .map_err(|error| StartError::Broken(error.to_string()))?
            .into(),
        plugins: plugins.into(),
        renewal_failures: metrics::counter(
            "skerry_credential_renewal_failures_total",
            "Attempts to get a member's next token that failed.",
        ),
        states: Gauges::by_state(
            "skerry_clusters",
            "The clusters that this replica watches.",
            ["ready", "not_ready", "watch_failing"],
        ),
    };
    context
        .public
        .add_service(ClusterServiceServer::new(watcher.clone()));
    context.internal.add_service(
        FleetServiceServer::new(watcher.clone())
            .max_decoding_message_size(skerry_api::MESSAGE_BYTES),
    );
    Ok(Service {
        background: watcher.clusters.clone().run().boxed(),
        work: Box::new(move |term| work(watcher.clone(), term).boxed()),
    })
}

async fn work(watcher: Watcher, term: ShardLease) -> Result<(), ServiceError> {
    let watcher = Watcher {
        store: term.store.clone(),
        ..watcher
    };
    run_while_reencrypting(supervise::run(watcher.clone(), term), || {
        watcher.store.reseal_credentials(&watcher.vault)
    })
    .await
}
