//! Reads the one message of a call, so that the gate can see what it is about, and send it again if need be.

use axum::body::Body;
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use skerry_api::MESSAGE_BYTES;
use tokio::sync::OwnedSemaphorePermit;
use tonic::Status;

use super::quotas::Share;

/// A flag for compression, and the length.
pub(super) const PREFIX: usize = 5;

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
