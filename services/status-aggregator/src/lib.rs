//! The status-aggregator: the only writer of status. It joins assignments, outcomes and observations.

mod aggregate;
mod api;
mod copies;
mod strays;

use futures::FutureExt;
use skerry_api::{
    internal::progress_service_server::ProgressServiceServer,
    v1::status_service_server::StatusServiceServer,
};
use skerry_model::status::Status;
use skerry_runtime::{Context, Peers, Service, StartError, metrics::Gauges};
use skerry_store::{Store, feed::Feed};

#[derive(Clone)]
struct Aggregator {
    store: Store,
    peers: Peers,
    statuses: Feed<Status>,
    queries: copies::Queries,
    /// In the order of `State`.
    states: Gauges<7>,
}

pub fn build(context: &mut Context) -> Result<Service, StartError> {
    let states = [
        "ready",
        "applied",
        "progressing",
        "unknown",
        "degraded",
        "failed",
        "deleting",
    ];
    let aggregator = Aggregator {
        queries: Default::default(),
        states: Gauges::by_state(
            "skerry_applications",
            "The applications that this replica holds.",
            states,
        ),
        store: context.store.clone(),
        peers: context.peers.clone(),
        statuses: Feed::new(&context.store),
    };
    context
        .public
        .add_service(StatusServiceServer::new(aggregator.clone()));
    context
        .internal
        .add_service(ProgressServiceServer::new(aggregator.clone()));
    Ok(Service {
        background: aggregator.statuses.clone().run().boxed(),
        work: Box::new(move |term| aggregate::run(aggregator.clone(), term).boxed()),
    })
}
