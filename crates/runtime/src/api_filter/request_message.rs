//! Reads the one message of a call, so that the filter can see what it is about, and can send it
//! again if need be.
//!
//! A small message can decode to a great deal of memory. So its fields are counted on the wire
//! first, and the memory is reserved before anything is decoded.

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use skerry_api::{MESSAGE_BYTES, descriptors::POOL, error_reason::ErrorReason};
use skerry_model::{
    input::size::{Size, TooLarge, VALUE_BYTES},
    limits,
};
use tonic::Status;

use super::quotas::{self, BytesPermit, CallerQuota};
use crate::memory;

/// gRPC puts a flag for compression and four bytes of length before each message.
const PREFIX_BYTES: usize = 5;
/// The most that one field takes once it is decoded. On the wire it may take only two bytes.
const DECODED_FIELD_BYTES: usize = 256;
const MAX_FIELDS: usize = 250_000;
const MAX_DEPTH: usize = 100;
/// The most JSON values in a request: those of an application, and of a profile to plan it with.
const MAX_JSON_VALUES: usize = limits::APPLICATION_VALUES + limits::SETTINGS_VALUES;

/// A call's request message, held in memory.
pub(super) struct RequestMessage {
    /// The message as it came, with its gRPC prefix.
    pub framed: Bytes,
    /// The message with each manifest emptied, which is all that the filter decodes.
    pub outline: Bytes,
    _permit: BytesPermit,
}

impl RequestMessage {
    /// Reads the message, and waits for the memory to decode and parse it. A call that another
    /// replica forwarded has no `quota`.
    pub async fn receive(
        method: &str,
        body: Body,
        quota: Option<&CallerQuota>,
    ) -> Result<Self, Status> {
        let (framed, permit) = read_single_message(body, quota).await?;
        let mut scanner = Scanner::default();
        let outline = input_of(method)
            .and_then(|input| scanner.outline(&input, &framed[PREFIX_BYTES..], MAX_DEPTH));
        let Some(outline) = outline else {
            return Err(ErrorReason::MalformedRequest
                .status("it is malformed, or past the limit of 250,000 fields, nested 100 deep"));
        };
        if scanner.json_values > MAX_JSON_VALUES {
            let excess = TooLarge::Values(limits::APPLICATION_VALUES);
            return Err(ErrorReason::RequestTooLarge.status(format!("the request has {excess}")));
        }
        // The message is copied once as it is decoded, and its manifests again as they are stored.
        let copies = 2 * framed.len();
        let decoded = scanner.fields * DECODED_FIELD_BYTES + scanner.json_values * VALUE_BYTES;
        memory::reserve(copies + decoded).await;
        Ok(Self {
            framed,
            outline: outline.into(),
            _permit: permit,
        })
    }
}

/// The type of the request of a method, such as `ClusterService/GetCluster`.
fn input_of(method: &str) -> Option<MessageDescriptor> {
    let (service_name, method_name) = method.split_once('/')?;
    let service = POOL.get_service_by_name(&format!("skerry.v1.{service_name}"))?;
    let method = service
        .methods()
        .find(|method| method.name() == method_name)?;
    Some(method.input())
}

/// Walks an encoded message, and counts what decoding it would allocate.
#[derive(Default)]
struct Scanner {
    fields: usize,
    /// The values of the JSON in its fields of bytes.
    json_values: usize,
}

/// What the outline has for one field's value.
enum Outlined {
    Unchanged,
    Replaced(Vec<u8>),
}

impl Scanner {
    /// Counts a message, and copies all of it but its manifests. Returns `None` if it is malformed,
    /// has too many fields, or nests deeper than `depth_left`.
    fn outline(
        &mut self,
        descriptor: &MessageDescriptor,
        mut bytes: &[u8],
        depth_left: usize,
    ) -> Option<Vec<u8>> {
        let mut outline = Vec::new();
        while !bytes.is_empty() {
            let field_start = bytes;
            let (number, wire_type) = decode_key(&mut bytes).ok()?;
            let length = match wire_type {
                WireType::Varint => decode_varint(&mut bytes).map(|_| 0).ok()?,
                WireType::SixtyFourBit => 8,
                WireType::ThirtyTwoBit => 4,
                WireType::LengthDelimited => decode_varint(&mut bytes).ok()?.try_into().ok()?,
                WireType::StartGroup | WireType::EndGroup => return None,
            };
            let value = bytes.split_off(..length)?;
            self.fields += 1;
            let outlined = match descriptor.get_field(number) {
                Some(field) if wire_type == WireType::LengthDelimited => {
                    self.outline_value(&field, value, depth_left)?
                }
                _ => Outlined::Unchanged,
            };
            if self.fields > MAX_FIELDS {
                return None;
            }
            match outlined {
                Outlined::Unchanged => {
                    let field_length = field_start.len() - bytes.len();
                    outline.extend_from_slice(&field_start[..field_length]);
                }
                Outlined::Replaced(value) => {
                    prost::encoding::bytes::encode(number, &value, &mut outline);
                }
            }
        }
        Some(outline)
    }

