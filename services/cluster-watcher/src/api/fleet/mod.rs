//! The internal `FleetService`, through which the other services get the members' credentials and
//! follow what this replica of the cluster-watcher sees in its clusters.
//!
//! It streams two things from the member clusters. Observations are the objects that Skerry
//! manages. The inventory is what scheduling depends on, such as nodes, pods and quotas, and a
//! topic is one kind of inventory.

mod compare;
mod try_objects;
mod whole_inventory;
mod workloads;

use std::sync::Arc;

use futures::StreamExt;
use skerry_api::{
    convert::parse,
    internal::{self, fleet_service_server::FleetService},
    v1,
};
use skerry_member::Member;
use skerry_model::{
    ClusterName, Invalid, inventory::InventoryKind, names::shard::Shards, spec::cluster::Cluster,
};
use skerry_runtime::{Peers, Reply, ReplyStream, ServiceError, reply};
use skerry_store::{Keyring, Store, cluster_watcher::clusters::ClusterRecord};
use tonic::{Request, Response};

use crate::cluster::{Estimators, InventoryCache, ListLimiter, ObservationCache, Subscriptions};

/// Implements `FleetService`.
pub(crate) struct FleetApi {
    pub store: Store,
    /// Decrypts the stored credentials.
    pub keyring: Keyring,
    pub connector: crate::agents::Connector,
    pub peers: Peers,
    /// Skerry's objects in this replica's clusters.
    pub observations: Arc<ObservationCache>,
    /// The nodes, pods, quotas and the like in this replica's clusters.
    pub estimators: Estimators,
    /// Those of them that planners follow.
    pub inventories: Arc<InventoryCache>,
    /// The kinds of inventory that the planners have asked for.
    pub subscriptions: Subscriptions,
    /// The queue in which clusters wait for their first listing.
    pub list_limiter: ListLimiter,
}

impl FleetApi {
    /// Loads the cluster that a request names, with its credential.
    async fn load_cluster(&self, name: &str) -> Result<ClusterRecord, ServiceError> {
        let name: ClusterName = parse("cluster", name)?;
        let record = self.store.cluster_record(&self.keyring, &name).await?;
        record.ok_or_else(|| ServiceError::NotFound(format!("cluster {name}")))
    }

    /// Makes a client for the cluster that a request names.
    async fn connect(&self, name: &str) -> Result<Member, ServiceError> {
        let record = self.load_cluster(name).await?;
        Ok(self.connector.member(&record)?)
    }
}

#[tonic::async_trait]
impl FleetService for FleetApi {
    /// The position of the latest change to any cluster. A watcher of the clusters that has come
    /// this far is up to date.
    async fn get_fleet_cursor(
        &self,
        _: Request<internal::GetFleetCursorRequest>,
    ) -> Reply<internal::GetFleetCursorResponse> {
        reply(async {
            let cursor = self.store.head::<Cluster>().await?.to_string();
            Ok(internal::GetFleetCursorResponse { cursor })
        })
        .await
    }

    async fn count_clusters(
        &self,
        _: Request<internal::CountClustersRequest>,
    ) -> Reply<v1::ClusterCounts> {
        reply(async {
            let counts = self.store.count_clusters().await?;
            Ok(super::clusters::counts_message(&counts))
        })
        .await
    }

    async fn get_credential(
        &self,
        request: Request<internal::GetCredentialRequest>,
    ) -> Reply<v1::Credential> {
        reply(async {
            let record = self.load_cluster(&request.get_ref().cluster).await?;
            Ok(record.credential.into())
        })
        .await
    }

    type WatchInventorySummariesStream = ReplyStream<internal::WatchInventorySummariesResponse>;

    async fn watch_inventory_summaries(
        &self,
        _: Request<internal::WatchInventorySummariesRequest>,
    ) -> Reply<Self::WatchInventorySummariesStream> {
        let deltas = self.inventories.read(Shards::ALL, |_, _| true);
        let responses = deltas.map(|delta| {
            let delta = Some(delta.into());
            Ok(internal::WatchInventorySummariesResponse { delta })
        });
        Ok(Response::new(self.peers.reply_stream(responses)))
    }

    async fn get_inventory(
        &self,
        request: Request<internal::GetInventoryRequest>,
    ) -> Reply<internal::GetInventoryResponse> {
        reply(async {
            let name = &request.get_ref().cluster;
            let Some(listing) =
                whole_inventory::list(&self.estimators, parse("cluster", name)?).await
            else {
                return Err(ServiceError::NotFound(format!("the inventory of {name}")));
            };
            let listing = Some(listing.into());
            Ok(internal::GetInventoryResponse { listing })
        })
        .await
    }

