//! The reconciler applies assignments to member clusters, prunes what they no longer hold, and
//! reports the results. It decides no placement and knows no policy.
//!
//! An assignment is what one cluster must hold of an application now, and a sync is one attempt to
//! make the cluster match it.
//!
//! - [`dispatcher`] is the state machine that decides which application to sync in which cluster.
//! - `driver` feeds it events from the other services, and carries out its actions.
//! - `sync` makes the calls to a member.
//! - `api` serves the other services.

mod api;
mod connection;
pub mod dispatcher;
mod driver;
mod freeze;
mod sync;

use std::sync::Arc;

use futures::FutureExt;
use skerry_api::internal::{
    freeze_service_server::FreezeServiceServer, outcome_service_server::OutcomeServiceServer,
    survey_service_server::SurveyServiceServer,
};
use skerry_member::CallLimit;
use skerry_runtime::{
    Context, MemberRuntime, Service, ServiceError, StartError, telemetry::metrics,
};

use crate::{
    api::{ResultsApi, SurveyApi},
    connection::ClientLimits,
    driver::{Driver, ResultCache},
    freeze::Freeze,
    sync::SyncContext,
};

/// Registers the reconciler's gRPC services, and returns the work that its replica runs.
pub fn build(context: &mut Context) -> Result<Service, StartError> {
    let freeze = Freeze::new();
    let results = Arc::new(ResultCache::default());
    let sync_context = Arc::new(SyncContext {
        installation: context.store.installation().into(),
        peers: context.peers.clone(),
        client_limits: ClientLimits {
            freeze_switch: freeze.switch.clone(),
            calls: CallLimit::default(),
        },
        manifests: Default::default(),
        clearance: Default::default(),
        deleted_orphans: metrics::counter(
            "skerry_swept_objects_total",
            "Objects deleted because a stale replica had made them again.",
        ),
    });

    let results_api = ResultsApi {
        peers: context.peers.clone(),
        results: results.clone(),
    };
    let survey_api = SurveyApi {
        context: sync_context.clone(),
    };
    context
        .internal
        .add_service(OutcomeServiceServer::new(results_api));
    context
        .internal
        .add_service(FreezeServiceServer::new(freeze.clone()));
    context
        .internal
        .add_service(SurveyServiceServer::new(survey_api));

    let member_runtime =
        MemberRuntime::start().map_err(|error| StartError::Broken(error.to_string()))?;
    let member_runtime = Arc::new(member_runtime);
    Ok(Service {
        background: freeze.clone().follow(context.peers.clone()).boxed(),
        work: Box::new(move |lease| {
            let driver = Driver::new(
                sync_context.clone(),
                results.clone(),
                member_runtime.clone(),
                lease,
            );
            work(driver, sync_context.clone(), freeze.clone()).boxed()
        }),
    })
}

/// Syncs the clusters of the leased shards, until the lease lapses and this future is dropped.
async fn work(
    driver: Driver,
    context: Arc<SyncContext>,
    freeze: Freeze,
) -> Result<(), ServiceError> {
    tokio::select! {
        ended = driver.run(freeze.is_frozen.subscribe()) => ended,
        never = context.clearance.follow(&context.peers) => match never {},
    }
}
