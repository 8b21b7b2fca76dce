//! Reads the one message of a call, so that the gate can see what it is about, and send it again if need be.

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::MessageDescriptor;
use skerry_api::{MESSAGE_BYTES, descriptors::POOL};
use tokio::sync::OwnedSemaphorePermit;
use tonic::Status;

use super::quotas::Share;

/// A flag for compression, and the length.
pub(super) const PREFIX: usize = 5;

/// The most that one field takes once it is decoded. On the wire it may take two bytes.
const FIELD_BYTES: usize = 256;
const MOST_FIELDS: usize = 250_000;
const DEEPEST: usize = 100;

/// Takes the room that a call's message will need when it is decoded.
pub(super) fn weigh(method: &str, message: &[u8], share: &Share) -> Result<OwnedSemaphorePermit, Status> {
    let input = method.split_once('/').and_then(|(service, method)| {
        Some(
            POOL.get_service_by_name(&format!("skerry.v1.{service}"))?
                .methods()
                .find(|it| it.name() == method)?
                .input(),
        )
    });
    let mut left = MOST_FIELDS;
    let counted = input.and_then(|input| count(&input, message, DEEPEST, &mut left));
    counted.ok_or_else(|| {
        Status::invalid_argument("it is malformed, or past the limit of 250,000 fields, nested 100 deep")
    })?;
    share.room((MOST_FIELDS - left) * FIELD_BYTES)
}

fn count(descriptor: &MessageDescriptor, mut bytes: &[u8], depth: usize, left: &mut usize) -> Option<()> {
    while !bytes.is_empty() {
        *left = left.checked_sub(1)?;
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        let length = match wire_type {
            WireType::Varint => decode_varint(&mut bytes).map(|_| 0).ok()?,
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            WireType::LengthDelimited => decode_varint(&mut bytes).ok()?.try_into().ok()?,
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        let value = bytes.split_off(..length)?;
        match descriptor.get_field(number).map(|field| (field.kind(), field.is_packed())) {
            Some((prost_reflect::Kind::Message(inner), _)) => count(&inner, value, depth.checked_sub(1)?, left)?,
            Some((_, true)) => *left = left.checked_sub(length)?,
            _ => {}
        }
    }
    Some(())
}

/// The message with its prefix, and the room that it takes of the caller's share.
pub(super) async fn read(body: Body, share: &Share) -> Result<(Bytes, OwnedSemaphorePermit), Status> {
    let malformed = || Status::invalid_argument("expected exactly one message");
    let (mut chunks, mut framed, mut announced) = (body.into_data_stream(), BytesMut::new(), None);
    while let Some(chunk) = chunks.next().await {
        framed.extend_from_slice(&chunk.map_err(|_| Status::cancelled("the request was cut off"))?);
        if let (None, Some([compressed, length @ ..])) = (&announced, framed.first_chunk::<PREFIX>()) {
            let length = u32::from_be_bytes(*length) as usize;
            if *compressed != 0 {
                return Err(Status::unimplemented("send the request without compression"));
            }
            if length > MESSAGE_BYTES {
                return Err(Status::invalid_argument("larger than the limit of 32 MiB for one application"));
            }
            announced = Some((PREFIX + length, share.room(length)?));
        }
        if announced.as_ref().is_some_and(|(length, _)| framed.len() > *length) {
            return Err(malformed());
        }
    }
    let (_, room) = announced.filter(|(length, _)| framed.len() == *length).ok_or_else(malformed)?;
    Ok((framed.freeze(), room))
}