    type WatchInventoryStream = ReplyStream<internal::WatchInventoryResponse>;

    /// Streams whole inventories to a planner of an earlier release, during an upgrade. The
    /// request's `topics` are the kinds to watch in every cluster.
    async fn watch_inventory(
        &self,
        request: Request<internal::WatchInventoryRequest>,
    ) -> Reply<Self::WatchInventoryStream> {
        let request = request.into_inner();
        let required = InventoryKind::named(&request.topics);
        let sent = required | InventoryKind::named(&request.optional_topics);
        let summaries = self.inventories.read(Shards::ALL, |_, _| true);
        let listings = whole_inventory::watch(self.estimators.clone(), summaries);
        let deltas = listings.map(move |mut delta| {
            delta
                .changes
                .retain(|(key, _)| sent.iter().any(|kind| kind.has_key(key)));
            delta
        });
        // The subscription never completes. `take_until` only makes the stream poll it, and drop it
        // when the caller hangs up.
        let subscription = self
            .subscriptions
            .clone()
            .keep_requesting_everywhere(required);
        let responses = deltas
            .take_until(subscription)
            .map(|delta| Ok(delta.into()));
        Ok(Response::new(self.peers.reply_stream(responses)))
    }

    /// Starts to watch more kinds of inventory in some clusters, until the request expires.
    async fn gather_topics(
        &self,
        request: Request<internal::GatherTopicsRequest>,
    ) -> Reply<internal::GatherTopicsResponse> {
        reply(async {
            for demand in &request.get_ref().demands {
                let clusters = parse_clusters(&demand.clusters)?;
                let kinds = InventoryKind::named(&demand.topics);
                self.subscriptions.request(clusters, kinds);
            }
            Ok(internal::GatherTopicsResponse {})
        })
        .await
    }

    /// Lets some clusters skip the queue for their first listing.
    async fn hurry_clusters(
        &self,
        request: Request<internal::HurryClustersRequest>,
    ) -> Reply<internal::HurryClustersResponse> {
        reply(async {
            let clusters = parse_clusters(&request.get_ref().clusters)?;
            self.list_limiter.prioritize(clusters.into_iter().collect());
            Ok(internal::HurryClustersResponse {})
        })
        .await
    }

    async fn find_workloads(
        &self,
        request: Request<internal::FindWorkloadsRequest>,
    ) -> Reply<internal::FindWorkloadsResponse> {
        let request = request.into_inner();
        reply(async {
            let member = self.connect(&request.cluster).await?;
            workloads::find_workloads(&member, self.store.installation(), request).await
        })
        .await
    }

    async fn compare_objects(
        &self,
        request: Request<internal::CompareObjectsRequest>,
    ) -> Reply<internal::CompareObjectsResponse> {
        let request = request.into_inner();
        reply(async {
            let member = self.connect(&request.cluster).await?;
            compare::compare_objects(member, self.store.installation(), request).await
        })
        .await
    }

    async fn try_objects(
        &self,
        request: Request<internal::TryObjectsRequest>,
    ) -> Reply<internal::TryObjectsResponse> {
        let request = request.into_inner();
        reply(async {
            let wanted = request.wanted.unwrap_or_default();
            let trial = try_objects::Trial {
                member: self.connect(&wanted.cluster).await?,
                installation: self.store.installation(),
                application: parse("application", &request.application)?,
                adopts: request.adopt,
                ignore_drift: wanted.ignore_drift.into_iter().map(Into::into).collect(),
            };
            trial.run(wanted.objects).await
        })
        .await
    }

    type WatchObservationsStream = ReplyStream<internal::WatchObservationsResponse>;

    /// Streams Skerry's objects in this replica's clusters, limited to the requested shards.
    async fn watch_observations(
        &self,
        request: Request<internal::WatchObservationsRequest>,
    ) -> Reply<Self::WatchObservationsStream> {
        let request = request.into_inner();
        let cluster_shards = Shards(request.cluster_shards);
        let application_shards = Shards(request.application_shards);
        let deltas = self.observations.read(cluster_shards, move |_, observed| {
            application_shards.has(&observed.marker.application)
        });
        let responses = deltas.map(move |delta| {
            let response = internal::WatchObservationsResponse::new(&delta, request.markers_only);
            Ok(response)
        });
        Ok(Response::new(self.peers.reply_stream(responses)))
    }
}

fn parse_clusters(names: &[String]) -> Result<Vec<ClusterName>, Invalid> {
    names.iter().map(|name| parse("clusters", name)).collect()
}
