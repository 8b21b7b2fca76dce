//! Lists a collection page by page, and recovers as client-go does: a page that fails is asked for
//! again, and a listing whose continue token has expired is replaced by one with no pages.

use std::{pin::pin, time::Duration};

use futures::AsyncBufReadExt;
use kube::{
    api::ListParams,
    core::{ListMeta, Request},
};
use serde::Deserialize;

use crate::{Error, Member, Parts, WatchScope, json::ListSplitter};

const OBJECTS_PER_PAGE: u32 = 250;
/// How often one page is asked for again. client-go retries a request as often.
const MAX_PAGE_RETRIES: u32 = 10;
/// An API server ends a request after 60 s by default, so this is somewhat longer.
const PAGE_TIMEOUT_SECONDS: u64 = 75;
/// Each retry of a page waits this much longer than the last.
const RETRY_DELAY_STEP: Duration = Duration::from_millis(100);

/// All the objects of a collection, each as the caller has reduced it.
pub(crate) struct Listing<T> {
    pub items: Vec<T>,
    /// The resource version from which a watch can go on.
    pub version: String,
}

/// One page of a list, without its items.
#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    metadata: ListMeta,
}

impl Member {
    /// Lists a whole collection. `reduce` is given each object's JSON as it arrives, and returns
    /// what to keep of it.
    pub(crate) async fn list_all<T>(
        &self,
        collection: &Request,
        scope: &WatchScope,
        reduce: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Listing<T>, Error> {
        let mut parameters = ListParams::default().limit(OBJECTS_PER_PAGE);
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
            match self.with_timeout(PAGE_TIMEOUT_SECONDS, page).await {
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
                // Starting over in pages could take just as long and expire again, so the next
                // request asks for everything at once.
                Err(Error::Expired) if is_continued => {
                    items.clear();
                    parameters.continue_token = None;
                    parameters.limit = None;
                }
                // The first page is the caller's to retry, since nothing is lost with it.
                Err(Error::Throttled | Error::Unreachable(_))
                    if is_continued && retries < MAX_PAGE_RETRIES =>
                {
                    items.truncate(earlier_items);
                    retries += 1;
                    tokio::time::sleep(RETRY_DELAY_STEP * retries).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Gives each object of one page to `on_item`, and returns the metadata of the page.
    async fn read_page(
        &self,
        request: http::Request<Vec<u8>>,
        mut on_item: impl FnMut(&[u8]),
    ) -> Result<ListMeta, Error> {
        let mut body = pin!(self.client.request_stream(request).await?);
        let mut splitter = ListSplitter::default();
        loop {
            let chunk = body.fill_buf().await?;
            let length = chunk.len();
            if length == 0 {
                break;
            }
            splitter.feed(chunk, &mut on_item);
            body.consume_unpin(length);
        }
        match serde_json::from_slice::<Envelope>(&splitter.envelope) {
            Ok(envelope) => Ok(envelope.metadata),
            Err(_) => Err(Error::Unreachable("its answer is not a whole list".into())),
        }
    }
}
