//! Lists a collection page by page, and recovers as client-go does: a page that fails is asked for again, and a
//! listing whose continue token has expired is replaced by one with no pages.

use std::{pin::pin, time::Duration};

use futures::AsyncBufReadExt;
use kube::{
    api::ListParams,
    core::{ListMeta, Request},
};
use serde::Deserialize;

use crate::{Error, Member, Parts, WatchScope, scan::ListSplitter};

/// Objects in one page.
const PAGE: u32 = 250;
/// As many as client-go gives a request.
const RETRIES: u32 = 10;
/// An API server ends a request after 60 s by default.
const DEADLINE: u64 = 75;

pub(crate) struct Listing<T> {
    pub items: Vec<T>,
    /// Where a watch goes on from.
    pub version: String,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    metadata: ListMeta,
}

impl Member {
    /// `reduce` is given each object's JSON as it arrives.
    pub(crate) async fn list_all<T>(
        &self,
        collection: &Request,
        scope: &WatchScope,
        reduce: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Listing<T>, Error> {
        let mut parameters = ListParams::default().limit(PAGE);
        parameters.label_selector = scope.label_selector();
        parameters.field_selector = scope.field_selector();
        let mut items = Vec::new();
        let mut retries = 0;
        loop {
            let request = match scope.parts {
                Parts::All => collection.list(&parameters),
                Parts::Metadata => collection.list_metadata(&parameters),
            };
            let earlier_items = items.len();
            let page = self.read_page(request?, |json| items.extend(reduce(json)));
            let is_continued = parameters.continue_token.is_some();
            match self.within(DEADLINE, page).await {
                Ok(ListMeta {
                    continue_: Some(token),
                    ..
                }) if !token.is_empty() => {
                    parameters.continue_token = Some(token);
                    retries = 0;
                }
                Ok(last) => {
                    return Ok(Listing {
                        items,
                        version: last.resource_version.unwrap_or_default(),
                    });
                }
                // Starting over in pages could take just as long, and expire again.
                Err(Error::Expired) if is_continued => {
                    items.clear();
                    parameters.continue_token = None;
                    parameters.limit = None;
                }
                // The first page is the caller's to retry, since nothing is lost with it.
                Err(Error::Throttled | Error::Unreachable(_))
                    if is_continued && retries < RETRIES =>
                {
                    items.truncate(earlier_items);
                    retries += 1;
                    tokio::time::sleep(Duration::from_millis(100) * retries).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn read_page(
        &self,
        request: http::Request<Vec<u8>>,
        mut take: impl FnMut(&[u8]),
    ) -> Result<ListMeta, Error> {
        let mut body = pin!(self.client.request_stream(request).await?);
        let mut splitter = ListSplitter::default();
        loop {
            let chunk = body.fill_buf().await?;
            let length = chunk.len();
            if length == 0 {
                break;
            }
            splitter.feed(chunk, &mut take);
            body.consume_unpin(length);
        }
        match serde_json::from_slice::<Envelope>(&splitter.envelope) {
            Ok(envelope) => Ok(envelope.metadata),
            Err(_) => Err(Error::Unreachable("its answer is not a whole list".into())),
        }
    }
}
