//! Answers a GET by making its gRPC call, and writes the reply as JSON. A stream is one reply to a line.

use std::{convert::Infallible, time::Duration};

use async_stream::stream;
use axum::{
    Router,
    body::Body,
    extract::{RawPathParams, RawQuery, rejection::RawPathParamsRejection},
    response::{IntoResponse, Response},
    routing::get,
};
use bytes::BufMut;
use http::{HeaderMap, header};
use prost_reflect::{DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::{Value, json};
use tonic::{
    Status, Streaming,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    metadata::MetadataMap,
};

use crate::{
    failure,
    routes::{ROUTES, Route},
};

/// A watch repeats its position this often, so that proxies keep it open and a client can tell quiet from dead.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(crate) fn router(grpc: Router) -> Router {
    ROUTES.iter().fold(Router::new(), |router, route| {
        let grpc = grpc.clone();
        let handler = async move |variables, RawQuery(query), headers| {
            let answer = call(grpc, route, variables, query.unwrap_or_default(), headers).await;
            let private = [
                (header::CACHE_CONTROL, "no-store"),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            ];
            (
                private,
                answer.unwrap_or_else(|status| failure::response(&status)),
            )
        };
        router.route(&route.path, get(handler))
    })
}

async fn call(
    grpc: Router,
    route: &Route,
    variables: Result<RawPathParams, RawPathParamsRejection>,
    query: String,
    headers: HeaderMap,
) -> Result<Response, Status> {
    let variables =
        variables.map_err(|rejection| Status::invalid_argument(rejection.body_text()))?;
    let variables = Vec::from_iter(variables.iter().map(|(_, value)| value));
    let query = Vec::from_iter(url::form_urlencoded::parse(query.as_bytes()).into_owned());
    let mut request = tonic::Request::new(
        route
            .request(&variables, &query)
            .map_err(Status::invalid_argument)?,
    );
    let passed = headers
        .iter()
        .filter(|(name, _)| ["authorization", "traceparent"].contains(&name.as_str()));
    *request.metadata_mut() = MetadataMap::from_headers(
        passed
            .map(|(name, it)| (name.clone(), it.clone()))
            .collect(),
    );

    let path = format!(
        "/{}/{}",
        route.method.parent_service().full_name(),
        route.method.name()
    );
    let path = path
        .try_into()
        .map_err(|_| Status::internal("the call has no path"))?;
    let mut client = tonic::client::Grpc::new(grpc).max_decoding_message_size(usize::MAX);
    let codec = ToJson(route.method.output());
    Ok(if route.method.is_server_streaming() {
        let replies = client
            .server_streaming(request, path, codec)
            .await?
            .into_inner();
        let headers = [
            ("content-type", "application/x-ndjson"),
            ("x-accel-buffering", "no"),
        ];
        (headers, lines(replies)).into_response()
    } else {
        let reply = client.unary(request, path, codec).await?.into_inner();
        (
            [(header::CONTENT_TYPE, "application/json")],
            format!("{reply}\n"),
        )
            .into_response()
    })
}

fn lines(mut replies: Streaming<Value>) -> Body {
    Body::from_stream(stream! {
        let mut idle = None;
        loop {
            match tokio::time::timeout(HEARTBEAT, replies.message()).await {
                Ok(Ok(Some(reply))) => {
                    idle = nothing_new(&reply);
                    yield Ok::<_, Infallible>(format!("{reply}\n"));
                }
                Ok(Ok(None)) => break,
                Ok(Err(status)) => {
                    yield Ok(failure::line(&status));
                    break;
                }
                Err(_) => if let Some(idle) = &idle {
                    yield Ok(format!("{idle}\n"));
                },
            }
        }
    })
}

/// An empty batch at the same position, if this is a watch's. All its other fields are lists.
fn nothing_new(batch: &Value) -> Option<Value> {
    let position = batch.get("position")?;
    let mut idle = Value::from_iter(
        batch
            .as_object()?
            .keys()
            .map(|field| (field.clone(), json!([]))),
    );
    idle["position"] =
        json!({"cursor": position["cursor"], "reset": false, "synced": position["synced"]});
    Some(idle)
}

/// Sends a request that is encoded already, and reads replies of this type.
#[derive(Clone)]
struct ToJson(MessageDescriptor);

impl Codec for ToJson {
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

impl Encoder for ToJson {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, request: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&request);
        Ok(())
    }
}

impl Decoder for ToJson {
    type Item = Value;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Value>, Status> {
        let reply = DynamicMessage::decode(self.0.clone(), buffer)
            .map_err(|error| Status::internal(error.to_string()))?;
        let with_zeros = SerializeOptions::new().skip_default_fields(false);
        let json = reply.serialize_with_options(serde_json::value::Serializer, &with_zeros);
        json.map(Some)
            .map_err(|error| Status::internal(error.to_string()))
    }
}
