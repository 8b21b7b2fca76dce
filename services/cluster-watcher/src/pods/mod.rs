//! The public `PodService`, which reads an application's pods, events and logs from its clusters
//! when a user asks. Nothing here is cached or stored, and any replica can answer.
//!
//! `fan_out` starts a reader for each *site*, which is one namespace of one cluster. `pod_list`,
//! `events` and `logs` are the readers, and `ownership` keeps them to the application's own objects.

mod events;
mod fan_out;
mod logs;
mod ownership;
mod pod_list;
mod site;

use std::sync::Arc;

use futures::StreamExt;
use skerry_api::v1::{self, pod_service_server::PodService};
use skerry_runtime::{Context, Peers, Reply, ReplyStream, reply, request};
use skerry_store::{Keyring, Store};
use tokio::sync::Semaphore;
use tonic::Request;

use self::{fan_out::Query, logs::LogReader};
use crate::agents::Connector;

/// The most logs that one process follows for all its callers. If a cluster is reached through an
/// agent, each log takes a stream of one connection, and watches and writes need streams too.
const MAX_FOLLOWED_LOGS: usize = 500;

/// Implements `PodService`.
#[derive(Clone)]
pub(crate) struct PodApi {
    store: Store,
    keyring: Keyring,
    /// Calls the other services, and ends streams when this process shuts down.
    peers: Peers,
    connector: Connector,
    followed_logs: Arc<Semaphore>,
}

impl PodApi {
    pub fn new(context: &Context, keyring: Keyring, connector: Connector) -> Self {
        Self {
            store: context.store.clone(),
            keyring,
            peers: context.peers.clone(),
            connector,
            followed_logs: Arc::new(Semaphore::new(MAX_FOLLOWED_LOGS)),
        }
    }
}

#[tonic::async_trait]
impl PodService for PodApi {
    type StreamPodsStream = ReplyStream<v1::StreamPodsResponse>;

    async fn stream_pods(
        &self,
        request: Request<v1::StreamPodsRequest>,
    ) -> Reply<Self::StreamPodsStream> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let follows = false;
            let query = Query::new(caller, &request.application, &request.cluster, follows)?;
            let batches = self.fan_out(query, pod_list::read).await?;
            Ok(self.peers.reply_stream(batches.map(|batch| {
                Ok(v1::StreamPodsResponse {
                    pods: batch.items,
                    problems: batch.problems,
                })
            })))
        })
        .await
    }

    type StreamEventsStream = ReplyStream<v1::StreamEventsResponse>;

    async fn stream_events(
        &self,
        request: Request<v1::StreamEventsRequest>,
    ) -> Reply<Self::StreamEventsStream> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let query = Query::new(
                caller,
                &request.application,
                &request.cluster,
                request.watch,
            )?;
            let warnings_only = request.warnings_only;
            let batches = self
                .fan_out(query, move |site| events::read(site, warnings_only))
                .await?;
            Ok(self.peers.reply_stream(batches.map(|batch| {
                Ok(v1::StreamEventsResponse {
                    events: batch.items,
                    problems: batch.problems,
                })
            })))
        })
        .await
    }

    type StreamLogsStream = ReplyStream<v1::StreamLogsResponse>;

    async fn stream_logs(
        &self,
        request: Request<v1::StreamLogsRequest>,
    ) -> Reply<Self::StreamLogsStream> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let query = Query::new(
                caller,
                &request.application,
                &request.cluster,
                request.follow,
            )?;
            let reader = Arc::new(LogReader::new(request, self.followed_logs.clone())?);
            let batches = self
                .fan_out(query, move |site| reader.clone().read(site))
                .await?;
            Ok(self.peers.reply_stream(batches.map(|batch| {
                Ok(v1::StreamLogsResponse {
                    lines: batch.items,
                    problems: batch.problems,
                })
            })))
        })
        .await
    }
}
