use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use skerry_api::{
    convert::{parse, parse_optional},
    internal::{self, assignment_service_server::AssignmentService},
};
use skerry_model::{
    AppId, Digest, Invalid, Serial, application::Application, assignment::Placement, shard::Shards,
};
use skerry_runtime::{Reply, ReplyStream, follow::RELEASE_HEADER, reply};
use skerry_store::{Error, feed::KeyRange};
use tonic::{Request, metadata::MetadataValue};

use super::controls::parse_cluster;
use crate::{Planner, forecast::ProposedChange};

/// An application's orders for some of the clusters, if it has any there.
fn orders(placement: &Placement, clusters: Shards) -> Option<internal::DesiredState> {
    let mut orders = placement.desired_state();
    orders
        .assignments
        .clusters
        .retain(|name, _| clusters.has(name));
    (clusters == Shards::ALL || !orders.assignments.clusters.is_empty()).then(|| orders.into())
}

#[tonic::async_trait]
impl AssignmentService for Planner {
    type WatchOrdersStream = ReplyStream<internal::WatchOrdersResponse>;

    async fn watch_orders(
        &self,
        request: Request<internal::WatchOrdersRequest>,
    ) -> Reply<Self::WatchOrdersStream> {
        let request = request.into_inner();
        let replies = reply(async {
            let (applications, clusters) = (
                Shards(request.application_shards),
                Shards(request.cluster_shards),
            );
            let batches = self
                .placements
                .watch(parse_optional("cursor", &request.cursor)?, KeyRange::all());
            Ok(self
                .peers
                .replies(batches.err_into().map_ok(move |mut batch| {
                    batch.changes.retain(|(id, _)| applications.has(id));
                    let (orders, removed) =
                        batch.split(|placement| orders(placement, clusters), ToString::to_string);
                    internal::WatchOrdersResponse {
                        position: Some(batch.position.into()),
                        orders,
                        removed,
                    }
                })))
        });
        let mut response = replies.await?;
        response.metadata_mut().insert(
            RELEASE_HEADER,
            MetadataValue::from_static(env!("CARGO_PKG_VERSION")),
        );
        Ok(response)
    }

    async fn check_cluster_change(
        &self,
        request: Request<internal::CheckClusterChangeRequest>,
    ) -> Reply<internal::CheckClusterChangeResponse> {
        reply(async {
            let cluster = parse_cluster(request.into_inner().cluster.unwrap_or_default())?;
            self.brake(&ProposedChange::Cluster(&cluster))
                .await
                .map(|()| internal::CheckClusterChangeResponse {})
        })
        .await
    }

    async fn find_removed(
        &self,
        request: Request<internal::FindRemovedRequest>,
    ) -> Reply<internal::FindRemovedResponse> {
        let request = request.into_inner();
        reply(async {
            let cluster = parse("cluster", &request.cluster)?;
            let read = |(key, written): (&String, &internal::Written)| {
                Ok((
                    parse("objects", key)?,
                    (
                        parse("application", &written.application)?,
                        Serial(written.serial),
                    ),
                ))
            };
            let seen = request
                .objects
                .iter()
                .map(read)
                .collect::<Result<BTreeMap<_, _>, Invalid>>()?;
            let (mut removed, frozen) = (
                self.store.removed(&cluster, &seen).await?,
                self.store.controls().await?.frozen,
            );
            for id in BTreeSet::from_iter(removed.iter().map(|key| &seen[key].0)) {
                let is_paused = match self.store.get::<Application>(id).await {
                    Err(Error::NotUnderstood(_)) => true,
                    application => {
                        application?.is_some_and(|application| application.paused.covers(&cluster))
                    }
                };
                if frozen || is_paused {
                    removed.retain(|key| seen[key].0 != *id);
                }
            }
            Ok(internal::FindRemovedResponse {
                objects: removed.iter().map(ToString::to_string).collect(),
            })
        })
        .await
    }

    async fn list_removed_kinds(
        &self,
        request: Request<internal::ListRemovedKindsRequest>,
    ) -> Reply<internal::ListRemovedKindsResponse> {
        let shards = Shards(request.into_inner().cluster_shards);
        reply(async {
            let kinds = self
                .store
                .removed_kinds()
                .await?
                .into_iter()
                .filter(|(cluster, ..)| shards.has(cluster));
            let kinds = kinds.map(|(cluster, group, kind)| internal::RemovedKind {
                cluster: cluster.to_string(),
                group,
                kind,
            });
            Ok(internal::ListRemovedKindsResponse {
                kinds: kinds.collect(),
            })
        })
        .await
    }

    async fn get_manifests(
        &self,
        request: Request<internal::GetManifestsRequest>,
    ) -> Reply<internal::GetManifestsResponse> {
        let request = request.into_inner();
        reply(async {
            let id: AppId = parse("application", &request.application)?;
            let wanted = Vec::from_iter(
                request
                    .digests
                    .into_iter()
                    .map(|digest| (id.clone(), Digest(digest.into()))),
            );
            let manifests = self.loader().load_manifests(&wanted).await?.into_iter();
            Ok(internal::GetManifestsResponse {
                manifests: manifests
                    .map(|((_, digest), json)| (digest.0.to_string(), json))
                    .collect(),
            })
        })
        .await
    }
}
