//! Turns a gRPC status into an HTTP error, in the form that Google's API guidelines give.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use serde_json::{Value, json};
use skerry_api::{
    client::code_name,
    error_reason::{self, ErrorReason},
};
use tonic::{Code, Status};

fn http_code(status: &Status) -> StatusCode {
    match status.code() {
        Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => {
            StatusCode::BAD_REQUEST
        }
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
        Code::Ok | Code::Cancelled | Code::Unknown | Code::Internal | Code::DataLoss => {
            StatusCode::INTERNAL_SERVER_ERROR
        }
    }
}

fn body(code: StatusCode, status: &Status) -> Value {
    let mut error = json!({
        "code": code.as_u16(),
        "status": code_name(status.code()),
        "message": status.message(),
    });
    if let Some(reason) = ErrorReason::of(status) {
        error["details"] = json!([{
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "domain": error_reason::DOMAIN,
            "reason": reason.as_str(),
        }]);
    }
    json!({"error": error})
}

/// Formats an error as the last line of a stream, whose HTTP status has already been sent.
pub(crate) fn stream_line(status: &Status) -> String {
    format!("{}\n", body(http_code(status), status))
}

/// Builds an error response with the HTTP code that corresponds to the gRPC code.
pub(crate) fn response(status: &Status) -> Response {
    response_with_code(http_code(status), status)
}

pub(crate) fn response_with_code(code: StatusCode, status: &Status) -> Response {
    let extra_headers = match code {
        StatusCode::UNAUTHORIZED => {
            Some([(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))])
        }
        StatusCode::TOO_MANY_REQUESTS => Some([(header::RETRY_AFTER, HeaderValue::from(1))]),
        _ => None,
    };
    (code, extra_headers, Json(body(code, status))).into_response()
}
