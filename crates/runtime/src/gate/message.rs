//! Reads the one message of a call, so that the gate can see what it is about, and send it again if need be.

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use skerry_api::{MESSAGE_BYTES, descriptors::POOL};
use skerry_model::{
    input::size::{Size, TooLarge, VALUE_BYTES},
    limits,
};
use tonic::Status;

use super::quotas::{
    Room, Share, {self},
};
use crate::memory;

/// A flag for compression, and the length.
const PREFIX: usize = 5;

/// The most that one field takes once it is decoded. On the wire it may take two bytes.
const FIELD_BYTES: usize = 256;
const MOST_FIELDS: usize = 250_000;
const DEEPEST: usize = 100;
/// In the fields that hold JSON: an application, and a profile to plan it with.
const MOST_VALUES: usize = limits::APPLICATION_VALUES + limits::SETTINGS_VALUES;

pub(super) struct Message {
    /// With its prefix.
    pub framed: Bytes,
    /// The message with each manifest emptied, which is all that the gate decodes.
    pub outline: Bytes,
    _room: Room,
}

impl Message {
    /// Reads it, and waits for the memory to decode and parse it. A call that another replica passed on has no `share`.
    pub async fn receive(method: &str, body: Body, share: Option<&Share>) -> Result<Self, Status> {
        let (framed, room) = read(body, share).await?;
        let mut count = Count::default();
        let outline =
            input_of(method).and_then(|input| count.outline(&input, &framed[PREFIX..], DEEPEST));
        let outline = outline.ok_or_else(|| {
            Status::invalid_argument(
                "it is malformed, or past the limit of 250,000 fields, nested 100 deep",
            )
        })?;
        if count.values > MOST_VALUES {
            let fault = TooLarge::Values(limits::APPLICATION_VALUES);
            return Err(Status::invalid_argument(format!("the request has {fault}")));
        }
        // It is copied as it is decoded, and its manifests again as they are stored.
        memory::reserve(2 * framed.len() + count.fields * FIELD_BYTES + count.values * VALUE_BYTES)
            .await;
        Ok(Self {
            framed,
            outline: outline.into(),
            _room: room,
        })
    }
}

fn input_of(method: &str) -> Option<MessageDescriptor> {
    let (service, method) = method.split_once('/')?;
    let service = POOL.get_service_by_name(&format!("skerry.v1.{service}"))?;
    Some(service.methods().find(|it| it.name() == method)?.input())
}

#[derive(Default)]
struct Count {
    fields: usize,
    /// Of the JSON in fields of bytes.
    values: usize,
}

impl Count {
    /// Counts a message, and copies all of it but its manifests. `None` if it is malformed, or has too many fields.
    fn outline(
        &mut self,
        descriptor: &MessageDescriptor,
        mut bytes: &[u8],
        depth: usize,
    ) -> Option<Vec<u8>> {
        let mut outline = Vec::new();
        while !bytes.is_empty() {
            let start = bytes;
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
            let field = descriptor
                .get_field(number)
                .filter(|_| wire_type == WireType::LengthDelimited);
            let replacement = match field {
                Some(field) => self.replacement(&field, value, depth)?,
                None => Replacement::Nothing,
            };
            if self.fields > MOST_FIELDS {
                return None;
            }
            match replacement {
                Replacement::Nothing => {
                    outline.extend_from_slice(&start[..start.len() - bytes.len()])
                }
                Replacement::With(value) => {
                    prost::encoding::bytes::encode(number, &value, &mut outline)
                }
            }
        }
        Some(outline)
    }

    fn replacement(
        &mut self,
        field: &FieldDescriptor,
        value: &[u8],
        depth: usize,
    ) -> Option<Replacement> {
        match field.kind() {
            Kind::Message(inner) => {
                return self
                    .outline(&inner, value, depth.checked_sub(1)?)
                    .map(Replacement::With);
            }
            Kind::Bytes => {
                self.values += Size::of_json(value, MOST_VALUES.saturating_sub(self.values)).values
            }
            _ if field.is_packed() => self.fields += value.len(),
            _ => {}
        }
        Some(if field.name() == "manifests" {
            Replacement::With(Vec::new())
        } else {
            Replacement::Nothing
        })
    }
}

/// What takes the place of a field's value in the outline.
enum Replacement {
    Nothing,
    With(Vec<u8>),
}

/// The message with its prefix, and the room that it takes.
async fn read(body: Body, share: Option<&Share>) -> Result<(Bytes, Room), Status> {
    let malformed = || Status::invalid_argument("expected exactly one message");
    let mut chunks = body.into_data_stream();
    let mut framed = BytesMut::new();
    let mut announced = None;
    while let Some(chunk) = chunks.next().await {
        framed.extend_from_slice(&chunk.map_err(|_| Status::cancelled("the request was cut off"))?);
        if let (None, Some([compressed, length @ ..])) =
            (&announced, framed.first_chunk::<PREFIX>())
        {
            let length = u32::from_be_bytes(*length) as usize;
            if *compressed != 0 {
                return Err(Status::unimplemented(
                    "send the request without compression",
                ));
            }
            if length > MESSAGE_BYTES {
                return Err(Status::invalid_argument(
                    "larger than the limit of 32 MiB for one application",
                ));
            }
            announced = Some((PREFIX + length, quotas::room(share, length)?));
            framed.reserve((PREFIX + length).saturating_sub(framed.len()));
        }
        if announced
            .as_ref()
            .is_some_and(|(length, _)| framed.len() > *length)
        {
            return Err(malformed());
        }
    }
    let (_, room) = announced
        .filter(|(length, _)| framed.len() == *length)
        .ok_or_else(malformed)?;
    Ok((framed.freeze(), room))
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
        let mut count = Count::default();
        assert_eq!(
            count.outline(&input, &request(br#"{"a":1}"#), DEEPEST),
            Some(request(b""))
        );
        assert_eq!((count.fields, count.values), (5, 24));
    }
}
