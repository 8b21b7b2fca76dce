//! Finds where a member serves a kind. Plurals and scopes are asked for, never guessed.

use kube::{Resource as _, api::ApiResource, core::Request};
use skerry_model::{
    ObjectKey,
    inventory::{ServedApiVersion, ServedKind},
    kind_rule::WorkloadPaths,
    object::ApiKind,
};

use crate::{Error, LiveObject, Member};

#[derive(Clone, Debug)]
pub struct Resource {
    pub(crate) api: ApiResource,
    pub namespaced: bool,
}

impl Resource {
    /// Builds requests for its objects in one namespace, or in all.
    pub(crate) fn collection(&self, namespace: Option<&str>) -> Request {
        Request::new(LiveObject::url_path(
            &self.api,
            namespace.filter(|_| self.namespaced),
        ))
    }

    /// The name that its CRD has, if it is a custom resource.
    pub fn definition_name(&self) -> String {
        format!("{}.{}", self.api.plural, self.api.group)
    }
}

impl Member {
    /// The kind at exactly this version.
    pub async fn resolve(&self, kind: &ApiKind) -> Result<Resource, Error> {
        if let Some(resource) = self.look_up(kind).await? {
            return Ok(resource);
        }
        let served = self
            .resolve_any(&kind.group, &kind.kind)
            .await?
            .map(|resource| resource.api.api_version);
        Err(Error::Unserved {
            kind: kind.kind.clone(),
            asked: kind.api_version(),
            served,
        })
    }

    /// The kind at whichever version the member prefers, if it serves it at all.
    pub async fn resolve_any(&self, group: &str, kind: &str) -> Result<Option<Resource>, Error> {
        let cached = self
            .resources
            .lock()
            .iter()
            .find(|(k, _)| k.group == group && k.kind == kind)
            .map(|(_, r)| r.clone());
        if cached.is_some() {
            return Ok(cached);
        }
        let versions = if group.is_empty() {
            vec!["v1".to_owned()]
        } else {
            let groups = self
                .within(10, self.client.list_api_groups())
                .await?
                .groups
                .into_iter();
            groups
                .filter(|found| found.name == group)
                .flat_map(|found| found.versions)
                .map(|found| found.version)
                .collect()
        };
        for version in versions {
            if let Some(resource) = self
                .look_up(&ApiKind {
                    group: group.into(),
                    version,
                    kind: kind.into(),
                })
                .await?
            {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    /// Every kind in every version, in two calls and one more for each scalable CRD. A member older than 1.30 lists none.
    pub async fn served(&self) -> Result<Vec<ServedApiVersion>, Error> {
        let (core, named) = futures::try_join!(
            self.within(10, self.client.list_core_api_versions_aggregated()),
            self.within(10, self.client.list_api_groups_aggregated()),
        )?;
        let mut served = Vec::new();
        for found in core.items.into_iter().chain(named.items) {
            let group = found
                .metadata
                .and_then(|metadata| metadata.name)
                .unwrap_or_default();
            for listed in found.versions {
                let api = ApiKind {
                    group: group.clone(),
                    version: listed.version.unwrap_or_default(),
                    kind: String::new(),
                };
                let mut resources = Vec::new();
                for resource in listed.resources {
                    let scales = resource
                        .subresources
                        .iter()
                        .any(|it| it.subresource.as_deref() == Some("scale"));
                    // Only the group of a CRD is sure to have a dot.
                    let plural = resource
                        .resource
                        .clone()
                        .filter(|_| scales && group.contains('.'));
                    let shape = if let Some(plural) = plural {
                        self.scale(&api, &plural).await?
                    } else {
                        None
                    };
                    let namespaced = resource.scope.as_deref() == Some("Namespaced");
                    resources.extend(resource.response_kind.and_then(|it| it.kind).map(|kind| {
                        ServedKind {
                            kind,
                            name: resource.resource.unwrap_or_default(),
                            namespaced,
                            editable: None,
                            workload_paths: shape,
                        }
                    }));
                }
                let stale = listed.freshness.as_deref() == Some("Stale");
                served.push(ServedApiVersion {
                    group_version: api.api_version(),
                    resources,
                    stale,
                });
            }
        }
        Ok(served)
    }

    /// What the scale subresource of a CRD says. An aggregated API has no CRD.
    async fn scale(&self, api: &ApiKind, plural: &str) -> Result<Option<WorkloadPaths>, Error> {
        let kind = ApiKind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        let key = ObjectKey::new(
            &kind.group,
            &kind.kind,
            "",
            &format!("{plural}.{}", api.group),
        );
        let Some(definition) = self.get(&self.resolve(&kind).await?, &key).await? else {
            return Ok(None);
        };
        let mut versions = definition.data["spec"]["versions"]
            .as_array()
            .into_iter()
            .flatten();
        Ok(versions
            .find(|version| version["name"] == *api.version)
            .and_then(WorkloadPaths::of_version))
    }

    /// Drops what was learned, after a 404 that could mean that a version has gone.
    pub fn forget(&self, resource: &Resource) {
        self.resources
            .lock()
            .retain(|kind, _| kind.group != resource.api.group || kind.kind != resource.api.kind);
    }

    async fn look_up(&self, kind: &ApiKind) -> Result<Option<Resource>, Error> {
        if let Some(resource) = self.resources.lock().get(kind) {
            return Ok(Some(resource.clone()));
        }
        let api_version = kind.api_version();
        let list = match kind.group.as_str() {
            "" => {
                self.within(10, self.client.list_core_api_resources(&api_version))
                    .await
            }
            _ => {
                self.within(10, self.client.list_api_group_resources(&api_version))
                    .await
            }
        };
        let list = match list {
            Err(Error::NotFound(_)) => return Ok(None),
            list => list?,
        };
        let mut resources = self.resources.lock();
        for found in list
            .resources
            .into_iter()
            .filter(|found| !found.name.contains('/'))
        {
            let ApiKind { group, version, .. } = kind.clone();
            let api = ApiResource {
                group,
                version,
                api_version: api_version.clone(),
                kind: found.kind.clone(),
                plural: found.name,
            };
            resources.insert(
                ApiKind {
                    kind: found.kind,
                    ..kind.clone()
                },
                Resource {
                    api,
                    namespaced: found.namespaced,
                },
            );
        }
        Ok(resources.get(kind).cloned())
    }
}
