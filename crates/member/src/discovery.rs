//! Uses the discovery API to find where a member cluster serves each kind. Plurals and scopes are
//! always asked for and never guessed, and the answers are cached.

use kube::api::ApiResource;
use skerry_model::{
    ObjectKey,
    inventory::{ServedApiVersion, ServedKind},
    names::object::ApiKind,
    spec::kind_rule::WorkloadPaths,
};

use crate::{Decoded, Error, Member, Parts, Resource, WatchScope};

pub(crate) const DISCOVERY_TIMEOUT_SECONDS: u64 = 10;

impl Member {
    /// The kind at exactly this version. If that is not served, the error names a version that is.
    pub async fn resolve(&self, kind: &ApiKind) -> Result<Resource, Error> {
        if let Some(resource) = self.discover(kind).await? {
            return Ok(resource);
        }
        let other_version = self.resolve_any(&kind.group, &kind.kind).await?;
        Err(Error::Unserved {
            kind: kind.kind.clone(),
            asked: kind.api_version(),
            served: other_version.map(|resource| resource.api.api_version),
        })
    }

    /// The kind at a version that is cached, or else at the one that the member prefers. `None`
    /// means that the member does not serve the kind at all.
    pub async fn resolve_any(&self, group: &str, kind: &str) -> Result<Option<Resource>, Error> {
        if let Some(resource) = self.cached_at_any_version(group, kind) {
            return Ok(Some(resource));
        }
        for version in self.versions_of(group).await? {
            let api_kind = ApiKind {
                group: group.into(),
                version,
                kind: kind.into(),
            };
            if let Some(resource) = self.discover(&api_kind).await? {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    /// Drops a kind from the cache, after a 404 that could mean that its version has gone.
    pub fn forget(&self, resource: &Resource) {
        self.resources
            .lock()
            .retain(|kind, _| kind.group != resource.api.group || kind.kind != resource.api.kind);
    }

    /// Every kind in every version, from aggregated discovery. That takes two calls, and one more
    /// for each scalable CRD. A member older than Kubernetes 1.30 lists none.
    pub async fn served(&self) -> Result<Vec<ServedApiVersion>, Error> {
        let (core_group, named_groups) = futures::try_join!(
            self.with_timeout(
                DISCOVERY_TIMEOUT_SECONDS,
                self.client.list_core_api_versions_aggregated()
            ),
            self.with_timeout(
                DISCOVERY_TIMEOUT_SECONDS,
                self.client.list_api_groups_aggregated()
            ),
        )?;
        let mut served = Vec::new();
        for group in core_group.items.into_iter().chain(named_groups.items) {
            let group_name = group
                .metadata
                .and_then(|metadata| metadata.name)
                .unwrap_or_default();
            // The group of a CRD always has a dot, so a group with none is built in.
            let may_be_custom = group_name.contains('.');
            for version in group.versions {
                let group_version = ApiKind {
                    group: group_name.clone(),
                    version: version.version.unwrap_or_default(),
                    kind: String::new(),
                };
                let mut resources = Vec::new();
                for resource in version.resources {
                    let mut subresources = resource.subresources.iter();
                    let is_scalable =
                        subresources.any(|entry| entry.subresource.as_deref() == Some("scale"));
                    let mut workload_paths = None;
                    if is_scalable
                        && may_be_custom
                        && let Some(plural) = &resource.resource
                    {
                        workload_paths = self.read_scale_paths(&group_version, plural).await?;
                    }
                    if let Some(kind) = resource.response_kind.and_then(|response| response.kind) {
                        resources.push(ServedKind {
                            kind,
                            name: resource.resource.unwrap_or_default(),
                            namespaced: resource.scope.as_deref() == Some("Namespaced"),
                            editable: None,
                            workload_paths,
                        });
                    }
                }
                served.push(ServedApiVersion {
                    group_version: group_version.api_version(),
                    resources,
                    stale: version.freshness.as_deref() == Some("Stale"),
                });
            }
        }
        Ok(served)
    }

    /// Whether the member has a CRD for this kind, whether or not that serves any version.
    pub async fn defines(&self, group: &str, kind: &str) -> Result<bool, Error> {
        let Some(crds) = self
            .resolve_any("apiextensions.k8s.io", "CustomResourceDefinition")
            .await?
        else {
            return Ok(false);
        };
        let scope = WatchScope {
            parts: Parts::Metadata,
            ..WatchScope::default()
        };
        let name_of = |json: &[u8]| Decoded::new(json).object.metadata.name;
        let names = self
            .list_all(&crds.collection(None), &scope, name_of)
            .await?;
        for name in names.items {
            // A CRD is named `plural.group`, so only its spec says which kind it defines.
            let is_in_group = name
                .split_once('.')
                .is_some_and(|(_, suffix)| suffix == group);
            if !is_in_group {
                continue;
            }
            let key = ObjectKey::new(&crds.api.group, &crds.api.kind, "", &name);
            if let Some(crd) = self.get(&crds, &key).await?
                && crd.data["spec"]["names"]["kind"] == kind
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The field paths that a CRD gives for its scale subresource. An aggregated API has no CRD.
    async fn read_scale_paths(
        &self,
        group_version: &ApiKind,
        plural: &str,
    ) -> Result<Option<WorkloadPaths>, Error> {
        let crd_kind = ApiKind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        let crds = self.resolve(&crd_kind).await?;
        let name = format!("{plural}.{}", group_version.group);
        let key = ObjectKey::new(&crd_kind.group, &crd_kind.kind, "", &name);
        let Some(crd) = self.get(&crds, &key).await? else {
            return Ok(None);
        };
        let Some(versions) = crd.data["spec"]["versions"].as_array() else {
            return Ok(None);
        };
        let version = versions
            .iter()
            .find(|version| version["name"] == *group_version.version);
        Ok(version.and_then(WorkloadPaths::of_version))
    }

    fn cached_at_any_version(&self, group: &str, kind: &str) -> Option<Resource> {
        let cache = self.resources.lock();
        let (_, resource) = cache
            .iter()
            .find(|(cached, _)| cached.group == group && cached.kind == kind)?;
        Some(resource.clone())
    }

    /// The versions of an API group, with the preferred one first.
    async fn versions_of(&self, group: &str) -> Result<Vec<String>, Error> {
        if group.is_empty() {
            return Ok(vec!["v1".to_owned()]);
        }
        let list = self
            .with_timeout(DISCOVERY_TIMEOUT_SECONDS, self.client.list_api_groups())
            .await?;
        let matching = list
            .groups
            .into_iter()
            .filter(|served| served.name == group);
        let versions = matching.flat_map(|served| served.versions);
        Ok(versions.map(|served| served.version).collect())
    }

    /// Looks a kind up in the cache. On a miss, it caches every kind of the same group and version.
    async fn discover(&self, kind: &ApiKind) -> Result<Option<Resource>, Error> {
        if let Some(resource) = self.resources.lock().get(kind) {
            return Ok(Some(resource.clone()));
        }
        let api_version = kind.api_version();
        let list = if kind.group.is_empty() {
            let call = self.client.list_core_api_resources(&api_version);
            self.with_timeout(DISCOVERY_TIMEOUT_SECONDS, call).await
        } else {
            let call = self.client.list_api_group_resources(&api_version);
            self.with_timeout(DISCOVERY_TIMEOUT_SECONDS, call).await
        };
        let list = match list {
            Err(Error::NotFound(_)) => return Ok(None),
            list => list?,
        };
        let mut cache = self.resources.lock();
        for served in list.resources {
            let is_subresource = served.name.contains('/');
            if is_subresource {
                continue;
            }
            let api = ApiResource {
                group: kind.group.clone(),
                version: kind.version.clone(),
                api_version: api_version.clone(),
                kind: served.kind.clone(),
                plural: served.name,
            };
            let served_kind = ApiKind {
                kind: served.kind,
                ..kind.clone()
            };
            cache.insert(
                served_kind,
                Resource {
                    api,
                    namespaced: served.namespaced,
                },
            );
        }
        Ok(cache.get(kind).cloned())
    }
}
