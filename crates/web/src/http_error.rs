//! A gRPC status as an HTTP error, in the form that Google's API guidelines give.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};
use serde_json::{Value, json};
use skerry_api::client::code_name;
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
    json!({"error": {"code": code.as_u16(), "status": code_name(status.code()), "message": status.message()}})
}

/// For the end of a stream.
pub(crate) fn line(status: &Status) -> String {
    format!("{}\n", body(http_code(status), status))
}

pub(crate) fn response(status: &Status) -> Response {
    response_as(http_code(status), status)
}

pub(crate) fn response_as(code: StatusCode, status: &Status) -> Response {
    let advice = match code {
        StatusCode::UNAUTHORIZED => {
            Some([(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))])
        }
        StatusCode::TOO_MANY_REQUESTS => Some([(header::RETRY_AFTER, HeaderValue::from(1))]),
        _ => None,
    };
    (code, advice, Json(body(code, status))).into_response()
}
