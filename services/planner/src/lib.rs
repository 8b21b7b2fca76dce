//! The planner: the only writer of applications, policies, decisions and assignments.

mod api;
mod contents;
mod edit;
mod forecast;
mod plan;
mod preview;
mod question;
mod render;
mod restore;
mod revisions;

use std::sync::Arc;

use futures::FutureExt;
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
    Component, Context, Peers, Service, ServiceError, ShardLease, StartError,
    metrics::{self, Gauges, IntCounter, IntCounterVec},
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
    snapshots: plan::Snapshots,
    /// A permit for each forecast that may run at once.
    forecasts: Arc<Semaphore>,
    decisions: IntCounterVec,
    hook_runs: IntCounterVec,
    placings: IntCounter,
    planning_failures: IntCounter,
    gauges: Gauges<3>,
    differing: Gauges<1>,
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
        snapshots: plan::Snapshots::default(),
        forecasts: Arc::new(Semaphore::new(forecast::AT_ONCE)),
        decisions: metrics::counters(
            "skerry_decisions_total",
            "Decisions that were stored.",
            &["cause"],
        ),
        hook_runs: metrics::counters(
            "skerry_hook_runs_total",
            "Hooks whose end was stored.",
            &["event", "outcome"],
        ),
        placings: metrics::counter(
            "skerry_placings_total",
            "Times that an application was placed, whatever came of it.",
        ),
        planning_failures: metrics::counter(
            "skerry_planning_failures_total",
            "Attempts to plan an application that failed.",
        ),
        gauges: Gauges::named([
            (
                "skerry_failover_holds",
                "Unreachable clusters for which failover is stopped.",
            ),
            ("skerry_frozen", "1 while the fleet is frozen."),
            (
                "skerry_unplannable_applications",
                "Applications that cannot be planned, and stay as they are.",
            ),
        ]),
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
    let planning = run_while_reencrypting(plan::run(planner.clone(), term), || {
        planner.store.reseal_manifests(&planner.vault)
    });
    tokio::select! {
        ended = planning => ended,
        never = checks => match never {},
    }
}
