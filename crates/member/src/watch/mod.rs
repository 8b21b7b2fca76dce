//! Watches one kind, as client-go's reflector does: it lists once, and after an error goes on from the last version
//! that it saw. Objects are reduced as they arrive, so a large listing is never held whole.

use std::{pin::pin, time::Duration};

use async_stream::stream;
use futures::{AsyncBufReadExt, Stream, StreamExt, TryStreamExt, stream::BoxStream};
use kube::{
    api::WatchParams,
    core::{Request, Status},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{Decoded, Error, Member, Resource};

/// Load balancers drop quiet connections after a few minutes, without a word.
pub(crate) const WATCH_SECONDS: u64 = 60;
/// How long what a watch has reported is still believed while it is being resumed.
pub const WATCH_GRACE: Duration = Duration::from_secs(8);
/// A member can accept a watch and then end it with an error, so one that has failed must stay open this long.
const SOUND_AFTER: Duration = Duration::from_secs(1);
/// Some proxies hold back the answer to a watch until its first event. A refusal comes sooner than this.
const ANSWERED_WITHIN: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A watch that breaks this often at one version may be stuck on an event that the member cannot send.
const BREAKS_BEFORE_LISTING: u32 = 5;

#[derive(Clone, Debug, Default)]
pub struct WatchScope {
    pub labels: String,
    pub fields: String,
    pub parts: Parts,
}

impl WatchScope {
    pub(crate) fn label_selector(&self) -> Option<String> {
        Some(self.labels.clone()).filter(|selector| !selector.is_empty())
    }

    pub(crate) fn field_selector(&self) -> Option<String> {
        Some(self.fields.clone()).filter(|selector| !selector.is_empty())
    }
}

/// What is read of each object.
#[derive(Clone, Copy, Debug, Default)]
pub enum Parts {
    #[default]
    All,
    /// The rest stays in the cluster.
    Metadata,
}

#[derive(Debug)]
pub enum WatchEvent<T> {
    /// A complete listing. It replaces all that was reported.
    Listed(Vec<T>),
    Changed(T),
    Gone(T),
    /// What has been reported is complete, and a watch keeps it so.
    Current,
    /// What has been reported may be out of date, until the next `Current`.
    Lost(Error),
}

impl Member {
    /// It ends only if the member no longer serves the resource. An error that passes within `WATCH_GRACE` is not
    /// reported.
    pub fn watch<T: Send + 'static>(
        &self,
        resource: &Resource,
        scope: &WatchScope,
        reduce: impl Fn(Decoded) -> T + Send + Sync + 'static,
    ) -> BoxStream<'static, WatchEvent<T>> {
        let reflector = Reflector {
            member: self.clone(),
            collection: resource.collection(None),
            scope: scope.clone(),
        };
        forgive_brief_errors(reflector.run(reduce).boxed()).boxed()
    }
}

/// Passes on `Lost` only once it has lasted, and `Current` only if it is news.
fn forgive_brief_errors<T>(
    mut sightings: BoxStream<'static, WatchEvent<T>>,
) -> impl Stream<Item = WatchEvent<T>> {
    stream! {
        let mut is_current = false;
        let mut is_lost = false;
        let mut interruption = None::<(Instant, Error)>;
        loop {
            let next = match &interruption {
                Some((deadline, _)) => timeout_at(*deadline, sightings.next()).await,
                None => Ok(sightings.next().await),
            };
            match next {
                Ok(None) => break,
                Ok(Some(WatchEvent::Lost(_))) if is_lost => {}
                Ok(Some(WatchEvent::Lost(error))) => match &mut interruption {
                    // The first error is only what broke the watch. The latest says why it cannot be resumed.
                    Some((_, latest)) => *latest = error,
                    None => interruption = Some((Instant::now() + WATCH_GRACE, error)),
                },
                Ok(Some(WatchEvent::Current)) => {
                    interruption = None;
                    is_lost = false;
                    if !is_current {
                        is_current = true;
                        yield WatchEvent::Current;
                    }
                }
                Ok(Some(sighting)) => yield sighting,
                Err(_elapsed) => {
                    if let Some((_, error)) = interruption.take() {
                        is_current = false;
                        // An expired version only calls for a listing. If that fails too, the reason is still news.
                        is_lost = !matches!(error, Error::Expired);
                        yield WatchEvent::Lost(error);
                    }
                }
            }
        }
    }
}

struct Reflector {
    member: Member,
    collection: Request,
    scope: WatchScope,
}

enum Event {
    Accepted,
    Changed(Decoded),
    Gone(Decoded),
    Bookmark(Decoded),
}

