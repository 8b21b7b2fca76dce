//! Finds every kind that Skerry could have written to a member cluster. After a restore, Skerry's
//! database may not say which kinds to look for.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::api::ApiResource;
use skerry_model::names::object::ApiKind;

use crate::{Error, Member, Resource, discovery::DISCOVERY_TIMEOUT_SECONDS};

const MAX_CONCURRENT_DISCOVERY_CALLS: usize = 16;

/// The kinds of a member that can be both listed and applied.
#[derive(Default)]
pub struct WritableKinds {
    /// Each kind once, at its preferred version.
    pub resources: Vec<Resource>,
    /// The API groups that did not say what they serve, such as an aggregated API that is down.
    pub silent_groups: BTreeSet<String>,
}

impl WritableKinds {
    /// Adds the writable kinds of one group and version, but for those that are known already.
    fn add(&mut self, list: APIResourceList) {
        for served in list.resources {
            let allows = |verb: &str| served.verbs.iter().any(|allowed| allowed == verb);
            let is_subresource = served.name.contains('/');
            if is_subresource || !allows("list") || !allows("patch") {
                continue;
            }
            let ApiKind {
                group,
                version,
                kind,
            } = ApiKind::new(&list.group_version, &served.kind);
            let mut known = self.resources.iter();
            if known.any(|resource| resource.api.group == group && resource.api.kind == kind) {
                continue;
            }
            let api = ApiResource {
                group,
                version,
                api_version: list.group_version.clone(),
                kind,
                plural: served.name,
            };
            self.resources.push(Resource {
                api,
                namespaced: served.namespaced,
            });
        }
    }
}

impl Member {
    /// Asks every version of every API group what it serves.
    pub async fn writable_kinds(&self) -> Result<WritableKinds, Error> {
        let mut kinds = WritableKinds::default();
        let core_call = self.client.list_core_api_resources("v1");
        kinds.add(
            self.with_timeout(DISCOVERY_TIMEOUT_SECONDS, core_call)
                .await?,
        );

        let groups_call = self.client.list_api_groups();
        let group_list = self
            .with_timeout(DISCOVERY_TIMEOUT_SECONDS, groups_call)
            .await?;
        let mut calls = Vec::new();
        for group in group_list.groups {
            for version in group.versions {
                let group_name = group.name.clone();
                calls.push(async move {
                    let call = self.client.list_api_group_resources(&version.group_version);
                    let answer = self.with_timeout(DISCOVERY_TIMEOUT_SECONDS, call).await;
                    (group_name, answer)
                });
            }
        }
        // The answers stay in order, so each kind is taken at its preferred version.
        let mut answers = stream::iter(calls).buffered(MAX_CONCURRENT_DISCOVERY_CALLS);
        while let Some((group_name, answer)) = answers.next().await {
            match answer {
                Ok(list) => kinds.add(list),
                Err(error @ (Error::Throttled | Error::Unauthorized)) => return Err(error),
                Err(_) => {
                    kinds.silent_groups.insert(group_name);
                }
            }
        }
        Ok(kinds)
    }
}
