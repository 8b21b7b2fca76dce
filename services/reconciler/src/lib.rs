//! The reconciler: applies assignments to members, prunes, and reports. It decides nothing and knows no policy.

mod clearance;
mod confine;
mod connection;
mod dispatch;
mod execute;
mod failure;
mod freeze;
mod heavy;
mod hooks;
mod journal;
mod lane;
mod manifests;
mod marks;
mod memory;
mod neighbours;
mod prune;
mod queue;
mod remove;
mod runs;
mod slot;
mod survey;
mod sweep;
mod write;

use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use skerry_api::internal::{
    self,
    freeze_service_server::FreezeServiceServer,
    outcome_service_server::{OutcomeService, OutcomeServiceServer},
    survey_service_server::SurveyServiceServer,
};
use skerry_model::{AppId, outcome::SyncResult, shard::Shards};
use skerry_runtime::{
    Context, Peers, Reply, ReplyStream, Service, ServiceError, ShardLease, StartError,
    board::WatchCache,
    metrics::{self, IntCounter},
};
use tonic::{Request, Response};

#[derive(Clone)]
struct Reconciler {
    installation: Arc<str>,
    peers: Peers,
    outcomes: Arc<WatchCache<AppId, SyncResult, ()>>,
    manifests: manifests::Manifests,
    freeze: freeze::Freeze,
    clearance: clearance::Clearance,
    swept: IntCounter,
}

pub fn build(context: &mut Context) -> Result<Service, StartError> {
    let installation = context.store.installation().into();
    let swept = metrics::counter(
        "skerry_swept_objects_total",
        "Objects deleted because a stale replica had made them again.",
    );
    let reconciler = Reconciler {
        installation,
        swept,
        peers: context.peers.clone(),
        outcomes: Arc::default(),
        manifests: Default::default(),
        freeze: freeze::Freeze::new(),
        clearance: Default::default(),
    };
    context
        .internal
        .add_service(OutcomeServiceServer::new(reconciler.clone()));
    context
        .internal
        .add_service(FreezeServiceServer::new(reconciler.freeze.clone()));
    context
        .internal
        .add_service(SurveyServiceServer::new(reconciler.clone()));
    Ok(Service {
        background: reconciler
            .freeze
            .clone()
            .follow(context.peers.clone())
            .boxed(),
        work: Box::new(move |term| work(reconciler.clone(), term).boxed()),
    })
}

async fn work(reconciler: Reconciler, term: ShardLease) -> Result<(), ServiceError> {
    tokio::select! {
        ended = dispatch::run(reconciler.clone(), term) => ended,
        never = reconciler.clearance.follow(&reconciler.peers) => match never {},
    }
}

#[tonic::async_trait]
impl OutcomeService for Reconciler {
    type WatchOutcomesStream = ReplyStream<internal::WatchOutcomesResponse>;

    async fn watch_outcomes(
        &self,
        request: Request<internal::WatchOutcomesRequest>,
    ) -> Reply<Self::WatchOutcomesStream> {
        let applications = Shards(request.into_inner().application_shards);
        let bulletins = self
            .outcomes
            .read(Shards::ALL, move |id, _| applications.has(id));
        Ok(Response::new(
            self.peers
                .replies(bulletins.map(|bulletin| Ok(bulletin.into()))),
        ))
    }
}
