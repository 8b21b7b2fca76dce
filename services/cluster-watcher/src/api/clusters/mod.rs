//! The public `ClusterService`, with which users add, edit, remove, read and diagnose clusters. Any
//! replica can answer. The calls that write are each in a file of their own.

mod create;
mod delete;
mod diagnose;
mod divert;
mod input;
mod release_budgets;
mod update;

use std::sync::Arc;

use futures::TryStreamExt;
use skerry_api::{
    Empty,
    convert::parse_optional,
    resource,
    v1::{self, cluster_service_server::ClusterService},
};
use skerry_model::{ClusterName, Invalid, inventory::Room, spec::cluster::Cluster};
use skerry_runtime::{Peers, Reply, ReplyStream, ServiceError, reply, request};
use skerry_store::{
    Keyring, Store, Tx,
    cluster_watcher::listings::{ClusterCounts, ClusterFilter, Region},
    db::page::Ranking,
    feed::{Feed, KeyRange},
};
use tonic::Request;

use crate::{
    agents::{self, Connector},
    credentials::Plugins,
};

/// Implements `ClusterService`.
pub(crate) struct ClusterApi {
    pub store: Store,
    /// Encrypts and decrypts the stored credentials.
    pub keyring: Keyring,
    /// Clients for the other services.
    pub peers: Peers,
    /// The changes to the stored clusters, from which watches are served.
    pub clusters: Feed<Cluster>,
    /// The programs that can get a token for a cluster.
    pub plugins: Arc<Plugins>,
    pub connector: Connector,
}

