//! Reads the headers of requests and responses that the filter looks at.

use http::{HeaderMap, header::AUTHORIZATION};
use tonic::{Code, Status};

use crate::telemetry::TRACEPARENT_HEADER;

pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let authorization = headers.get(AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub(super) fn traceparent(headers: &HeaderMap) -> Option<&str> {
    headers.get(TRACEPARENT_HEADER)?.to_str().ok()
}

/// The code of a response. gRPC puts it in the headers only if the call fails before its first
/// message, so a response without one has succeeded so far.
pub(super) fn status_code(headers: &HeaderMap) -> Code {
    match headers.get(Status::GRPC_STATUS) {
        Some(code) => Code::from_bytes(code.as_bytes()),
        None => Code::Ok,
    }
}
