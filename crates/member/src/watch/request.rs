//! Makes one watch request to a member cluster, and decodes its events line by line.

use std::pin::pin;

use async_stream::try_stream;
use futures::{AsyncBufReadExt, Stream};
use kube::{
    api::WatchParams,
    core::{Request, Status},
};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Decoded, Error, Member, Parts, WatchScope, client::WATCH_SECONDS};

/// The objects that a watch is for: those of one kind in one member that match a scope.
pub(super) struct WatchTarget {
    pub member: Member,
    pub collection: Request,
    pub scope: WatchScope,
}

/// What one watch request yields. The objects are boxed, because an idle watch has room for several
/// events in its state, and a fleet has many watches.
pub(super) enum RequestEvent {
    /// The member has answered the request with success. This comes first.
    Accepted,
    Changed(Box<Decoded>),
    Gone(Box<Decoded>),
    /// The object has only a resource version, from which the watch can resume.
    Bookmark(Box<Decoded>),
}

/// One line of a watch's response, with its object not yet decoded.
#[derive(Deserialize)]
struct EventLine<'a> {
    r#type: String,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl WatchTarget {
    /// The events after this resource version, until the member ends the request.
    pub fn request(&self, version: String) -> impl Stream<Item = Result<RequestEvent, Error>> {
        try_stream! {
            let mut parameters = WatchParams::default().timeout(WATCH_SECONDS as u32);
            parameters.label_selector = self.scope.label_selector();
            parameters.field_selector = self.scope.field_selector();
            let request = match self.scope.parts {
                Parts::All => self.collection.watch(&parameters, &version),
                Parts::Metadata => self.collection.watch_metadata(&parameters, &version),
            };
            let body = Box::pin(self.member.client.request_stream(request?)).await?;
            let mut body = pin!(body);
            yield RequestEvent::Accepted;
            loop {
                let mut line = Vec::new();
                if body.read_until(b'\n', &mut line).await? == 0 {
                    break;
                }
                let event = parse_event(&line)?;
                // A line can be large, so it is freed before the stream is suspended.
                drop(line);
                yield event;
            }
        }
    }
}

/// An event of type `ERROR` becomes the error that its Status stands for.
fn parse_event(line: &[u8]) -> Result<RequestEvent, Error> {
    let malformed = |_| Error::Unreachable("the watch sent something that is not an event".into());
    let line = String::from_utf8_lossy(line);
    let event: EventLine<'_> = serde_json::from_str(&line).map_err(malformed)?;
    let json = event.object.get().as_bytes();
    match event.r#type.as_str() {
        "ADDED" | "MODIFIED" => Ok(RequestEvent::Changed(Decoded::new(json).into())),
        "DELETED" => Ok(RequestEvent::Gone(Decoded::new(json).into())),
        "BOOKMARK" => Ok(RequestEvent::Bookmark(Decoded::new(json).into())),
        _ => {
            let status: Status = serde_json::from_slice(json).map_err(malformed)?;
            Err(kube::Error::Api(status.boxed()).into())
        }
    }
}
