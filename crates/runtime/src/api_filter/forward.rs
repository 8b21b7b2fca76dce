//! Forwards a public call to a replica of the service that owns it, so that a client needs only one
//! address.
//!
//! A replica is one process that runs one of Skerry's services.

use axum::{body::Body, extract::Request, response::Response};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, request::Parts};
use skerry_model::access::Caller;
use skerry_store::leases::ReplicaMode;
use tonic::{Code, service::interceptor::InterceptedService};
use tower::ServiceExt;

use super::{headers::status_code, methods::Effect};
use crate::{Component, Peers, ServiceError};

/// Holds the authenticated caller of a forwarded call, as JSON in base64. Only the internal
/// listener believes it.
const CALLER_HEADER: &str = "skerry-caller";
/// How many replicas one call is tried on.
const MAX_ATTEMPTS: usize = 3;

/// Reads the caller of a forwarded call. It is `None` if the call is a service's own. A header that
/// cannot be read gives a caller with no roles.
pub(super) fn original_caller(headers: &HeaderMap) -> Option<Caller> {
    let json = BASE64_STANDARD
        .decode(headers.get(CALLER_HEADER)?)
        .unwrap_or_default();
    Some(serde_json::from_slice(&json).unwrap_or_default())
}

/// Sends a call to a replica of `owner`. A dead replica stays listed until its lease runs out, so
/// the next replica is tried if the failed attempt is sure to have changed nothing.
pub(super) async fn forward(
    peers: &Peers,
    owner: Component,
    effect: Effect,
    caller: &Caller,
    mut head: Parts,
    framed: Bytes,
) -> Result<Response, ServiceError> {
    let no_answer = || ServiceError::Unavailable(format!("the {owner} did not answer; try again"));
    let json = serde_json::to_vec(caller).map_err(|_| no_answer())?;
    let encoded_caller =
        HeaderValue::try_from(BASE64_STANDARD.encode(json)).map_err(|_| no_answer())?;
    head.headers.insert(CALLER_HEADER, encoded_caller);

    let modes: &[ReplicaMode] = if effect.is_read_only() {
        &[ReplicaMode::Working, ReplicaMode::Reading]
    } else {
        &[ReplicaMode::Working]
    };
    let addresses = peers.round_robin(owner, modes).await?;
    for address in addresses.iter().take(MAX_ATTEMPTS) {
        let client = peers.client_at(address)?;
        let request = Request::from_parts(
            head.clone(),
            tonic::body::Body::new(Body::from(framed.clone())),
        );
        match InterceptedService::new(client.channel, client.bearer)
            .oneshot(request)
            .await
        {
            // This replica has already accepted the caller's token. So the token that the peer
            // refused is this replica's own, whose lease has lapsed. The caller gets `UNAVAILABLE`,
            // and is not told that its token is bad.
            Ok(response) if status_code(response.headers()) == Code::Unauthenticated => break,
            Ok(response) => return Ok(response.map(Body::new)),
            Err(error) if effect.is_read_only() || never_connected(&error) => {}
            Err(_) => break,
        }
    }
    Err(no_answer())
}

fn never_connected(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| error.source())
        .any(|error| error.is::<tonic::ConnectError>())
}
