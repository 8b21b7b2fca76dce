//! Readiness, liveness, and the listener that serves them with the metrics.
//!
//! A replica is ready while it can renew its leases and is not draining. It is alive unless its work is stuck, so an
//! outage of the database restarts nothing.

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, extract::State, routing::get};
use http::StatusCode;
use parking_lot::Mutex;
use prometheus::TextEncoder;
use tokio::{task::JoinSet, time::Instant};
use tonic::service::Routes;
use tonic_health::{
    ServingStatus,
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};

use crate::{Component, StartError, listen, metrics::SHARED};

/// Every work loop turns at least each 15 s, and waits no longer than 60 s for any one thing.
const STUCK_AFTER: Duration = Duration::from_secs(180);

/// When a service's work loop last turned. `None` while it has no work.
pub(crate) type Liveness = Arc<Mutex<Option<Instant>>>;

#[derive(Clone)]
pub struct Probes {
    health: HealthReporter,
    pulses: Arc<Mutex<HashMap<Component, Liveness>>>,
}

impl Probes {
    pub async fn start(
        address: Option<SocketAddr>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self, StartError> {
        let probes = Self {
            health: HealthReporter::new(),
            pulses: Arc::default(),
        };
        probes.set_ready(false).await;
        if let Some(address) = address {
            let router = Router::new()
                .route("/metrics", get(metrics))
                .route("/readyz", get(ready));
            let router = router
                .route("/livez", get(alive))
                .with_state(probes.clone());
            let socket = listen::bind(address).await?;
            tasks.spawn(async { _ = axum::serve(socket, router).await });
        }
        Ok(probes)
    }

    pub async fn set_ready(&self, ready: bool) {
        SHARED.ready.set(ready.into());
        self.health
            .set_service_status(
                "",
                if ready {
                    ServingStatus::Serving
                } else {
                    ServingStatus::NotServing
                },
            )
            .await;
    }

    pub(crate) fn pulse(&self, role: Component) -> Liveness {
        self.pulses.lock().entry(role).or_default().clone()
    }

    /// Readiness, as the standard gRPC service.
    pub(crate) fn grpc(&self) -> Router {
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
    match SHARED.ready.get() {
        0 => (
            StatusCode::SERVICE_UNAVAILABLE,
            "it cannot reach the database, or is draining\n",
        ),
        _ => (StatusCode::OK, "ready\n"),
    }
}

async fn alive(State(probes): State<Probes>) -> (StatusCode, String) {
    match probes.pulses.lock().iter().find(|(_, pulse)| {
        pulse
            .lock()
            .is_some_and(|time| time.elapsed() > STUCK_AFTER)
    }) {
        Some((role, _)) => (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the {role}'s work is stuck\n"),
        ),
        None => (StatusCode::OK, "alive\n".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_work_that_has_stopped_turning_fails_liveness() {
        let probes = Probes::start(None, &mut JoinSet::new()).await.unwrap();
        let (pulse, now) = (probes.pulse(Component::Planner), Instant::now());
        for (turned, expected) in [
            (None, 200),
            (Some(now), 200),
            (Some(now - 2 * STUCK_AFTER), 503),
        ] {
            *pulse.lock() = turned;
            assert_eq!(alive(State(probes.clone())).await.0, expected);
        }
    }
}
