//! Serves the JSON routes. It answers a request by making the route's gRPC call, and writes the reply
//! as JSON. A streaming call has one reply on each line.

use std::{convert::Infallible, time::Duration};

use async_stream::stream;
use axum::{
    Router,
    body::Body,
    extract::{RawPathParams, RawQuery, rejection::RawPathParamsRejection},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use bytes::BufMut;
use http::{HeaderMap, header};
use prost_reflect::{DynamicMessage, MessageDescriptor, MethodDescriptor, SerializeOptions};
use serde_json::{Value, json};
use skerry_api::{
    error_reason::ErrorReason,
    v1::{GetCallerRequest, access_service_client::AccessServiceClient},
};
use tonic::{
    Status, Streaming,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    metadata::MetadataMap,
};

use crate::{
    http_error, request_body,
    routes::{POST_ROUTES, ROUTES, Route},
};

/// A watch repeats its position this often, so that proxies keep it open and a client can tell a
/// quiet watch from a dead connection.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

/// Builds a router with a handler for each JSON route. The handlers make their calls on `grpc`.
pub(crate) fn router(grpc: Router) -> Router {
    let mut router = Router::new();
    for route in ROUTES.iter() {
        let grpc = grpc.clone();
        let handler = async move |variables, RawQuery(query), headers: HeaderMap| {
            let encoded = read_url(route, variables, &query.unwrap_or_default());
            respond(grpc, &route.method, &headers, encoded).await
        };
        router = router.route(&route.path, get(handler));
    }
    for route in POST_ROUTES.iter() {
        let grpc = grpc.clone();
        let handler = async move |RawQuery(query), headers: HeaderMap, body: Body| {
            let encoded = match query {
                // To ignore `?validateOnly=true` would make a change that was not meant.
                Some(_) => Err(ErrorReason::MalformedRequest
                    .status("a POST takes no parameter; put every field in the body")),
                None => {
                    let authenticate = authenticate(grpc.clone(), &headers);
                    request_body::read(route.method.input(), &headers, body, authenticate).await
                }
            };
            respond(grpc, &route.method, &headers, encoded).await
        };
        router = router.route(&route.path, post(handler));
    }
    router
}

/// Fails unless the headers have a token that Skerry accepts.
async fn authenticate(grpc: Router, headers: &HeaderMap) -> Result<(), Status> {
    let mut request = tonic::Request::new(GetCallerRequest {});
    *request.metadata_mut() = forwarded_metadata(headers);
    AccessServiceClient::new(grpc).get_caller(request).await?;
    Ok(())
}

/// Returns the request that a GET's path and query stand for, encoded as protobuf.
fn read_url(
    route: &Route,
    variables: Result<RawPathParams, RawPathParamsRejection>,
    query: &str,
) -> Result<Vec<u8>, Status> {
    let variables = variables
        .map_err(|rejection| ErrorReason::MalformedRequest.status(rejection.body_text()))?;
    let variables: Vec<_> = variables.iter().map(|(_, value)| value).collect();
    let query: Vec<_> = url::form_urlencoded::parse(query.as_bytes())
        .into_owned()
        .collect();
    route
        .encode_request(&variables, &query)
        .map_err(|message| ErrorReason::MalformedRequest.status(message))
}

/// Answers with the reply to the `encoded` request, or with why it could not be read.
async fn respond(
    grpc: Router,
    method: &MethodDescriptor,
    headers: &HeaderMap,
    encoded: Result<Vec<u8>, Status>,
) -> Response {
    let answer = match encoded {
        Ok(encoded) => call(grpc, method, headers, encoded).await,
        Err(status) => Err(status),
    };
    let security_headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let response = answer.unwrap_or_else(|status| http_error::response(&status));
    (security_headers, response).into_response()
}

/// Makes a gRPC call on the in-process `grpc` router, and returns its reply as JSON.
async fn call(
    grpc: Router,
    method: &MethodDescriptor,
    headers: &HeaderMap,
    encoded: Vec<u8>,
) -> Result<Response, Status> {
    let mut request = tonic::Request::new(encoded);
    *request.metadata_mut() = forwarded_metadata(headers);

    let path = format!("/{}/{}", method.parent_service().full_name(), method.name());
    let path = path
        .try_into()
        .map_err(|_| ErrorReason::Internal.status("the call has no path"))?;
    let mut client = tonic::client::Grpc::new(grpc).max_decoding_message_size(usize::MAX);
    let codec = JsonCodec(method.output());
    if method.is_server_streaming() {
        let replies = client
            .server_streaming(request, path, codec)
            .await?
            .into_inner();
        let headers = [
            ("content-type", "application/x-ndjson"),
            // This tells nginx to pass each line on at once, and not to buffer the response.
            ("x-accel-buffering", "no"),
        ];
        return Ok((headers, stream_body(replies)).into_response());
    }
    let reply = client.unary(request, path, codec).await?.into_inner();
    let headers = [(header::CONTENT_TYPE, "application/json")];
    Ok((headers, format!("{reply}\n")).into_response())
}

/// Returns the only headers that are passed on to the gRPC call: the token, the trace, and
/// Skerry's own, such as `skerry-manager`.
fn forwarded_metadata(headers: &HeaderMap) -> MetadataMap {
    let mut forwarded = HeaderMap::new();
    for (name, value) in headers {
        let is_skerrys = name.as_str().starts_with("skerry-");
        if is_skerrys || matches!(name.as_str(), "authorization" | "traceparent") {
            forwarded.append(name.clone(), value.clone());
        }
    }
    MetadataMap::from_headers(forwarded)
}

/// Writes each reply on a line. While a watch is quiet it sends heartbeats, and if the stream
/// fails, the last line is the error.
fn stream_body(mut replies: Streaming<Value>) -> Body {
    Body::from_stream(stream! {
        let mut heartbeat = None;
        loop {
            match tokio::time::timeout(HEARTBEAT_INTERVAL, replies.message()).await {
                Ok(Ok(Some(reply))) => {
                    heartbeat = heartbeat_batch(&reply);
                    yield Ok::<_, Infallible>(format!("{reply}\n"));
                }
                Ok(Ok(None)) => break,
                Ok(Err(status)) => {
                    yield Ok(http_error::stream_line(&status));
                    break;
                }
                Err(_) => if let Some(heartbeat) = &heartbeat {
                    yield Ok(format!("{heartbeat}\n"));
                },
            }
        }
    })
}

/// Makes a heartbeat from a watch's latest reply, which is a batch of changes with the position
/// from which a client can resume. The heartbeat is an empty batch at the same position. Returns
/// `None` if the reply is not such a batch. All of a batch's fields but its position are lists.
fn heartbeat_batch(batch: &Value) -> Option<Value> {
    let position = batch.get("position")?;
    let fields = batch.as_object()?.keys();
    let mut heartbeat: Value = fields.map(|field| (field.clone(), json!([]))).collect();
    heartbeat["position"] =
        json!({"cursor": position["cursor"], "reset": false, "synced": position["synced"]});
    Some(heartbeat)
}

/// A gRPC codec that sends a request which is already encoded, and decodes replies of the given
/// message type to JSON.
#[derive(Clone)]
struct JsonCodec(MessageDescriptor);

impl Codec for JsonCodec {
    type Encode = Vec<u8>;
    type Decode = Value;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for JsonCodec {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, request: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&request);
        Ok(())
    }
}

impl Decoder for JsonCodec {
    type Item = Value;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Value>, Status> {
        let reply = DynamicMessage::decode(self.0.clone(), buffer)
            .map_err(|error| ErrorReason::Internal.status(error.to_string()))?;
        let with_zeros = SerializeOptions::new().skip_default_fields(false);
        let json = reply.serialize_with_options(serde_json::value::Serializer, &with_zeros);
        json.map(Some)
            .map_err(|error| ErrorReason::Internal.status(error.to_string()))
    }
}
