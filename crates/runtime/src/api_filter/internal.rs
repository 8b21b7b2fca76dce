//! Filters the calls on the internal listener. It accepts only the tokens of live replicas, and
//! believes what a replica says of the caller whose call it forwards.
//!
//! A replica is one process that runs one of Skerry's services.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use skerry_api::error_reason::ErrorReason;
use skerry_model::access::Caller;
use tokio::sync::Semaphore;
use tonic::Status;
use tracing::{Instrument, Span};

use super::{
    authenticator::hash_token, forward, headers, methods, quotas, request_message::RequestMessage,
};
use crate::{Peers, memory, transport::deadline::Deadline};

/// The state of the internal listener's filter.
#[derive(Clone)]
pub(crate) struct InternalFilter {
    pub peers: Peers,
    /// Bounds the public calls that other replicas forward. The services' own calls are not
    /// bounded.
    pub forwarded_calls: Arc<Semaphore>,
}

/// The middleware that every call on the internal listener passes.
pub(crate) async fn filter_call(
    State(filter): State<InternalFilter>,
    mut request: Request,
    next: Next,
) -> Response {
    let is_replica = match headers::bearer_token(request.headers()).map(hash_token) {
        Some(token_hash) => filter.peers.is_replica_token(&token_hash).await,
        None => false,
    };
    if !is_replica {
        return ErrorReason::TokenInvalid
            .status("this port is for Skerry's own services")
            .into_http();
    }

    let original_caller = forward::original_caller(request.headers());
    let is_forwarded = original_caller.is_some();
    let _permit = if is_forwarded {
        let Ok(permit) = filter.forwarded_calls.try_acquire() else {
            return quotas::too_many_calls().into_http();
        };
        Some(permit)
    } else {
        None
    };
    let caller = original_caller.unwrap_or_else(|| Caller::admin("skerry"));
    request.extensions_mut().insert(Arc::new(caller));

    let span = match headers::traceparent(request.headers()) {
        Some(parent) => crate::span!(
            Some(parent),
            "call",
            otel.name = request.uri().path(),
            otel.kind = "server"
        ),
        None => Span::none(),
    };
    let deadline = Deadline::of(&request);
    let serve = memory::meter(async {
        if is_forwarded {
            serve_forwarded(request, next)
                .await
                .unwrap_or_else(Status::into_http)
        } else {
            next.run(request).await
        }
    });
    let outcome = deadline.enforce(serve).instrument(span).await;
    outcome.unwrap_or_else(Status::into_http)
}

/// Reads a forwarded call's message before serving it, which reserves the call's memory in this
/// replica.
async fn serve_forwarded(request: Request, next: Next) -> Result<Response, Status> {
    let method = match methods::find(request.uri().path()) {
        Some(method) if method.read_attributes.is_some() => method,
        _ => return Ok(next.run(request).await),
    };
    let (head, body) = request.into_parts();
    let message = RequestMessage::receive(method.name, body, None).await?;
    let request = Request::from_parts(head, Body::from(message.framed.clone()));
    Ok(next.run(request).await)
}