    /// Counts what is inside the value of a length-delimited field.
    fn outline_value(
        &mut self,
        field: &FieldDescriptor,
        value: &[u8],
        depth_left: usize,
    ) -> Option<Outlined> {
        match field.kind() {
            Kind::Message(inner) => {
                let outline = self.outline(&inner, value, depth_left.checked_sub(1)?)?;
                return Some(Outlined::Replaced(outline));
            }
            Kind::Bytes => {
                let allowed = MAX_JSON_VALUES.saturating_sub(self.json_values);
                self.json_values += Size::of_json(value, allowed).values;
            }
            // Each item of a packed list takes at least one byte.
            _ if field.is_packed() => self.fields += value.len(),
            _ => {}
        }
        if field.name() == "manifests" {
            return Some(Outlined::Replaced(Vec::new()));
        }
        Some(Outlined::Unchanged)
    }
}

/// Reads a body that must hold exactly one message, and returns it with its prefix. The message is
/// counted against the quotas as soon as its prefix gives its length.
async fn read_single_message(
    body: Body,
    quota: Option<&CallerQuota>,
) -> Result<(Bytes, BytesPermit), Status> {
    let mut chunks = body.into_data_stream();
    let mut framed = BytesMut::new();
    let mut expected_bytes = None;
    let mut permit = BytesPermit::default();
    while let Some(chunk) = chunks.next().await {
        let Ok(chunk) = chunk else {
            return Err(ErrorReason::RequestInterrupted.status("the request was cut off"));
        };
        framed.extend_from_slice(&chunk);
        if expected_bytes.is_none()
            && let Some(prefix) = framed.first_chunk()
        {
            let length = message_length(*prefix)?;
            permit = quotas::acquire_bytes(quota, length)?;
            expected_bytes = Some(PREFIX_BYTES + length);
            framed.reserve((PREFIX_BYTES + length).saturating_sub(framed.len()));
        }
        if expected_bytes.is_some_and(|expected| framed.len() > expected) {
            break;
        }
    }
    if expected_bytes != Some(framed.len()) {
        return Err(ErrorReason::MalformedRequest.status("expected exactly one message"));
    }
    Ok((framed.freeze(), permit))
}

/// Reads a message's length from its prefix, and refuses one that is compressed or too long.
fn message_length(prefix: [u8; PREFIX_BYTES]) -> Result<usize, Status> {
    let [compression_flag, length @ ..] = prefix;
    if compression_flag != 0 {
        return Err(
            ErrorReason::CompressionUnsupported.status("send the request without compression")
        );
    }
    let length = u32::from_be_bytes(length) as usize;
    if length > MESSAGE_BYTES {
        return Err(ErrorReason::RequestTooLarge
            .status("larger than the limit of 32 MiB for one application"));
    }
    Ok(length)
}

#[cfg(test)]
mod tests {
    use prost::Message as _;
    use skerry_api::v1;

    use super::*;

    #[test]
    fn the_outline_is_the_request_without_its_manifests_whose_values_are_counted() {
        let request = |manifest: &[u8]| {
            let manifests = vec![manifest.to_vec(); 2];
            let application = Some(v1::Application {
                name: "web".into(),
                manifests,
                ..Default::default()
            });
            v1::ApplyApplicationRequest {
                application,
                validate_only: true,
                ..Default::default()
            }
            .encode_to_vec()
        };
        let input = input_of("ApplicationService/ApplyApplication").unwrap();
        let mut scanner = Scanner::default();
        assert_eq!(
            scanner.outline(&input, &request(br#"{"a":1}"#), MAX_DEPTH),
            Some(request(b""))
        );
        assert_eq!((scanner.fields, scanner.json_values), (5, 24));
    }
}
