//! The public API for clients that do not speak gRPC: gRPC-Web, JSON over HTTP, and the files of the dashboard.
//!
//! Each becomes a gRPC call in front of the gate, so tokens, roles and limits are the same for all.

mod cors;
mod failure;
mod json;
mod openapi;
mod pages;
#[cfg(test)]
mod reference;
mod routes;

use axum::{Json, Router, body::Body, extract::Request, response::IntoResponse, routing::get};
pub use cors::Origin;
use http::{StatusCode, header::CONTENT_TYPE};
pub use pages::Page;
use tonic::Status;
use tonic_web::GrpcWebLayer;
use tower::{Layer, ServiceExt};

/// Serves all that `grpc` does, and each of the other forms, on one port.
pub fn router(grpc: Router, pages: &'static [Page], origins: &[Origin]) -> Router {
    let either = GrpcWebLayer::new().layer(grpc.clone());
    let rest = async move |request: Request| {
        if request
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
        {
            return either
                .oneshot(request)
                .await
                .map(|response| response.map(Body::new))
                .into_response();
        }
        failure::response(&Status::not_found(
            "there is no such path; /openapi.json lists them",
        ))
    };
    let not_a_read = async || {
        let status =
            Status::unimplemented("only GET is served here; make changes through gRPC or gRPC-Web");
        failure::response_as(StatusCode::METHOD_NOT_ALLOWED, &status)
    };
    let router = json::router(grpc).merge(pages::router(pages));
    let router = router.route("/openapi.json", get(async || Json(&*openapi::DESCRIPTION)));
    cors::open_to(
        origins,
        router
            .method_not_allowed_fallback(not_a_read)
            .fallback(rest),
    )
}
