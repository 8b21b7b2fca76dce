//! Serves `OutcomeService`, which streams this replica's sync results to the other services.
//!
//! A sync result says how the last attempt to apply one application in one cluster went.

use std::sync::Arc;

use futures::StreamExt;
use skerry_api::internal::{self, outcome_service_server::OutcomeService};
use skerry_model::names::shard::Shards;
use skerry_runtime::{Peers, Reply, ReplyStream};
use tonic::{Request, Response};

use crate::driver::ResultCache;

/// The handler of `OutcomeService`.
pub(crate) struct ResultsApi {
    pub peers: Peers,
    pub results: Arc<ResultCache>,
}

#[tonic::async_trait]
impl OutcomeService for ResultsApi {
    type WatchOutcomesStream = ReplyStream<internal::WatchOutcomesResponse>;

    async fn watch_outcomes(
        &self,
        request: Request<internal::WatchOutcomesRequest>,
    ) -> Reply<Self::WatchOutcomesStream> {
        let applications = Shards(request.into_inner().application_shards);
        let deltas = self
            .results
            .read(Shards::ALL, move |id, _| applications.has(id));
        let responses = deltas.map(|delta| Ok(delta.into()));
        Ok(Response::new(self.peers.reply_stream(responses)))
    }
}
