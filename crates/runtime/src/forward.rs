//! Passes a public call for another service on to one of its replicas, so that a client needs only one address.

use axum::{
    body::Body,
    extract::{Request, State},
    response::Response,
};
use tonic::{Code, Status, metadata::MetadataMap};
use tower::ServiceExt;

use crate::{Fault, Peers, Role};

fn owner(path: &str) -> Option<Role> {
    match path.strip_prefix("/skerry.v1.")?.split_once('/')?.0 {
        "ClusterService" => Some(Role::ClusterWatcher),
        "ApplicationService" | "PolicyService" | "PlacementService" | "ControlService" => Some(Role::Planner),
        "StatusService" => Some(Role::StatusAggregator),
        _ => None,
    }
}

pub(crate) async fn forward(State(peers): State<Peers>, request: Request) -> Response {
    let Some(role) = owner(request.uri().path()) else { return Status::unimplemented("no such service").into_http() };
    let relayed = async {
        let client = peers.any(role).await?;
        let (mut head, body) = request.into_parts();
        let mut metadata = MetadataMap::from_headers(head.headers);
        metadata.insert("authorization", client.bearer.0);
        head.headers = metadata.into_headers();
        let response = client.channel.oneshot(Request::from_parts(head, tonic::body::Body::new(body))).await;
        // The caller's token has been accepted here. A refusal is of this replica's own, whose lease has lapsed.
        let is_refused = |headers: &http::HeaderMap| {
            Status::from_header_map(headers).is_some_and(|it| it.code() == Code::Unauthenticated)
        };
        match response {
            Ok(response) if !is_refused(response.headers()) => Ok(response),
            _ => Err(Fault::Unavailable(format!("the {role} did not answer; try again"))),
        }
    };
    relayed.await.map_or_else(|fault| Status::from(fault).into_http(), |response| response.map(Body::new))
}
