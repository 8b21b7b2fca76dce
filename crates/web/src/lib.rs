//! The public API for clients that do not speak gRPC: gRPC-Web, JSON over HTTP, and the files of
//! the dashboard.
//!
//! Every API request becomes a gRPC call before it is authenticated, so tokens, roles and limits
//! are the same for all.

mod cors;
mod http_error;
mod json;
mod openapi;
#[cfg(test)]
mod reference;
mod request_body;
mod routes;
mod static_files;

use axum::{
    Json, Router,
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
    routing::get,
};
pub use cors::Origin;
use http::{StatusCode, header::CONTENT_TYPE};
use skerry_api::error_reason::ErrorReason;
pub use static_files::StaticFile;
use tonic_web::GrpcWebLayer;
use tower::{Layer, ServiceExt};

/// Serves, on one port, the `grpc` router's calls as gRPC, gRPC-Web and JSON, the static `files`,
/// and the OpenAPI description. Browsers may call it from the given `origins`.
pub fn router(grpc: Router, files: &'static [StaticFile], origins: &[Origin]) -> Router {
    let grpc_or_grpc_web = GrpcWebLayer::new().layer(grpc.clone());
    let fallback = async move |request: Request| {
        if !has_grpc_content_type(&request) {
            let status =
                ErrorReason::NotFound.status("there is no such path; /openapi.json lists them");
            return http_error::response(&status);
        }
        let result = grpc_or_grpc_web.oneshot(request).await;
        result
            .map(|response| response.map(Body::new))
            .into_response()
    };
    let router = json::router(grpc)
        .merge(static_files::router(files))
        .route("/openapi.json", get(async || Json(&*openapi::DESCRIPTION)))
        .method_not_allowed_fallback(method_not_allowed)
        .fallback(fallback);
    cors::allow_origins(origins, router)
}

/// Whether a request is gRPC or gRPC-Web, whose content types share a prefix.
fn has_grpc_content_type(request: &Request) -> bool {
    let content_type = request.headers().get(CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

async fn method_not_allowed() -> Response {
    let status = ErrorReason::UnknownMethod
        .status("this path takes another HTTP method; /openapi.json lists them");
    http_error::response_with_code(StatusCode::METHOD_NOT_ALLOWED, &status)
}
