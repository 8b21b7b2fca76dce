//! The public `StatusService`, with which users get, list and watch the statuses of applications.

use std::{sync::Arc, time::Duration};

use futures::TryStreamExt;
use skerry_api::{
    convert::{self, parse_optional},
    internal, resource,
    v1::{self, status_service_server::StatusService},
};
use skerry_model::{
    AppId, ClusterName,
    feed::Batch,
    observed::status::{Replicas, Status},
};
use skerry_runtime::{Component, Peers, Reply, ReplyStream, ServiceError, reply, request};
use skerry_store::{
    db::page::Ranking,
    leases::{Replica, ReplicaMode},
    status_aggregator::listings::StatusFilter,
};
use tokio::time::timeout;
use tonic::{Code, Request, Response};

use super::StatusApi;
use crate::copies::CopiesQuery;

/// How long a fleet summary waits for the cluster-watcher to count the clusters.
const COUNT_CLUSTERS_TIMEOUT: Duration = Duration::from_secs(2);

#[tonic::async_trait]
impl StatusService for StatusApi {
    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Reply<v1::Status> {
        reply(async {
            let id = resource::parse_owner(&request.get_ref().name, "status")?;
            let Some(status) = self.statuses.get(&id).await? else {
                return Err(ServiceError::NotFound(format!("the status of {id}")));
            };
            Ok(convert::status(&status, true, None))
        })
        .await
    }

    async fn list_statuses(
        &self,
        request: Request<v1::ListStatusesRequest>,
    ) -> Reply<v1::ListStatusesResponse> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let page_request = request::page_under(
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
            let store = &self.store;
            let ranking = Ranking {
                best_match_first: request.best_match_first,
                worst_first: request.worst_first,
            };
            let (page, total_size) = if ranking.best_match_first || ranking.worst_first {
                store
                    .ranked_statuses(&page_request, &filter, ranking)
                    .await?
            } else {
                (store.statuses(&page_request, &filter).await?, 0)
            };
            let statuses = page
                .items
                .iter()
                .map(|status| convert::status(status, request.detail, filter.cluster.as_ref()))
                .collect();
            Ok(v1::ListStatusesResponse {
                statuses,
                next_page_token: request::page_token(page.next),
                total_size,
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
            let cluster = parse_optional::<ClusterName>("cluster", &request.cluster)?;
            let detail = request.detail;
            let range = request::watched_keys(&caller, &request.parent)?;
            let mut cursor = parse_optional("cursor", &request.cursor)?;
            if cursor.is_none() && request.changes_only {
                cursor = Some(self.statuses.head_cursor(&range).await?);
            }
            let batches = self.statuses.watch(cursor, range);
            let responses = batches
                .err_into()
                .map_ok(move |batch| watch_response(&batch, detail, cluster.as_ref()));
            Ok(self.peers.reply_stream(responses))
        })
        .await
    }

    /// Lists an application's copies, which are its objects as they exist in each cluster. Only the
    /// replica of this service that has leased the application's shard has them all in memory, so
    /// the request is forwarded to that replica.
    async fn list_copies(
        &self,
        request: Request<v1::ListCopiesRequest>,
    ) -> Reply<v1::ListCopiesResponse> {
        let request = request.into_inner();
        let query = CopiesQuery::parse(&request).map_err(ServiceError::from)?;
        let shard = (&query.application).into();
        let holder = self
            .peers
            .shard_holder(Component::StatusAggregator, &self.store, shard)
            .await?;
        match holder.progress().list_held_copies(request).await {
            Ok(response) => Ok(Response::new(response.into_inner())),
            Err(status) if status.code() == Code::NotFound => Err(status),
            Err(status) => Err(ServiceError::Peer(status).into()),
        }
    }

    async fn get_fleet_summary(
        &self,
        request: Request<v1::GetFleetSummaryRequest>,
    ) -> Reply<v1::FleetSummary> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let scope = request::scope(&caller, &request.parent)?;
            let (totals_by_state, live_replicas, clusters) = tokio::join!(
                self.store.totals_by_state(&scope),
                self.store.replicas(),
                count_clusters(&self.peers)
            );
            let mut totals_by_state = totals_by_state?;
            totals_by_state.sort_by_key(|totals| totals.state);

            let mut states = Vec::new();
            let mut replicas = Replicas::default();
            for totals in totals_by_state {
                states.push(v1::StateCount {
                    state: v1::State::from(totals.state).into(),
                    applications: totals.applications as u32,
                });
                replicas += totals.replicas;
            }
            Ok(v1::FleetSummary {
                applications: states.iter().map(|count| count.applications).sum(),
                states,
                replicas: Some(replicas.into()),
                clusters,
                stopped_services: stopped_services(&live_replicas?),
            })
        })
        .await
    }
}

/// Converts one batch of a watch. If the watch is limited to `cluster`, an application that is not
/// in that cluster is reported as removed.
fn watch_response(
    batch: &Batch<AppId, Arc<Status>>,
    detail: bool,
    cluster: Option<&ClusterName>,
) -> v1::WatchStatusesResponse {
    let to_message = |status: &Arc<Status>| match cluster {
        Some(cluster) if !status.clusters.contains_key(cluster) => None,
        _ => Some(convert::status(status, detail, cluster)),
    };
    let (statuses, removed) = batch.split(to_message, resource::status);
    v1::WatchStatusesResponse {
        position: Some(batch.position.into()),
        statuses,
        removed,
    }
}

/// Names the services of which none of these replicas is at work.
fn stopped_services(replicas: &[Replica]) -> Vec<String> {
    let mut stopped = Vec::new();
    for service in Component::ALL.map(Component::name) {
        let is_working = replicas
            .iter()
            .any(|replica| replica.service == service && replica.duty == ReplicaMode::Working);
        if !is_working {
            stopped.push(service.to_owned());
        }
    }
    stopped
}

/// Returns `None` if no cluster-watcher answers in time. The summary then leaves the clusters out.
async fn count_clusters(peers: &Peers) -> Option<v1::ClusterCounts> {
    let mut fleet = peers.any(Component::ClusterWatcher).await.ok()?.fleet();
    let call = fleet.count_clusters(internal::CountClustersRequest {});
    match timeout(COUNT_CLUSTERS_TIMEOUT, call).await {
        Ok(Ok(response)) => Some(response.into_inner()),
        Ok(Err(_)) | Err(_) => None,
    }
}
