//! Reads the body of a POST, which is a request message in protobuf's JSON mapping.

use std::time::Duration;

use axum::body::{Body, HttpBody, to_bytes};
use http::{HeaderMap, header::CONTENT_TYPE};
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use skerry_api::error_reason::ErrorReason;
use skerry_model::input::documents;
use tokio::{sync::Semaphore, time::timeout};
use tonic::Status;

/// A body up to this size is read before its caller is authenticated.
const SMALL_BYTES: usize = 32 << 10;
const MAX_BYTES: usize = 1 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// A permit for each body above `SMALL_BYTES` that this process may be reading.
static LARGE_BODIES: Semaphore = Semaphore::const_new(16);

/// Returns the request, encoded as protobuf. `authenticate` is awaited only if the body may be large.
pub(crate) async fn read(
    message: MessageDescriptor,
    headers: &HeaderMap,
    body: Body,
    authenticate: impl Future<Output = Result<(), Status>>,
) -> Result<Vec<u8>, Status> {
    // A browser lets a page of another site send this type only if CORS allows that site. So no
    // form or script there can make a change, even through a proxy that turns cookies into tokens.
    if !is_json(headers) {
        let advice = "send the header \"content-type: application/json\"";
        return Err(ErrorReason::MalformedRequest.status(advice));
    }
    let declared = body.size_hint().upper();
    if declared.is_some_and(|size| size <= SMALL_BYTES as u64) {
        return receive(message, body, SMALL_BYTES).await;
    }
    if let Err(refusal) = authenticate.await {
        // A sign-in has no token, and a proxy may have taken off its length.
        return receive(message, body, SMALL_BYTES).await.or(Err(refusal));
    }
    let Ok(_permit) = LARGE_BODIES.try_acquire() else {
        let advice = "too many large requests are arriving; try again";
        return Err(ErrorReason::ReplicaOverloaded.status(advice));
    };
    receive(message, body, MAX_BYTES).await
}

async fn receive(message: MessageDescriptor, body: Body, limit: usize) -> Result<Vec<u8>, Status> {
    let Ok(received) = timeout(READ_TIMEOUT, to_bytes(body, limit)).await else {
        return Err(ErrorReason::DeadlineExceeded.status("the body did not arrive within 30 s"));
    };
    let Ok(bytes) = received else {
        let advice = "the body was cut off, or is past the limit of 1 MiB; use gRPC for more";
        return Err(ErrorReason::RequestTooLarge.status(advice));
    };
    encode(message, &bytes).map_err(|cause| ErrorReason::MalformedRequest.status(cause))
}

fn is_json(headers: &HeaderMap) -> bool {
    let content_type = headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next());
    media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json"))
}

/// The error is a message for the caller.
fn encode(message: MessageDescriptor, bytes: &[u8]) -> Result<Vec<u8>, String> {
    let text = documents::decode(bytes).map_err(|error| error.to_string())?;
    let mut json = serde_json::Deserializer::from_str(&text);
    let request = DynamicMessage::deserialize(message, &mut json)
        .and_then(|request| json.end().map(|()| request))
        .map_err(|error| format!("the body: {error}"))?;
    Ok(request.encode_to_vec())
}

#[cfg(test)]
mod tests {
    use skerry_api::{descriptors::POOL, v1};

    use super::*;

    async fn scale(content_type: &str, body: &str) -> Result<v1::ScaleApplicationRequest, String> {
        let message = POOL.get_message_by_name("skerry.v1.ScaleApplicationRequest");
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);
        match read(message.unwrap(), &headers, body.to_owned().into(), async {
            Ok(())
        })
        .await
        {
            Ok(encoded) => Ok(Message::decode(&*encoded).unwrap()),
            Err(status) => Err(status.message().into()),
        }
    }

    #[tokio::test]
    async fn a_body_is_read_as_users_save_it() {
        let body = "\u{feff}{\"replicas\": 0,\r\n \"validate_only\": true}\r\n";
        let request = scale("Application/JSON; charset=utf-8", body)
            .await
            .unwrap();
        assert_eq!((request.replicas, request.validate_only), (Some(0), true));
    }

    #[tokio::test]
    async fn a_bad_body_is_refused_with_its_cause() {
        let json = "application/json";
        for (content_type, body, cause) in [
            ("text/plain", "{}", "content-type"),
            ("text/plain; x=application/json", "{}", "content-type"),
            ("application/x-www-form-urlencoded", "{}", "content-type"),
            (json, r#"{"validateOnyl": true}"#, "validateOnyl"),
            (json, r#"{"replicas": -1}"#, "line 1 column 15"),
            (json, "{} {}", "trailing characters"),
            (json, &" ".repeat(MAX_BYTES + 1), "1 MiB"),
        ] {
            let error = scale(content_type, body).await.unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