#[tonic::async_trait]
impl ClusterService for ClusterApi {
    async fn create_cluster(
        &self,
        request: Request<v1::CreateClusterRequest>,
    ) -> Reply<v1::Cluster> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let cluster = self.create(&caller, request).await?;
            Ok(v1::Cluster::from(&cluster))
        })
        .await
    }

    async fn update_cluster(
        &self,
        request: Request<v1::UpdateClusterRequest>,
    ) -> Reply<v1::Cluster> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let cluster = self.update(&caller, request).await?;
            Ok(v1::Cluster::from(&cluster))
        })
        .await
    }

    async fn create_join_token(
        &self,
        request: Request<v1::CreateJoinTokenRequest>,
    ) -> Reply<v1::JoinToken> {
        let (caller, request) = request::caller_and_message(request);
        reply(agents::create_join_token(
            &self.store,
            &self.keyring,
            &caller,
            request,
        ))
        .await
    }

    async fn divert_cluster(
        &self,
        request: Request<v1::DivertClusterRequest>,
    ) -> Reply<v1::Cluster> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let cluster = self.divert(&caller, request).await?;
            Ok(v1::Cluster::from(&cluster))
        })
        .await
    }

    async fn delete_cluster(&self, request: Request<v1::DeleteClusterRequest>) -> Reply<Empty> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            self.delete(&caller.manager, request).await?;
            Ok(Empty {})
        })
        .await
    }

    async fn get_cluster(&self, request: Request<v1::GetClusterRequest>) -> Reply<v1::Cluster> {
        reply(async {
            let name = resource::parse_cluster("name", &request.get_ref().name)?;
            let (cluster, room) =
                tokio::try_join!(self.store.get::<Cluster>(&name), self.store.room(&name))?;
            let cluster = cluster.ok_or_else(|| not_found(&name))?;
            Ok(cluster_message(&cluster, room))
        })
        .await
    }

    async fn diagnose_cluster(
        &self,
        request: Request<v1::DiagnoseClusterRequest>,
    ) -> Reply<v1::Diagnosis> {
        reply(async {
            let name = resource::parse_cluster("name", &request.get_ref().name)?;
            let Some(record) = self.store.cluster_record(&self.keyring, &name).await? else {
                return Err(not_found(&name));
            };
            let member = self.connector.member(&record)?;
            Ok(diagnose::diagnose(&member, &record).await.into())
        })
        .await
    }

    async fn list_clusters(
        &self,
        request: Request<v1::ListClustersRequest>,
    ) -> Reply<v1::ListClustersResponse> {
        let request = request.into_inner();
        reply(async {
            let filter = ClusterFilter {
                query: request::text("query", request.query)?,
                provider: optional_text("provider", request.provider)?,
                region: optional_text("region", request.region)?,
                troubled: request.troubled,
                cordoned: request.cordoned,
                diverted: request.diverted,
                schedulable: request.schedulable,
                agent: request.agent,
            };
            let ranking = Ranking {
                best_match_first: request.best_match_first,
                worst_first: request.worst_first,
            };
            let page_request = request::page(request.page_size, &request.page_token)?;
            let (page, total_size) = self.store.clusters(&page_request, &filter, ranking).await?;
            let clusters = page
                .items
                .iter()
                .map(|(cluster, room)| cluster_message(cluster, *room))
                .collect();
            Ok(v1::ListClustersResponse {
                clusters,
                next_page_token: request::page_token(page.next),
                total_size,
            })
        })
        .await
    }

    async fn list_regions(
        &self,
        request: Request<v1::ListRegionsRequest>,
    ) -> Reply<v1::ListRegionsResponse> {
        let request = request.into_inner();
        reply(async {
            let page_request = request::page(request.page_size, &request.page_token)?;
            let page = self.store.regions(&page_request).await?;
            Ok(v1::ListRegionsResponse {
                regions: page.items.into_iter().map(region_message).collect(),
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    type WatchClustersStream = ReplyStream<v1::WatchClustersResponse>;

    async fn watch_clusters(
        &self,
        request: Request<v1::WatchClustersRequest>,
    ) -> Reply<Self::WatchClustersStream> {
        reply(async {
            let cursor = parse_optional("cursor", &request.get_ref().cursor)?;
            let batches = self.clusters.watch(cursor, KeyRange::all());
            let responses = batches.err_into().map_ok(|batch| {
                let (clusters, removed) =
                    batch.split(|cluster| Some(cluster.as_ref().into()), resource::cluster);
                v1::WatchClustersResponse {
                    position: Some(batch.position.into()),
                    clusters,
                    removed,
                }
            });
            Ok(self.peers.reply_stream(responses))
        })
        .await
    }
}

/// Locks the fleet for the entry of the Kubernetes cluster with this identity, and returns the
/// fleet's size. It fails if that cluster is in the fleet already.
async fn lock_fleet_for(tx: &mut Tx, identity: &str) -> Result<usize, ServiceError> {
    let (fleet_size, same_identity) = tx.lock_fleet(identity).await?;
    if let Some(other) = same_identity {
        return Err(ServiceError::Precondition(format!(
            "this cluster is already in the fleet, as {other}"
        )));
    }
    Ok(fleet_size)
}

fn not_found(name: &ClusterName) -> ServiceError {
    ServiceError::NotFound(format!("cluster {name}"))
}

/// Validates a text field of a request, if it is set.
fn optional_text(field: &str, value: Option<String>) -> Result<Option<String>, Invalid> {
    value.map(|value| request::text(field, value)).transpose()
}

/// Converts a cluster for the API. `room` is its free capacity, if that has been counted.
fn cluster_message(cluster: &Cluster, room: Option<Room>) -> v1::Cluster {
    v1::Cluster {
        room: room.map(Into::into),
        ..cluster.into()
    }
}

fn region_message(region: Region) -> v1::Region {
    v1::Region {
        provider: region.provider,
        region: region.region,
        clusters: Some(counts_message(&region.clusters)),
        room: Some(region.room.into()),
        counted_clusters: region.counted,
    }
}

pub(crate) fn counts_message(counts: &ClusterCounts) -> v1::ClusterCounts {
    v1::ClusterCounts {
        total: counts.total,
        ready: counts.ready,
        cordoned: counts.cordoned,
    }
}
