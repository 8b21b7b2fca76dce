//! `FleetService`: what the other services ask of the cluster-watcher.

use futures::StreamExt;
use skerry_api::{
    convert::parse,
    internal::{self, fleet_service_server::FleetService},
    v1,
};
use skerry_kinds::{drift, interpret::Interpreter};
use skerry_member::Member;
use skerry_model::{
    application::RevisionObject, cluster::Cluster, inventory::InventoryKind, marker::Owner,
    shard::Shards,
};
use skerry_runtime::{Reply, ReplyStream, ServiceError, reply};
use tonic::{Request, Response};

use crate::Watcher;

#[tonic::async_trait]
impl FleetService for Watcher {
    async fn get_fleet_cursor(
        &self,
        _: Request<internal::GetFleetCursorRequest>,
    ) -> Reply<internal::GetFleetCursorResponse> {
        reply(async {
            Ok(internal::GetFleetCursorResponse {
                cursor: self.store.head::<Cluster>().await?.to_string(),
            })
        })
        .await
    }

    async fn count_clusters(
        &self,
        _: Request<internal::CountClustersRequest>,
    ) -> Reply<v1::ClusterCounts> {
        reply(async {
            let (total, ready) = self.store.count_clusters().await?;
            Ok(v1::ClusterCounts {
                total: total as u32,
                ready: ready as u32,
            })
        })
        .await
    }

    async fn get_credential(
        &self,
        request: Request<internal::GetCredentialRequest>,
    ) -> Reply<v1::Credential> {
        reply(async {
            let name = parse("cluster", &request.get_ref().cluster)?;
            let membership = self.store.cluster_record(&self.vault, &name).await?;
            Ok(membership
                .ok_or_else(|| ServiceError::NotFound(format!("cluster {name}")))?
                .credential
                .into())
        })
        .await
    }

    type WatchInventoryStream = ReplyStream<internal::WatchInventoryResponse>;

    async fn watch_inventory(
        &self,
        request: Request<internal::WatchInventoryRequest>,
    ) -> Reply<Self::WatchInventoryStream> {
        let topics = InventoryKind::named(&request.get_ref().topics);
        let sent = topics | InventoryKind::named(&request.get_ref().optional_topics);
        let bulletins = self.inventories.read(Shards::ALL, move |_, fact| {
            sent.contains(fact.content.topic)
        });
        // The demand never ends by itself. It is dropped with the stream.
        let bulletins = bulletins.take_until(self.demand.clone().hold_everywhere(topics));
        Ok(Response::new(
            self.peers
                .replies(bulletins.map(|bulletin| Ok(bulletin.into()))),
        ))
    }

    async fn gather_topics(
        &self,
        request: Request<internal::GatherTopicsRequest>,
    ) -> Reply<internal::GatherTopicsResponse> {
        reply(async {
            for demand in &request.get_ref().demands {
                let clusters = demand.clusters.iter().map(|name| parse("clusters", name));
                self.demand.request(
                    clusters.collect::<Result<_, _>>()?,
                    InventoryKind::named(&demand.topics),
                );
            }
            Ok(internal::GatherTopicsResponse {})
        })
        .await
    }

    async fn hurry_clusters(
        &self,
        request: Request<internal::HurryClustersRequest>,
    ) -> Reply<internal::HurryClustersResponse> {
        reply(async {
            let clusters = request
                .get_ref()
                .clusters
                .iter()
                .map(|name| parse("clusters", name));
            self.turns.hurry(clusters.collect::<Result<_, _>>()?);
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
            let membership = self
                .store
                .cluster_record(&self.vault, &parse("cluster", &request.cluster)?)
                .await?;
            let membership = membership
                .ok_or_else(|| ServiceError::NotFound(format!("cluster {}", request.cluster)))?;
            let (member, mut found) = (
                Member::new(&membership.credential)?,
                internal::FindWorkloadsResponse::default(),
            );
            for entry in request.workloads {
                let RevisionObject {
                    object: skerry_model::ObjectRef { key, .. },
                    workload_paths,
                    ..
                } = entry.try_into()?;
                let unseen = |error: skerry_member::Error| {
                    ServiceError::Unavailable(skerry_model::text::sanitize(&error.to_string()))
                };
                let Some(resource) = member
                    .resolve_any(key.group(), key.kind())
                    .await
                    .map_err(unseen)?
                else {
                    continue;
                };
                let Some(live) = member.get(&resource, &key).await.map_err(unseen)? else {
                    continue;
                };
                let replicas = Interpreter::new(&key, workload_paths.as_deref(), None)
                    .spec_replicas(&live.data)
                    .unwrap_or(1);
                let (application, serial) =
                    match drift::owner(self.store.installation(), &live.metadata) {
                        Owner::Application(marker) => {
                            (marker.application.to_string(), marker.serial.0)
                        }
                        Owner::Unclaimed | Owner::Foreign => (String::new(), 0),
                    };
                found.workloads.insert(
                    key.to_string(),
                    internal::FoundWorkload {
                        replicas,
                        application,
                        serial,
                    },
                );
            }
            Ok(found)
        })
        .await
    }

    async fn compare_objects(
        &self,
        request: Request<internal::CompareObjectsRequest>,
    ) -> Reply<internal::CompareObjectsResponse> {
        reply(self.compare(request.into_inner())).await
    }

    type WatchObservationsStream = ReplyStream<internal::WatchObservationsResponse>;

    async fn watch_observations(
        &self,
        request: Request<internal::WatchObservationsRequest>,
    ) -> Reply<Self::WatchObservationsStream> {
        let internal::WatchObservationsRequest {
            application_shards,
            cluster_shards,
            markers_only,
        } = request.into_inner();
        let bulletins = self
            .observations
            .read(Shards(cluster_shards), move |_, observed| {
                Shards(application_shards).has(&observed.marker.application)
            });
        let messages = bulletins.map(move |bulletin| {
            Ok(internal::WatchObservationsResponse::new(
                &bulletin,
                markers_only,
            ))
        });
        Ok(Response::new(self.peers.replies(messages)))
    }
}
