//! Passes a public call on to a replica of the service that owns it, so that a client needs only one address.

use axum::{body::Body, extract::Request, response::Response};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, request::Parts};
use skerry_model::access::Caller;
use skerry_store::leases::ReplicaMode;
use tonic::{Code, service::interceptor::InterceptedService};
use tower::ServiceExt;

use super::code;
use crate::{Component, Peers, ServiceError};

/// Believed only on the internal listener.
const CALLER_HEADER: &str = "skerry-caller";
const ATTEMPTS: usize = 3;

/// Whom a call on the internal listener is made for, unless it is a service's own.
pub(super) fn caller(headers: &HeaderMap) -> Option<Caller> {
    let json = BASE64_STANDARD
        .decode(headers.get(CALLER_HEADER)?)
        .unwrap_or_default();
    Some(serde_json::from_slice(&json).unwrap_or_default())
}

/// A dead replica stays listed until its lease runs out, so the next is tried if the call is sure to have done nothing.
pub(super) async fn forward(
    peers: &Peers,
    owner: Component,
    only_reads: bool,
    caller: &Caller,
    mut head: Parts,
    framed: Bytes,
) -> Result<Response, ServiceError> {
    let unanswered = || ServiceError::Unavailable(format!("the {owner} did not answer; try again"));
    let json = serde_json::to_vec(caller).map_err(|_| unanswered())?;
    head.headers.insert(
        CALLER_HEADER,
        HeaderValue::try_from(BASE64_STANDARD.encode(json)).map_err(|_| unanswered())?,
    );
    let duties: &[ReplicaMode] = if only_reads {
        &[ReplicaMode::Working, ReplicaMode::Reading]
    } else {
        &[ReplicaMode::Working]
    };
    for address in peers.in_turn(owner, duties).await?.iter().take(ATTEMPTS) {
        let client = peers.at(address)?;
        let request = Request::from_parts(
            head.clone(),
            tonic::body::Body::new(Body::from(framed.clone())),
        );
        match InterceptedService::new(client.channel, client.bearer)
            .oneshot(request)
            .await
        {
            // The caller's token has been accepted here. A refusal is of this replica's own, whose lease has lapsed.
            Ok(response) if code(response.headers()) == Code::Unauthenticated => break,
            Ok(response) => return Ok(response.map(Body::new)),
            Err(error) if only_reads || never_connected(&error) => {}
            Err(_) => break,
        }
    }
    Err(unanswered())
}

fn never_connected(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| error.source())
        .any(|error| error.is::<tonic::ConnectError>())
}
