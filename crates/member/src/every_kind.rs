//! Finds objects of any kind, for when nothing says which kinds to look for.

use std::collections::BTreeSet;

use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams},
};
use skerry_model::object::ApiKind;

use crate::{Error, Member, ObjectMeta, Resource};

const DEADLINE: u64 = 10;
const PAGE: u32 = 500;

impl Resource {
    pub fn api_kind(&self) -> ApiKind {
        ApiKind::new(&self.api.api_version, &self.api.kind)
    }
}

impl Member {
    /// Each kind that can be listed and applied, once. An aggregated API that is down is left out.
    pub async fn writable_kinds(&self) -> Result<Vec<Resource>, Error> {
        let mut lists = vec![self.within(DEADLINE, self.client.list_core_api_resources("v1")).await?];
        for group in self.within(DEADLINE, self.client.list_api_groups()).await?.groups {
            for version in group.versions {
                match self.within(DEADLINE, self.client.list_api_group_resources(&version.group_version)).await {
                    Ok(list) => lists.push(list),
                    Err(error @ (Error::Throttled | Error::Unauthorized)) => return Err(error),
                    Err(_) => {}
                }
            }
        }

        let mut named = BTreeSet::new();
        let mut resources = Vec::new();
        for list in lists {
            for found in list.resources {
                let allows = |verb: &str| found.verbs.iter().any(|allowed| allowed == verb);
                if found.name.contains('/') || !allows("list") || !allows("patch") {
                    continue;
                }
                let ApiKind { group, version, kind } = ApiKind::new(&list.group_version, &found.kind);
                if named.insert((group.clone(), kind.clone())) {
                    let api_version = list.group_version.clone();
                    let api = ApiResource { group, version, api_version, kind, plural: found.name };
                    resources.push(Resource { api, namespaced: found.namespaced });
                }
            }
        }
        Ok(resources)
    }

    /// Shows `visit` the metadata of each object that has these labels, in every namespace, a page at a time.
    pub async fn visit_metadata(
        &self,
        resource: &Resource,
        labels: &str,
        mut visit: impl FnMut(ObjectMeta),
    ) -> Result<(), Error> {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource.api);
        let mut parameters = ListParams::default().labels(labels).limit(PAGE);
        loop {
            let page = self.within(DEADLINE, api.list_metadata(&parameters)).await?;
            for object in page.items {
                visit(object.metadata);
            }
            match page.metadata.continue_ {
                Some(token) if !token.is_empty() => parameters.continue_token = Some(token),
                _ => return Ok(()),
            }
        }
    }
}
