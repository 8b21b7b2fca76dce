//! Finds objects of any kind, for when nothing says which kinds to look for.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::api::ApiResource;
use skerry_model::object::ApiKind;

use crate::{Decoded, Error, Member, ObjectMeta, Parts, Resource, WatchScope};

const DEADLINE: u64 = 10;
const VERSIONS_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct WritableKinds {
    /// Each kind that can be listed and applied, once.
    pub resources: Vec<Resource>,
    /// The API groups that did not say what they serve, such as an aggregated API that is down.
    pub silent_groups: BTreeSet<String>,
}

impl WritableKinds {
    fn add(&mut self, list: APIResourceList) {
        for found in list.resources {
            let allows = |verb: &str| found.verbs.iter().any(|allowed| allowed == verb);
            if found.name.contains('/') || !allows("list") || !allows("patch") {
                continue;
            }
            let ApiKind {
                group,
                version,
                kind,
            } = ApiKind::new(&list.group_version, &found.kind);
            if !self
                .resources
                .iter()
                .any(|known| known.api.group == group && known.api.kind == kind)
            {
                let api_version = list.group_version.clone();
                let api = ApiResource {
                    group,
                    version,
                    api_version,
                    kind,
                    plural: found.name,
                };
                self.resources.push(Resource {
                    api,
                    namespaced: found.namespaced,
                });
            }
        }
    }
}

impl Resource {
    pub fn api_kind(&self) -> ApiKind {
        ApiKind::new(&self.api.api_version, &self.api.kind)
    }
}

impl Member {
    pub async fn writable_kinds(&self) -> Result<WritableKinds, Error> {
        let mut kinds = WritableKinds::default();
        kinds.add(
            self.within(DEADLINE, self.client.list_core_api_resources("v1"))
                .await?,
        );

        let mut requests = Vec::new();
        for group in self
            .within(DEADLINE, self.client.list_api_groups())
            .await?
            .groups
        {
            for version in group.versions {
                let name = group.name.clone();
                requests.push(async move {
                    (
                        name,
                        self.within(
                            DEADLINE,
                            self.client.list_api_group_resources(&version.group_version),
                        )
                        .await,
                    )
                });
            }
        }
        // The answers stay in order, so each kind is taken at its preferred version.
        let mut answers = stream::iter(requests).buffered(VERSIONS_AT_ONCE);
        while let Some((group, answer)) = answers.next().await {
            match answer {
                Ok(list) => kinds.add(list),
                Err(error @ (Error::Throttled | Error::Unauthorized)) => return Err(error),
                Err(_) => _ = kinds.silent_groups.insert(group),
            }
        }
        Ok(kinds)
    }

    /// The metadata of each object that has these labels, in every namespace, as `reduce` leaves it.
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
        let each = |json: &[u8]| reduce(Decoded::new(json).object.metadata);
        Ok(self
            .list_all(&resource.collection(None), &scope, each)
            .await?
            .items)
    }
}
