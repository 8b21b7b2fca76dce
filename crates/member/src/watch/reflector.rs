//! Keeps one kind watched in a member cluster. It lists the kind, and then makes one watch request
//! after another, with backoff after failures. It lists again only if the watch cannot be resumed.

use std::{pin::pin, time::Duration};

use async_stream::stream;
use futures::{Stream, TryStreamExt};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    WatchEvent,
    request::{RequestEvent, WatchTarget},
};
use crate::{Decoded, Error};

/// A member can accept a watch and then end it with an error. So after a failure, a watch counts as
/// current only once it has stayed open this long. One that ends sooner has failed.
const MIN_HEALTHY_DURATION: Duration = Duration::from_secs(1);
/// Some proxies hold back the answer to a watch until its first event. A refusal comes sooner than
/// this, so a watch that has had no answer by then counts as accepted.
const ASSUME_ACCEPTED_AFTER: Duration = Duration::from_secs(2);
/// This is doubled for each failure in a row.
const BASE_RETRY_DELAY: Duration = Duration::from_millis(50);
/// A watch that stays open for longer than this also resets the backoff.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(15);
/// A watch that breaks this often at one version may be stuck on an event that the member cannot
/// send, so the kind is listed again.
const MAX_BREAKS_AT_ONE_VERSION: u32 = 5;

/// How far a watch has come, and how it has failed lately.
#[derive(Default)]
pub(super) struct Reflector {
    /// The resource version to resume from. `None` means that the kind must be listed.
    version: Option<String>,
    /// How many listings and watch requests have failed since one stayed open for long.
    failures: u32,
    /// How many watch requests the member has accepted and then broken off at `version`.
    breaks: u32,
}

impl Reflector {
    /// Lists and watches, and passes each object through `reduce`. It reports `Current` once a
    /// watch request is taken to work, and `Lost` at every error. The stream ends if the member
    /// answers 404.
    pub fn run<T>(
        mut self,
        target: WatchTarget,
        reduce: impl Fn(Decoded) -> T,
    ) -> impl Stream<Item = WatchEvent<T>> {
        stream! {
            loop {
                if self.failures > 0 {
                    sleep(self.retry_delay()).await;
                }
                if self.version.is_none() {
                    let decode = |json: &[u8]| Some(reduce(Decoded::new(json)));
                    // The box frees the listing's state as soon as it has ended.
                    match Box::pin(self.list(&target, decode)).await {
                        Ok(items) => yield WatchEvent::Listed(items),
                        Err(Error::NotFound(_)) => return,
                        Err(error) => {
                            self.failures += 1;
                            yield WatchEvent::Lost(error);
                            continue;
                        }
                    }
                }

                target.member.throttle.wait().await;
                let opened = Instant::now();
                let mut events = pin!(target.request(self.version.clone().unwrap_or_default()));
                let mut is_accepted = false;
                // When to report `Current`, unless the request has failed by then.
                let mut current_at = None;
                if self.failures == 0 {
                    current_at = Some(opened + ASSUME_ACCEPTED_AFTER);
                }
                let ended = loop {
                    let Some(next) = before(current_at, events.try_next()).await else {
                        current_at = None;
                        yield WatchEvent::Current;
                        continue;
                    };
                    match next {
                        Ok(Some(RequestEvent::Accepted)) => {
                            is_accepted = true;
                            current_at = match self.failures {
                                0 => Some(opened),
                                _ => Some(Instant::now() + MIN_HEALTHY_DURATION),
                            };
                        }
                        Ok(Some(RequestEvent::Changed(object))) => {
                            self.advance_to(&object);
                            yield WatchEvent::Changed(reduce(*object));
                        }
                        Ok(Some(RequestEvent::Gone(object))) => {
                            self.advance_to(&object);
                            yield WatchEvent::Gone(reduce(*object));
                        }
                        Ok(Some(RequestEvent::Bookmark(object))) => self.advance_to(&object),
                        Ok(None) if opened.elapsed() > MIN_HEALTHY_DURATION => break Ok(()),
                        Ok(None) => break Err(Error::Unreachable("the watch ended at once".into())),
                        Err(error) => break Err(error),
                    }
                };

                if is_accepted && opened.elapsed() > MAX_RETRY_DELAY {
                    self.failures = 0;
                    self.breaks = 0;
                }
                match ended {
                    Ok(()) => {}
                    Err(Error::NotFound(_)) => return,
                    Err(error) => {
                        self.record_failed_request(&error, is_accepted);
                        yield WatchEvent::Lost(error);
                    }
                }
            }
        }
    }

    fn retry_delay(&self) -> Duration {
        MAX_RETRY_DELAY.min(BASE_RETRY_DELAY * (1 << self.failures.min(9)))
    }

    /// Lists the kind, and makes the next watch request start from that listing.
    async fn list<T>(
        &mut self,
        target: &WatchTarget,
        decode: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let listing = target
            .member
            .list_all(&target.collection, &target.scope, decode)
            .await?;
        self.version = Some(listing.version);
        self.breaks = 0;
        Ok(listing.items)
    }

    /// Makes the next watch request resume after the event that carried this object.
    fn advance_to(&mut self, decoded: &Decoded) {
        if let Some(version) = &decoded.object.metadata.resource_version {
            self.version = Some(version.clone());
        }
        self.breaks = 0;
    }

    fn record_failed_request(&mut self, error: &Error, was_accepted: bool) {
        self.failures += 1;
        if was_accepted {
            self.breaks += 1;
        }
        if matches!(error, Error::Expired) || self.breaks >= MAX_BREAKS_AT_ONE_VERSION {
            self.version = None;
        }
    }
}

/// The future's output, or `None` if the deadline comes first. A deadline that has passed wins even
/// over a future that is ready.
async fn before<F: Future>(deadline: Option<Instant>, future: F) -> Option<F::Output> {
    match deadline {
        Some(deadline) if deadline <= Instant::now() => None,
        Some(deadline) => timeout_at(deadline, future).await.ok(),
        None => Some(future.await),
    }
}
