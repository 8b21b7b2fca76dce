//! Lists objects in one namespace.

use serde_json::{Value, json};
use skerry_model::object::ApiKind;

use crate::{Decoded, Error, LiveObject, Member, WatchScope};

impl Member {
    /// Each object comes with its group and kind. A kind that the member does not serve has none.
    pub async fn list<'k>(
        &self,
        kinds: &[(&'k str, &'k str)],
        namespace: &str,
    ) -> Result<Vec<((&'k str, &'k str), LiveObject)>, Error> {
        let served = self.within(10, self.client.list_api_groups()).await?.groups;
        let mut objects = Vec::new();
        for &(group, kind) in kinds {
            if !group.is_empty() && !served.iter().any(|found| found.name == group) {
                continue;
            }
            let Some(resource) = self.resolve_any(group, kind).await? else {
                continue;
            };
            let each = |json: &[u8]| Some(Decoded::of_any_size(json).usable());
            match self
                .list_all(
                    &resource.collection(Some(namespace)),
                    &WatchScope::default(),
                    each,
                )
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

    /// The pods of a namespace that `is_wanted` picks. One that cannot be read is judged by its metadata, and is an
    /// error only if it is wanted.
    pub async fn pods(
        &self,
        namespace: &str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Error> {
        let resource = self.resolve(&ApiKind::new("v1", "Pod")).await?;
        let each = |json: &[u8]| {
            let decoded = Decoded::new(json);
            let pod = json!(decoded.object);
            is_wanted(&pod).then(|| decoded.usable().map(|_| pod))
        };
        self.list_all(
            &resource.collection(Some(namespace)),
            &WatchScope::default(),
            each,
        )
        .await?
        .items
        .into_iter()
        .collect()
    }
}
