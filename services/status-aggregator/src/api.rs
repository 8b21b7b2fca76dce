//! `StatusService`, and `ProgressService` for the planner. Any replica answers, from the database.

use std::time::Duration;

use futures::TryStreamExt;
use skerry_api::{
    convert::{self, parse_optional},
    internal::{self, progress_service_server::ProgressService},
    resource,
    v1::{self, status_service_server::StatusService},
};
use skerry_model::{
    ClusterName,
    shard::Shards,
    status::{Replicas, Status},
};
use skerry_runtime::{Component, Reply, ReplyStream, ServiceError, reply, request};
use skerry_store::StatusFilter;
use skerry_store::feed::KeyRange;
use tonic::{Code, Request, Response};

use crate::{Aggregator, copies::Query};

impl Aggregator {
    async fn count_clusters(&self) -> Option<v1::ClusterCounts> {
        let mut fleet = self
            .peers
            .any(Component::ClusterWatcher)
            .await
            .ok()?
            .fleet();
        let counts = tokio::time::timeout(
            Duration::from_secs(2),
            fleet.count_clusters(internal::CountClustersRequest {}),
        );
        Some(counts.await.ok()?.ok()?.into_inner())
    }
}

#[tonic::async_trait]
impl StatusService for Aggregator {
    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Reply<v1::Status> {
        reply(async {
            let id = resource::parse_owner(&request.get_ref().name, "status")?;
            let status = self.statuses.get(&id).await?;
            Ok(convert::status(
                &*status.ok_or_else(|| ServiceError::NotFound(format!("the status of {id}")))?,
                true,
                None,
            ))
        })
        .await
    }

    async fn list_statuses(
        &self,
        request: Request<v1::ListStatusesRequest>,
    ) -> Reply<v1::ListStatusesResponse> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let page = request::page_under(
                &caller,
                &request.parent,
                request.page_size,
                &request.page_token,
            )?;
            let states = request
                .states
                .iter()
                .map(|state| convert::parse_state("states", *state));
            let filter = StatusFilter {
                cluster: parse_optional("cluster", &request.cluster)?,
                states: states.collect::<Result<_, _>>()?,
                query: request::text("query", request.query)?,
                unplaced: request.unplaced,
                awaiting_approval: request.awaiting_approval,
                since: convert::parse_time("since_time", request.since_time)?,
            };
            let page = match request.worst_first {
                true => self.store.statuses_worst_first(&page, &filter).await?,
                false => self.store.statuses(&page, &filter).await?,
            };
            let statuses = page
                .items
                .iter()
                .map(|status| convert::status(status, request.detail, filter.cluster.as_ref()))
                .collect();
            Ok(v1::ListStatusesResponse {
                statuses,
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    type WatchStatusesStream = ReplyStream<v1::WatchStatusesResponse>;

    async fn watch_statuses(
        &self,
        request: Request<v1::WatchStatusesRequest>,
    ) -> Reply<Self::WatchStatusesStream> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let (cluster, detail) = (
                parse_optional::<ClusterName>("cluster", &request.cluster)?,
                request.detail,
            );
            let range = request::watched(&caller, &request.parent)?;
            let from = match parse_optional("cursor", &request.cursor)? {
                None if request.changes_only => Some(self.statuses.now(&range).await?),
                cursor => cursor,
            };
            let batches = self.statuses.watch(from, range);
            Ok(self.peers.replies(batches.err_into().map_ok(move |batch| {
                let matches = |status: &Status| {
                    cluster
                        .as_ref()
                        .is_none_or(|cluster| status.clusters.contains_key(cluster))
                };
                let (statuses, removed) = batch.split(
                    |status| {
                        matches(status).then(|| convert::status(status, detail, cluster.as_ref()))
                    },
                    resource::status,
                );
                v1::WatchStatusesResponse {
                    position: Some(batch.position.into()),
                    statuses,
                    removed,
                }
            })))
        })
        .await
    }

    async fn list_copies(
        &self,
        request: Request<v1::ListCopiesRequest>,
    ) -> Reply<v1::ListCopiesResponse> {
        let request = request.into_inner();
        let id = Query::read(&request)
            .map_err(ServiceError::from)?
            .application;
        let holder = self
            .peers
            .holder(Component::StatusAggregator, &self.store, (&id).into())
            .await?;
        let copies = holder.progress().list_held_copies(request).await;
        let copies = copies.map_err(|status| {
            if status.code() == Code::NotFound {
                status
            } else {
                ServiceError::Peer(status).into()
            }
        });
        Ok(Response::new(copies?.into_inner()))
    }

    async fn get_fleet_summary(
        &self,
        request: Request<v1::GetFleetSummaryRequest>,
    ) -> Reply<v1::FleetSummary> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let scope = request::scope(&caller, &request.parent)?;
            let (tallies, clusters) =
                tokio::join!(self.store.totals_by_state(&scope), self.count_clusters());
            let (mut states, mut replicas) = (Vec::new(), Replicas::default());
            let mut tallies = tallies?;
            tallies.sort_by_key(|tally| tally.state);
            for tally in tallies {
                states.push(v1::StateCount {
                    state: v1::State::from(tally.state).into(),
                    applications: tally.applications as u32,
                });
                replicas += tally.replicas;
            }
            let applications = states.iter().map(|count| count.applications).sum();
            Ok(v1::FleetSummary {
                applications,
                states,
                replicas: Some(replicas.into()),
                clusters,
            })
        })
        .await
    }
}

#[tonic::async_trait]
impl ProgressService for Aggregator {
    async fn list_held_copies(
        &self,
        request: Request<v1::ListCopiesRequest>,
    ) -> Reply<v1::ListCopiesResponse> {
        reply(async { self.queries.ask(Query::read(request.get_ref())?).await }).await
    }

    async fn get_progress(
        &self,
        request: Request<internal::GetProgressRequest>,
    ) -> Reply<internal::ApplicationProgress> {
        reply(async {
            let id = skerry_api::convert::parse("application", &request.get_ref().application)?;
            let status = self.store.get::<Status>(&id).await?;
            Ok(status.as_ref().map(Into::into).unwrap_or_default())
        })
        .await
    }

    async fn get_track_record(
        &self,
        request: Request<internal::GetTrackRecordRequest>,
    ) -> Reply<internal::TrackRecord> {
        reply(async {
            let id = skerry_api::convert::parse("application", &request.get_ref().application)?;
            let status = self.store.get::<Status>(&id).await?;
            Ok(status.as_ref().map(Into::into).unwrap_or_default())
        })
        .await
    }

    type WatchProgressStream = ReplyStream<internal::WatchProgressResponse>;

    async fn watch_progress(
        &self,
        request: Request<internal::WatchProgressRequest>,
    ) -> Reply<Self::WatchProgressStream> {
        let request = request.into_inner();
        reply(async {
            let shards = Shards(request.application_shards);
            let batches = self
                .statuses
                .watch(parse_optional("cursor", &request.cursor)?, KeyRange::all());
            Ok(self
                .peers
                .replies(batches.err_into().map_ok(move |mut batch| {
                    batch.changes.retain(|(id, _)| shards.has(id));
                    let (applications, removed) =
                        batch.split(|status| Some((&**status).into()), ToString::to_string);
                    internal::WatchProgressResponse {
                        position: Some(batch.position.into()),
                        applications,
                        removed,
                    }
                })))
        })
        .await
    }
}
