//! Finds out who is calling, gives them their share of the replica, and ends a watch whose token no longer stands.

use std::{pin::pin, sync::Arc, time::Instant};

use async_stream::stream;
use axum::{
    body::Body,
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use http::HeaderMap;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use skerry_model::access::Caller;
use tonic::{Code, Status};
use tracing::{Instrument, Span, field::Empty};

use super::{
    ApiFilter, bearer,
    calls::{
        Call, Effect, {self},
    },
    code, code_name,
    quotas::Watching,
    traceparent,
};
use crate::{deadline::Deadline, identity::TRUSTED_FOR, metrics::SHARED};

pub(super) async fn admit(
    State(gate): State<Arc<ApiFilter>>,
    request: Request,
    next: Next,
) -> Response {
    let Some(call) = calls::find(request.uri().path()) else {
        return Status::unimplemented("no such call").into_http();
    };
    let (started, parent) = (Instant::now(), traceparent(request.headers()));
    let span = crate::span!(
        parent,
        "call",
        otel.name = call.method,
        otel.kind = "server",
        otel.status_code = Empty,
        actor = Empty
    );
    let deadline = Deadline::of(&request);
    let passed = deadline
        .enforce(pass(gate, call, request, next))
        .instrument(span.clone())
        .await;
    let response = passed.flatten().unwrap_or_else(Status::into_http);
    let code = code(response.headers());
    if matches!(
        code,
        Code::Internal | Code::Unavailable | Code::DeadlineExceeded | Code::Unknown
    ) {
        span.record("otel.status_code", "ERROR");
    }
    SHARED
        .calls
        .with_label_values(&[call.method, code_name(code)])
        .inc();
    SHARED
        .call_time
        .with_label_values(&[call.method])
        .observe(started.elapsed().as_secs_f64());
    response
}

async fn pass(
    gate: Arc<ApiFilter>,
    call: &'static Call,
    mut request: Request,
    next: Next,
) -> Result<Response, Status> {
    let absent =
        || Status::unauthenticated("send a token, in the header \"authorization: Bearer TOKEN\"");
    let token = bearer(request.headers()).ok_or_else(absent)?.to_owned();
    let caller = gate.identities.caller(&token).await?;
    Span::current().record("actor", &caller.name);
    let share = gate.quotas.of(&caller.name);
    let _place = share.call()?;
    let watching = (call.effect == Effect::Watches)
        .then(|| gate.quotas.watch(&share))
        .transpose()?;
    let acting = skerry_api::caller_options::CallerOptions::read(request.headers())
        .map_err(crate::ServiceError::from)?;
    request
        .extensions_mut()
        .insert(Arc::new(acting.apply_to((*caller).clone())));
    request.extensions_mut().insert((call, share));
    let response = next.run(request).await;
    Ok(
        match watching.filter(|_| code(response.headers()) == Code::Ok) {
            Some(watching) => {
                response.map(|body| until(body, watching, withdrawn(gate, token, caller)))
            }
            None => response,
        },
    )
}

/// Completes once a token has expired, been revoked or been given other roles.
async fn withdrawn(gate: Arc<ApiFilter>, token: String, caller: Arc<Caller>) -> Status {
    loop {
        tokio::time::sleep(TRUSTED_FOR).await;
        match gate.identities.caller(&token).await {
            Ok(present) if present != caller => {
                return Status::unavailable("your roles have changed; watch again");
            }
            Err(status) if status.code() == Code::Unauthenticated => return status,
            _ => {}
        }
    }
}

fn until(
    mut body: Body,
    watching: Watching,
    end: impl Future<Output = Status> + Send + 'static,
) -> Body {
    // The check is a task of its own: it must not wait, with a connection in hand, for a client that is not reading.
    let end = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(end));
    let frames = stream! {
        let (_watching, mut end) = (watching, pin!(end));
        loop {
            tokio::select! {
                biased;
                status = &mut end => {
                    let mut trailers = HeaderMap::new();
                    _ = status.map(|status| status.add_header(&mut trailers));
                    yield Ok(Frame::trailers(trailers));
                    break;
                }
                frame = body.frame() => match frame {
                    Some(frame) => yield frame,
                    None => break,
                },
            }
        }
    };
    Body::new(StreamBody::new(frames))
}
