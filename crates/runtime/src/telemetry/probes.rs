//! The readiness and liveness probes, and the HTTP listener that serves them with the metrics.
//!
//! A process is ready while it can renew its leases in the database and is not shutting down. It is
//! alive unless its work is stuck, so an outage of the database restarts nothing.

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, extract::State, routing::get};
use http::StatusCode;
use parking_lot::Mutex;
use prometheus::TextEncoder;
use tokio::{net::TcpListener, task::JoinSet, time::Instant};
use tonic::service::Routes;
use tonic_health::{
    ServingStatus,
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};

use super::metrics::METRICS;
use crate::{Component, StartError};

/// Every work loop iterates at least every 15 s, and waits no longer than 60 s for any one thing. A
/// loop that is silent for this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(180);

/// When a service's work loop last iterated. It is `None` while the work is not running.
pub(crate) type Liveness = Arc<Mutex<Option<Instant>>>;

/// The state behind a process's readiness and liveness probes. Clones share it.
#[derive(Clone)]
pub struct Probes {
    health: HealthReporter,
    work_loops: Arc<Mutex<HashMap<Component, Liveness>>>,
}

impl Probes {
    /// Starts as not ready. With an address, it spawns a listener for `/metrics`, `/readyz` and
    /// `/livez`.
    pub async fn start(
        address: Option<SocketAddr>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self, StartError> {
        let probes = Self {
            health: HealthReporter::new(),
            work_loops: Arc::default(),
        };
        probes.set_ready(false).await;
        if let Some(address) = address {
            let router = Router::new()
                .route("/metrics", get(metrics))
                .route("/readyz", get(ready))
                .route("/livez", get(alive))
                .with_state(probes.clone());
            let socket = TcpListener::bind(address)
                .await
                .map_err(|error| StartError::Listen(address, error))?;
            tasks.spawn(async {
                _ = axum::serve(socket, router).await;
            });
        }
        Ok(probes)
    }

    pub async fn set_ready(&self, ready: bool) {
        METRICS.ready.set(ready.into());
        let status = if ready {
            ServingStatus::Serving
        } else {
            ServingStatus::NotServing
        };
        self.health.set_service_status("", status).await;
    }

    /// The cell in which a service's work loop reports that it is not stuck.
    pub(crate) fn liveness(&self, component: Component) -> Liveness {
        self.work_loops.lock().entry(component).or_default().clone()
    }

    /// Serves readiness as the standard gRPC health service.
    pub(crate) fn grpc_health(&self) -> Router {
        Routes::new(HealthServer::new(HealthService::from_health_reporter(
            self.health.clone(),
        )))
        .into_axum_router()
    }
}

async fn metrics() -> Result<String, StatusCode> {
    TextEncoder::new()
        .encode_to_string(&prometheus::gather())
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn ready() -> (StatusCode, &'static str) {
    match METRICS.ready.get() {
        0 => (
            StatusCode::SERVICE_UNAVAILABLE,
            "it cannot reach the database, or is draining\n",
        ),
        _ => (StatusCode::OK, "ready\n"),
    }
}

async fn alive(State(probes): State<Probes>) -> (StatusCode, String) {
    for (component, liveness) in probes.work_loops.lock().iter() {
        let last_iteration = *liveness.lock();
        if last_iteration.is_some_and(|time| time.elapsed() > STUCK_AFTER) {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the {component}'s work is stuck\n"),
            );
        }
    }
    (StatusCode::OK, "alive\n".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_work_that_has_stopped_iterating_fails_liveness() {
        let probes = Probes::start(None, &mut JoinSet::new()).await.unwrap();
        let liveness = probes.liveness(Component::Planner);
        let now = Instant::now();
        for (last_iteration, expected) in [
            (None, 200),
            (Some(now), 200),
            (Some(now - 2 * STUCK_AFTER), 503),
        ] {
            *liveness.lock() = last_iteration;
            assert_eq!(alive(State(probes.clone())).await.0, expected);
        }
    }
}
