//! The planner: the only writer of applications, policies, decisions and assignments.

mod api;
mod contents;
mod edit;
mod fleet_cache;
mod forecast;
mod gc;
mod preview;
mod question;
mod render;
mod restore;
mod revisions;
pub mod scheduler;

use std::sync::Arc;

use futures::FutureExt;
use scheduler::driver::{SchedulerContext, SchedulerMetrics, SnapshotClient};
use skerry_api::{
    MESSAGE_BYTES,
    internal::{
        assignment_service_server::AssignmentServiceServer,
        clearance_service_server::ClearanceServiceServer,
        planning_service_server::PlanningServiceServer,
    },
    v1::{
        application_service_server::ApplicationServiceServer,
        control_service_server::ControlServiceServer,
        placement_service_server::PlacementServiceServer,
        policy_service_server::PolicyServiceServer, restore_service_server::RestoreServiceServer,
    },
};
use skerry_model::{
    application::Application, assignment::Placement, planning_failure::PlanningFailure,
    setting::Setting,
};
use skerry_runtime::{
    Component, Context, Peers, Service, ServiceError, ShardLease, StartError, metrics::Gauges,
    run_while_reencrypting,
};
use skerry_store::{Keyring, Store, feed::Feed};
use tokio::sync::Semaphore;

#[derive(Clone)]
struct Planner {
    store: Store,
    vault: Keyring,
    peers: Peers,
    applications: Feed<Application>,
    placements: Feed<Placement>,
    settings: Feed<Setting>,
    failures: Feed<PlanningFailure>,
    snapshots: SnapshotClient,
    /// A permit for each forecast that may run at once.
    forecasts: Arc<Semaphore>,
    scheduler_metrics: SchedulerMetrics,
    differing: Gauges<1>,
}

impl Planner {
    fn loader(&self) -> contents::ManifestLoader<'_> {
        contents::ManifestLoader {
            store: &self.store,
            keyring: &self.vault,
        }
    }
}

pub fn build(context: &mut Context) -> Result<Service, StartError> {
    let planner = Planner {
        store: context.store.clone(),
        vault: context.vault(Component::Planner)?,
        peers: context.peers.clone(),
        applications: Feed::new(&context.store),
        placements: Feed::new(&context.store),
        settings: Feed::new(&context.store),
        failures: Feed::new(&context.store),
        snapshots: SnapshotClient::default(),
        forecasts: Arc::new(Semaphore::new(forecast::AT_ONCE)),
        scheduler_metrics: SchedulerMetrics::register(),
        differing: Gauges::named([(
            "skerry_restore_differences",
            "Applications that differ from a restored database.",
        )]),
    };
    context.public.add_service(
        ApplicationServiceServer::new(planner.clone()).max_decoding_message_size(MESSAGE_BYTES),
    );
    context.public.add_service(
        ControlServiceServer::new(planner.clone()).max_decoding_message_size(MESSAGE_BYTES),
    );
    context
        .public
        .add_service(PolicyServiceServer::new(planner.clone()));
    context.public.add_service(
        PlacementServiceServer::new(planner.clone()).max_decoding_message_size(MESSAGE_BYTES),
    );
    context
        .public
        .add_service(RestoreServiceServer::new(planner.clone()));
    context
        .internal
        .add_service(ClearanceServiceServer::new(planner.clone()));
    context
        .internal
        .add_service(AssignmentServiceServer::new(planner.clone()));
    context
        .internal
        .add_service(PlanningServiceServer::new(planner.clone()));
    let feeds = futures::future::join4(
        planner.applications.clone().run(),
        planner.placements.clone().run(),
        planner.settings.clone().run(),
        planner.failures.clone().run(),
    );
    Ok(Service {
        background: feeds.map(drop).boxed(),
        work: Box::new(move |term| work(planner.clone(), term).boxed()),
    })
}

async fn work(planner: Planner, term: ShardLease) -> Result<(), ServiceError> {
    let planner = Planner {
        store: term.store.clone(),
        ..planner
    };
    let checks = restore::run(planner.clone(), term.clone());
    let context = SchedulerContext {
        keyring: planner.vault.clone(),
        peers: planner.peers.clone(),
        applications: planner.applications.clone(),
        placements: planner.placements.clone(),
        settings: planner.settings.clone(),
        snapshots: planner.snapshots.clone(),
        metrics: planner.scheduler_metrics.clone(),
    };
    let planning = run_while_reencrypting(scheduler::driver::run(context, term), || {
        planner.store.reseal_manifests(&planner.vault)
    });
    tokio::select! {
        ended = planning => ended,
        never = checks => match never {},
    }
}
