//! Lists a member cluster's objects once, with no watch afterwards.

use serde_json::{Value, json};
use skerry_model::names::object::ApiKind;

use crate::{
    Decoded, Error, LiveObject, Member, ObjectMeta, Parts, Resource, WatchScope,
    discovery::DISCOVERY_TIMEOUT_SECONDS,
};

/// An API group, and a kind in it.
type GroupKind<'a> = (&'a str, &'a str);

impl Member {
    /// The objects of these kinds in one namespace, each with its kind. A kind that the member does
    /// not serve has no objects.
    pub async fn list<'k>(
        &self,
        kinds: &[GroupKind<'k>],
        namespace: &str,
    ) -> Result<Vec<(GroupKind<'k>, LiveObject)>, Error> {
        let served = self
            .with_timeout(DISCOVERY_TIMEOUT_SECONDS, self.client.list_api_groups())
            .await?;
        let mut objects = Vec::new();
        for &(group, kind) in kinds {
            let is_served =
                group.is_empty() || served.groups.iter().any(|served| served.name == group);
            if !is_served {
                continue;
            }
            let Some(resource) = self.resolve_any(group, kind).await? else {
                continue;
            };
            let collection = resource.collection(Some(namespace));
            let decode = |json: &[u8]| Some(Decoded::of_any_size(json).into_usable());
            match self
                .list_all(&collection, &WatchScope::default(), decode)
                .await
            {
                Ok(listing) => {
                    for object in listing.items {
                        objects.push(((group, kind), object?));
                    }
                }
                Err(Error::NotFound(_)) => self.forget(&resource),
                Err(error) => return Err(error),
            }
        }
        Ok(objects)
    }

    /// The pods of a namespace that `is_wanted` picks. A pod that cannot be decoded is judged by
    /// its metadata alone, and is an error only if it is wanted.
    pub async fn pods(
        &self,
        namespace: &str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let resource = self.resolve(&ApiKind::new("v1", "Pod")).await?;
        let decode_if_wanted = |json: &[u8]| {
            let decoded = Decoded::new(json);
            let pod = json!(decoded.object);
            if !is_wanted(&pod) {
                return None;
            }
            Some(decoded.into_usable().map(|_| pod))
        };
        let collection = resource.collection(Some(namespace));
        let listing = self
            .list_all(&collection, &WatchScope::default(), decode_if_wanted)
            .await?;
        listing.items.into_iter().collect()
    }

    /// Lists the objects that match a label selector in every namespace, and returns what `reduce`
    /// makes of each one's metadata.
    pub async fn list_metadata<T>(
        &self,
        resource: &Resource,
        labels: &str,
        reduce: impl Fn(ObjectMeta) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let scope = WatchScope {
            labels: labels.into(),
            parts: Parts::Metadata,
            ..WatchScope::default()
        };
        let decode = |json: &[u8]| reduce(Decoded::new(json).object.metadata);
        let listing = self
            .list_all(&resource.collection(None), &scope, decode)
            .await?;
        Ok(listing.items)
    }
}
