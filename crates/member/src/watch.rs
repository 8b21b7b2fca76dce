//! Watches one kind. Objects are reduced as they arrive, so a large listing is never held whole.

use std::fmt::Debug;

use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api,
    api::{DynamicObject, Object, PartialObjectMeta},
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Member, ObjectMeta, Resource};

/// Load balancers drop quiet connections after a few minutes, without a word.
pub(crate) const WATCH_SECONDS: u64 = 60;
/// Objects that a listing holds whole at once.
const PAGE: u32 = 250;

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub labels: String,
    pub fields: String,
    pub parts: Parts,
}

/// What is read of each object.
#[derive(Clone, Copy, Debug, Default)]
pub enum Parts {
    #[default]
    All,
    /// The rest stays in the cluster.
    Metadata,
    /// For a kind that has nothing else. It is read in one pass.
    SpecAndStatus,
}

pub enum Sighting<T> {
    /// A complete listing. It replaces all that was known.
    Listed(Vec<T>),
    Changed(T),
    Gone(T),
}

impl Member {
    /// After an error, what was reported can no longer be trusted: drop the stream and start another.
    pub fn watch<T: Send + 'static>(
        &self,
        resource: &Resource,
        scope: &Scope,
        reduce: impl Fn(ObjectMeta, Value) -> T + Send + 'static,
    ) -> BoxStream<'static, Result<Sighting<T>, Error>> {
        let sightings = match scope.parts {
            Parts::Metadata => {
                let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(self.client.clone(), &resource.api);
                sightings(api, scope, move |object| reduce(object.metadata, Value::Null))
            }
            Parts::SpecAndStatus => {
                let api = Api::<Object<Option<Value>, Value>>::all_with(self.client.clone(), &resource.api);
                sightings(api, scope, move |Object { metadata, spec, status, .. }| {
                    let parts = [("spec", spec), ("status", status)].into_iter();
                    reduce(metadata, parts.filter_map(|(name, part)| Some((name, part?))).collect())
                })
            }
            Parts::All => {
                let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource.api);
                sightings(api, scope, move |object| reduce(object.metadata, object.data))
            }
        };
        let pace = self.pace.clone();
        futures::stream::once(async move {
            pace.wait().await;
            sightings
        })
        .flatten()
        .boxed()
    }
}

fn sightings<K, T>(
    api: Api<K>,
    scope: &Scope,
    reduce: impl Fn(K) -> T + Send + 'static,
) -> BoxStream<'static, Result<Sighting<T>, Error>>
where
    K: kube::Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    T: Send + 'static,
{
    let config = watcher::Config::default()
        .labels(&scope.labels)
        .fields(&scope.fields)
        .timeout(WATCH_SECONDS as u32)
        .page_size(PAGE);
    let mut listing = Vec::new();
    let sighting = move |event| match event {
        Ok(Event::Init) => {
            listing.clear();
            None
        }
        Ok(Event::InitApply(object)) => {
            listing.push(reduce(object));
            None
        }
        Ok(Event::InitDone) => Some(Ok(Sighting::Listed(std::mem::take(&mut listing)))),
        Ok(Event::Apply(object)) => Some(Ok(Sighting::Changed(reduce(object)))),
        Ok(Event::Delete(object)) => Some(Ok(Sighting::Gone(reduce(object)))),
        Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error)) => {
            Some(Err(error.into()))
        }
        Err(error) => Some(Err(Error::Unreachable(skerry_model::text::foreign(&format!("{error}"))))),
    };
    watcher(api, config).map(sighting).filter_map(std::future::ready).boxed()
}
