//! What a call passes on its way to a service: authentication, limits, authorization, the audit log, and routing.

mod admit;
mod authorize;
mod calls;
mod forward;
mod message;
mod quotas;

use skerry_api::client::code_name;
use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    error_handling::HandleErrorLayer,
    extract::{Request, State},
    middleware::{self, Next},
    response::Response,
};
use http::{HeaderMap, header::AUTHORIZATION};
use message::Message;
pub(crate) use quotas::Quotas;
use quotas::busy;
use skerry_model::access::Caller;
use skerry_store::Store;
use tokio::sync::Semaphore;
use tonic::{Code, Status};
use tower::{
    BoxError, ServiceBuilder, limit::GlobalConcurrencyLimitLayer, timeout::error::Elapsed,
};
use tracing::Instrument;

use crate::{
    Component, Peers,
    deadline::Deadline,
    identity::{self, Identities},
    memory, telemetry,
};

/// Until a reply begins.
const DEADLINE: Duration = Duration::from_secs(60);

pub(crate) struct ApiFilter {
    pub identities: Identities,
    pub quotas: Quotas,
    pub store: Store,
    pub peers: Peers,
    /// The services in this process, and their public calls.
    pub roles: Vec<Component>,
    pub own: Router,
    pub read_only: bool,
}

impl ApiFilter {
    /// A caller is known before it takes a place, so strangers cannot crowd anyone out.
    pub fn router(self) -> Router {
        let gate = Arc::new(self);
        let refuse = async |error: BoxError| -> Response {
            match error.is::<Elapsed>() {
                true => Status::deadline_exceeded("the call took longer than the limit of 60 s")
                    .into_http(),
                false => busy("this replica has too many calls in hand").into_http(),
            }
        };
        let layers = ServiceBuilder::new()
            .layer(middleware::from_fn_with_state(gate.clone(), admit::admit))
            .layer(HandleErrorLayer::new(refuse))
            .load_shed()
            .layer(GlobalConcurrencyLimitLayer::new(gate.quotas.max_calls))
            .timeout(DEADLINE);
        Router::new()
            .fallback(authorize::authorize)
            .with_state(gate)
            .layer(layers)
    }
}

/// The internal listener takes only the tokens of live replicas, and believes what they say of a caller.
/// `places` bounds the calls that they pass on.
pub(crate) async fn internal(
    State((peers, places)): State<(Peers, Arc<Semaphore>)>,
    mut request: Request,
    next: Next,
) -> Response {
    match bearer(request.headers()).map(identity::hash) {
        Some(token) if peers.knows(&token).await => {}
        _ => return Status::unauthenticated("this port is for Skerry's own services").into_http(),
    }
    let caller = forward::caller(request.headers());
    let Ok(_place) = caller.as_ref().map(|_| places.try_acquire()).transpose() else {
        return busy("this replica has too many calls in hand").into_http();
    };
    let is_passed_on = caller.is_some();
    request
        .extensions_mut()
        .insert(Arc::new(caller.unwrap_or_else(|| Caller::admin("skerry"))));
    let span = traceparent(request.headers()).map_or_else(tracing::Span::none, |parent| {
        crate::span!(
            Some(parent),
            "call",
            otel.name = request.uri().path(),
            otel.kind = "server"
        )
    });
    let deadline = Deadline::of(&request);
    let served = memory::meter(async {
        if is_passed_on {
            return serve_passed_on(request, next)
                .await
                .unwrap_or_else(Status::into_http);
        }
        next.run(request).await
    });
    deadline
        .enforce(served)
        .instrument(span)
        .await
        .unwrap_or_else(Status::into_http)
}

/// A public call takes its memory in the replica that serves it.
async fn serve_passed_on(request: Request, next: Next) -> Result<Response, Status> {
    let call = calls::find(request.uri().path()).filter(|call| call.subject.is_some());
    let Some(call) = call else {
        return Ok(next.run(request).await);
    };
    let (head, body) = request.into_parts();
    let message = Message::receive(call.method, body, None).await?;
    Ok(next
        .run(Request::from_parts(
            head,
            Body::from(message.framed.clone()),
        ))
        .await)
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn traceparent(headers: &HeaderMap) -> Option<&str> {
    headers.get(telemetry::HEADER)?.to_str().ok()
}

/// A call that fails at once says so in its headers.
fn code(headers: &HeaderMap) -> Code {
    headers
        .get(Status::GRPC_STATUS)
        .map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()))
}