impl Reflector {
    /// Reports `Lost` at every error.
    fn run<T>(self, reduce: impl Fn(Decoded) -> T) -> impl Stream<Item = WatchEvent<T>> {
        stream! {
            let mut version = None::<String>;
            let mut failures = 0;
            let mut breaks = 0;
            loop {
                if failures > 0 {
                    sleep(LONGEST_PAUSE.min(Duration::from_millis(50) * (1 << failures.min(9)))).await;
                }
                if version.is_none() {
                    let each = |json: &[u8]| Some(reduce(Decoded::new(json)));
                    match self.member.list_all(&self.collection, &self.scope, each).await {
                        Ok(listing) => {
                            version = Some(listing.version);
                            breaks = 0;
                            yield WatchEvent::Listed(listing.items);
                        }
                        Err(Error::NotFound(_)) => return,
                        Err(error) => {
                            failures += 1;
                            yield WatchEvent::Lost(error);
                            continue;
                        }
                    }
                }

                self.member.pace.wait().await;
                let opened = Instant::now();
                let mut events = pin!(self.events(version.clone().unwrap_or_default()));
                let mut is_accepted = false;
                let mut current_at = if failures == 0 { Some(opened + ANSWERED_WITHIN) } else { None };
                let error = loop {
                    let next = match current_at {
                        Some(time) if time <= Instant::now() => None,
                        Some(time) => timeout_at(time, events.try_next()).await.ok(),
                        None => Some(events.try_next().await),
                    };
                    let event = match next {
                        Some(Ok(Some(event))) => event,
                        Some(Ok(None)) if opened.elapsed() > SOUND_AFTER => break None,
                        Some(Ok(None)) => break Some(Error::Unreachable("the watch ended at once".into())),
                        Some(Err(error)) => break Some(error),
                        None => {
                            current_at = None;
                            yield WatchEvent::Current;
                            continue;
                        }
                    };
                    if let Event::Changed(it) | Event::Gone(it) | Event::Bookmark(it) = &event {
                        version = it.object.metadata.resource_version.clone().or(version);
                        breaks = 0;
                    }
                    match event {
                        Event::Accepted => {
                            is_accepted = true;
                            current_at = Some(if failures == 0 { opened } else { Instant::now() + SOUND_AFTER });
                        }
                        Event::Changed(object) => yield WatchEvent::Changed(reduce(object)),
                        Event::Gone(object) => yield WatchEvent::Gone(reduce(object)),
                        Event::Bookmark(_) => {}
                    }
                };

                if is_accepted && opened.elapsed() > LONGEST_PAUSE {
                    failures = 0;
                    breaks = 0;
                }
                match error {
                    None => {}
                    Some(Error::NotFound(_)) => return,
                    Some(error) => {
                        failures += 1;
                        breaks += u32::from(is_accepted);
                        if matches!(error, Error::Expired) || breaks >= BREAKS_BEFORE_LISTING {
                            version = None;
                        }
                        yield WatchEvent::Lost(error);
                    }
                }
            }
        }
    }

    /// One watch request.
    fn events(&self, version: String) -> impl Stream<Item = Result<Event, Error>> {
        async_stream::try_stream! {
            let mut parameters = WatchParams::default().timeout(WATCH_SECONDS as u32);
            parameters.label_selector = self.scope.label_selector();
            parameters.field_selector = self.scope.field_selector();
            let request = match self.scope.parts {
                Parts::All => self.collection.watch(&parameters, &version),
                Parts::Metadata => self.collection.watch_metadata(&parameters, &version),
            };
            let body = self.member.client.request_stream(request?).await?;
            let mut body = pin!(body);
            yield Event::Accepted;
            loop {
                let mut line = Vec::new();
                if body.read_until(b'\n', &mut line).await? == 0 {
                    break;
                }
                let event = parse_event(&line)?;
                drop(line);
                yield event;
            }
        }
    }
}

fn parse_event(line: &[u8]) -> Result<Event, Error> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        r#type: String,
        #[serde(borrow)]
        object: &'a RawValue,
    }

    let garbled = |_| Error::Unreachable("the watch sent something that is not an event".into());
    let line = String::from_utf8_lossy(line);
    let envelope: Envelope<'_> = serde_json::from_str(&line).map_err(garbled)?;
    let json = envelope.object.get().as_bytes();
    match envelope.r#type.as_str() {
        "ADDED" | "MODIFIED" => Ok(Event::Changed(Decoded::new(json))),
        "DELETED" => Ok(Event::Gone(Decoded::new(json))),
        "BOOKMARK" => Ok(Event::Bookmark(Decoded::new(json))),
        _ => Err(kube::Error::Api(
            serde_json::from_slice::<Status>(json)
                .map_err(garbled)?
                .boxed(),
        )
        .into()),
    }
}

#[cfg(test)]
mod tests;
