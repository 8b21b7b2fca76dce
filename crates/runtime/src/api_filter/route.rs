//! The last step of the filter chain. It hands an authorized call to a service in this process, or
//! forwards it to a replica that can serve it.
//!
//! A replica is one process that runs one of Skerry's services.

use std::{sync::LazyLock, time::Duration};

use axum::{body::Body, extract::Request, response::Response};
use bytes::Bytes;
use http::request::Parts;
use skerry_api::client::READ_PRIMARY;
use skerry_model::access::Caller;
use tonic::{Code, Status};
use tower::ServiceExt;

use super::{
    ApiFilter,
    forward::{forward, forward_stream},
    headers,
    methods::{Effect, Method},
};
use crate::{Component, ServiceError, memory, service_error::CONFLICT_HEADER, telemetry::metrics};

/// How often a write is made again after Postgres has rolled it back in favour of another.
const MAX_CONFLICT_RETRIES: usize = 4;

static READS: LazyLock<metrics::IntCounterVec> = LazyLock::new(|| {
    let help = "Reads on a replica that has a Postgres standby, by the server that answered.";
    metrics::counters("skerry_standby_reads_total", help, &["source"])
});

impl ApiFilter {
    async fn serve_locally(&self, request: Request) -> Response {
        let Ok(response) = self.local_routes.clone().oneshot(request).await;
        response
    }

    /// Routes a write, and retries it after a conflict in the database. That is safe: a transaction
    /// that was rolled back has stored nothing, and no call does harm if it is repeated.
    pub(super) async fn route_write(
        &self,
        method: &Method,
        caller: &Caller,
        head: Parts,
        framed: &Bytes,
    ) -> Response {
        for _ in 0..MAX_CONFLICT_RETRIES {
            let response = self
                .route(method, caller, head.clone(), framed.clone())
                .await;
            if !response.headers().contains_key(CONFLICT_HEADER) {
                return response;
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(5..50))).await;
        }
        self.route(method, caller, head, framed.clone()).await
    }

    /// Serves or forwards a call. `framed` is its one message, with the gRPC prefix.
    pub(super) async fn route(
        &self,
        method: &Method,
        caller: &Caller,
        head: Parts,
        framed: Bytes,
    ) -> Response {
        let Some(owner) = self.remote_owner(method) else {
            if let Some(response) = self.try_standby(method, &head, &framed).await {
                return response;
            }
            let request = Request::from_parts(head, Body::from(framed));
            return self.serve_locally(request).await;
        };
        memory::release();
        match forward(&self.peers, owner, method.effect, caller, head, framed).await {
            Ok(response) => response,
            Err(error) => Status::from(error).into_http(),
        }
    }

    /// Answers a read from the standby. Returns `None` unless that succeeds, so that only the
    /// primary ever says that something does not exist.
    async fn try_standby(&self, method: &Method, head: &Parts, framed: &Bytes) -> Option<Response> {
        let standby = self.standby.as_ref()?;
        // The methods with no owner are about access and about Skerry's own health.
        let may_be_stale = method.effect == Effect::Reads && method.owner.is_some();
        if !may_be_stale || head.headers.contains_key(READ_PRIMARY) {
            return None;
        }
        let request = Request::from_parts(head.clone(), Body::from(framed.clone()));
        let response = standby
            .read(self.serve_locally(request))
            .await
            .filter(|response| headers::status_code(response.headers()) == Code::Ok);
        let source = if response.is_some() {
            "standby"
        } else {
            "primary"
        };
        READS.with_label_values(&[source]).inc();
        response
    }

    /// Serves or forwards a call whose request is a stream.
    pub(super) async fn route_stream(
        &self,
        method: &Method,
        caller: &Caller,
        request: Request,
    ) -> Result<Response, ServiceError> {
        match self.remote_owner(method) {
            Some(owner) => forward_stream(&self.peers, owner, caller, request).await,
            None => Ok(self.serve_locally(request).await),
        }
    }

    /// The service to forward a call to, or `None` if this process can serve it.
    fn remote_owner(&self, method: &Method) -> Option<Component> {
        let owner = method.owner?;
        let runs_here = self.local_components.contains(&owner);
        let needs_working_replica = self.read_only && !method.effect.is_read_only();
        if runs_here && !needs_working_replica {
            None
        } else {
            Some(owner)
        }
    }
}
