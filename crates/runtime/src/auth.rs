//! Who may call. The public listener takes the operator's token; the internal one, only those of live replicas.

use aws_lc_rs::{constant_time, digest};
use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use http::{HeaderValue, header::AUTHORIZATION};
use tonic::Status;

use crate::Peers;

/// Set by the listener that checked the caller's token, and believed only on the internal listener.
pub(crate) const ACTOR_HEADER: &str = "skerry-actor";

pub(crate) fn hash(token: &str) -> Vec<u8> {
    digest::digest(&digest::SHA256, token.as_bytes()).as_ref().to_vec()
}

fn presented(request: &Request) -> Option<Vec<u8>> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| hash(token.trim()))
}

pub(crate) async fn public(State(expected): State<Vec<u8>>, mut request: Request, next: Next) -> Response {
    // Kubernetes' probes cannot send a token.
    if request.uri().path().starts_with("/grpc.health.v1.Health/") {
        return next.run(request).await;
    }
    match presented(&request) {
        Some(token) if constant_time::verify_slices_are_equal(&token, &expected).is_ok() => {
            request.headers_mut().insert(ACTOR_HEADER, HeaderValue::from_static("admin"));
            next.run(request).await
        }
        Some(_) => Status::unauthenticated("the token is not valid").into_http(),
        None => Status::unauthenticated("send a token, in the header \"authorization: Bearer TOKEN\"").into_http(),
    }
}

pub(crate) async fn internal(State(peers): State<Peers>, request: Request, next: Next) -> Response {
    match presented(&request) {
        Some(token) if peers.knows(&token).await => next.run(request).await,
        _ => Status::unauthenticated("this port is for Skerry's own services").into_http(),
    }
}
