//! The cluster-watcher: the only writer of clusters, their credentials and their health. It watches each member, and
//! tells the other services what it sees.

mod cluster_api;
mod demand;
mod fleet_api;
mod health;
mod inventory;
mod observe;
mod persist;
mod supervise;
mod troubles;

use std::sync::Arc;

use futures::FutureExt;
use skerry_api::{
    internal::fleet_service_server::FleetServiceServer, v1::cluster_service_server::ClusterServiceServer,
};
use skerry_model::{
    ObjectKey,
    cluster::Cluster,
    inventory::{Coverage, Fact},
    observation::{Observed, Sight},
};
use skerry_runtime::{Context, Peers, Role, Service, StartError, board::Board};
use skerry_store::{Store, Vault, feed::Feed};

#[derive(Clone)]
struct Watcher {
    store: Store,
    vault: Vault,
    peers: Peers,
    clusters: Feed<Cluster>,
    observations: Arc<Board<ObjectKey, Observed, Sight>>,
    inventories: Arc<Board<String, Fact, Coverage>>,
    demand: demand::Demand,
}

pub fn build(context: &mut Context) -> Result<Service, StartError> {
    let watcher = Watcher {
        store: context.store.clone(),
        vault: context.vault(Role::ClusterWatcher)?,
        peers: context.peers.clone(),
        clusters: Feed::new(&context.store),
        observations: Arc::default(),
        inventories: Arc::default(),
        demand: demand::Demand::default(),
    };
    context.public.add_service(ClusterServiceServer::new(watcher.clone()));
    context.internal.add_service(FleetServiceServer::new(watcher.clone()));
    Ok(Service {
        background: watcher.clusters.clone().run().boxed(),
        work: Box::new(move |term| supervise::run(watcher.clone(), term).boxed()),
    })
}
