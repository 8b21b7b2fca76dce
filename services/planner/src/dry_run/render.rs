//! Shows an application's manifests: as the user gave them, or as one cluster gets them. The values
//! of Secrets are always redacted.
//!
//! The two differ because a cluster is assigned only its part of the replicas, and because a
//! policy's *overrides* change the manifests for some clusters. A Secret may be given with several
//! *alternatives*, which are manifests with values for different clusters.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use skerry_kinds::{
    manifest::{Manifest, secret},
    render::{self, overrides},
};
use skerry_model::{
    AppId, ClusterName, Digest, ObjectKey, RevisionNumber,
    plan::placement::Placement,
    spec::{
        application::Application,
        revision::{Revision, RevisionObject},
    },
};
use skerry_runtime::ServiceError;
use skerry_store::{Keyring, Store, planner::planning_inputs::PlanningInput};

use crate::{
    blocking::run_blocking,
    contents::{self, ManifestLoader},
    fleet_reader::FleetReader,
    not_found, planning_input,
};

/// Loads manifests, and prepares them for a user to read.
pub(crate) struct Renderer {
    pub store: Store,
    /// Decrypts manifests, and makes the digests of Secrets' values.
    pub keyring: Keyring,
    pub fleet: FleetReader,
}

/// An application's manifests as one cluster gets them.
pub(crate) struct RenderedForCluster {
    /// One JSON document for each manifest.
    pub manifests: Vec<Vec<u8>>,
    /// The revision that they are of.
    pub revision: RevisionNumber,
    /// The cluster is assigned these manifests. Otherwise, they are what it would get if it were
    /// assigned all of the application's replicas.
    pub is_assigned: bool,
}

/// A stored revision, with its manifests as they were given.
pub(crate) struct RenderedRevision {
    pub revision: Revision,
    pub manifests: Vec<RedactedManifest>,
}

/// One manifest of a revision, with digests that let a user tell which of its parts changed.
pub(crate) struct RedactedManifest {
    pub key: ObjectKey,
    pub json: Vec<u8>,
    /// The digest of the manifest before it was redacted.
    pub digest: Digest,
    /// For a Secret, a digest of each redacted value, by the value's name.
    pub value_digests: BTreeMap<String, Digest>,
}

/// Names one stored manifest. A Secret may have several, of which each cluster gets one.
struct ManifestRef {
    entry: RevisionObject,
    digest: Digest,
}

impl ManifestRef {
    fn new(entry: &RevisionObject, digest: &Digest) -> Self {
        Self {
            entry: entry.clone(),
            digest: digest.clone(),
        }
    }

    fn all_in(revision: &Revision) -> Vec<Self> {
        let mut refs = Vec::new();
        for entry in revision.objects.iter() {
            for digest in entry.digests() {
                refs.push(Self::new(entry, digest));
            }
        }
        refs
    }
}

impl Renderer {
    /// The manifests of the application's latest revision, with its fleet-wide replica counts.
    pub async fn as_given(&self, application: &Application) -> Result<Vec<Vec<u8>>, ServiceError> {
        self.render_latest(application, Vec::new()).await
    }

    /// The manifests that one cluster gets. This waits until the last change has been planned.
    pub async fn for_cluster(
        &self,
        id: &AppId,
        cluster: &ClusterName,
    ) -> Result<RenderedForCluster, ServiceError> {
        let stored = planning_input::read_once_planned(&self.store, id).await?;
        if let Some(placement) = &stored.placement
            && let Some(rendered) = self.render_assigned(id, placement, cluster).await?
        {
            return Ok(rendered);
        }
        self.render_unassigned(&stored, cluster).await
    }

    /// One stored revision, for comparing with another.
    pub async fn revision(
        &self,
        id: &AppId,
        number: RevisionNumber,
    ) -> Result<RenderedRevision, ServiceError> {
        let Some(revision) = self.store.revision(id, number).await? else {
            return Err(not_found::revision(id, number));
        };
        let refs = ManifestRef::all_in(&revision);
        let stored = self
            .store
            .manifests(&self.keyring, &storage_keys(id, &refs))
            .await?;

        let mut manifests = Vec::new();
        for ManifestRef { entry, digest } in refs {
            let mut body = contents::body(&stored, id, &entry, &digest)?;
            let key = entry.object.key;
            let mut value_digests = BTreeMap::new();
            for (name, value) in secret::values(&key, &body) {
                // The digest is keyed, and covers where the value is. A user therefore cannot test
                // a guess at the value by putting it in another application.
                let located_value = format!("{id}\n{key}\n{name}\n{value}");
                value_digests.insert(name, self.keyring.digest(located_value.as_bytes()));
            }
            secret::redact(&key, &mut body);
            manifests.push(RedactedManifest {
                key,
                json: body.to_string().into_bytes(),
                digest,
                value_digests,
            });
        }
        Ok(RenderedRevision {
            revision,
            manifests,
        })
    }

    /// Returns `None` if the cluster is assigned no revision, or if an override fails there.
    async fn render_assigned(
        &self,
        id: &AppId,
        placement: &Placement,
        cluster: &ClusterName,
    ) -> Result<Option<RenderedForCluster>, ServiceError> {
        let override_fails = placement.decision.target.override_digests.get(cluster) == Some(&None);
        if override_fails {
            return Ok(None);
        }
        let Some(assignment) = placement.assignments.clusters.get(cluster) else {
            return Ok(None);
        };
        let Some(revision) = assignment.revision else {
            return Ok(None);
        };

        let mut refs = Vec::new();
        for entry in placement.assignments.entries(assignment) {
            let overridden = assignment.override_digests.get(&entry.object.key);
            refs.push(ManifestRef::new(entry, overridden.unwrap_or(&entry.digest)));
        }
        let assignment = assignment.clone();
        let set_cluster_counts = move |entry: &RevisionObject, body: &mut Value| {
            render::set_divided_fields(entry, body, &assignment);
        };
        Ok(Some(RenderedForCluster {
            manifests: self.load_and_redact(id, refs, set_cluster_counts).await?,
            revision,
            is_assigned: true,
        }))
    }

    /// Applies the cluster's overrides to the latest revision. Fails if one of them does.
    async fn render_unassigned(
        &self,
        stored: &PlanningInput,
        name: &ClusterName,
    ) -> Result<RenderedForCluster, ServiceError> {
        let cluster = self.fleet.cluster(name).await?;
        let manifests = self.loader().stored_manifests(stored).await?;
        let mut by_cluster = overrides::apply_for_clusters(
            &manifests,
            &stored.revision.overrides,
            std::iter::once(&cluster),
        );
        let overridden = match by_cluster.remove(name) {
            Some(Ok(overridden)) => overridden,
            Some(Err(message)) => return Err(ServiceError::Precondition(message)),
            None => Vec::new(),
        };
        Ok(RenderedForCluster {
            manifests: self.render_latest(&stored.application, overridden).await?,
            revision: stored.revision.number,
            is_assigned: false,
        })
    }

    /// The latest revision's manifests, with fleet-wide replica counts. Each of `overridden` takes
    /// the place of the stored manifest of its object.
    async fn render_latest(
        &self,
        application: &Application,
        overridden: Vec<Arc<Manifest>>,
    ) -> Result<Vec<Vec<u8>>, ServiceError> {
        let id = &application.id;
        let Some(revision) = self.store.revision(id, application.revision).await? else {
            return Err(not_found::application(id));
        };
        let mut refs = ManifestRef::all_in(&revision);
        // A cluster gets just one of a Secret's alternatives, and that one is among `overridden`.
        refs.retain(|ManifestRef { entry, digest }| {
            let is_overridden = overridden
                .iter()
                .any(|manifest| manifest.object == entry.object);
            *digest == entry.digest || !is_overridden
        });

        let replicas = application.replicas.clone();
        let adjust = move |entry: &RevisionObject, body: &mut Value| {
            if let Some(manifest) = overridden
                .iter()
                .find(|manifest| manifest.object == entry.object)
            {
                *body = manifest.body.clone().into_value();
            }
            render::set_replicas(entry, body, replicas.get(&entry.object.key).copied());
        };
        self.load_and_redact(id, refs, adjust).await
    }

    /// Loads these manifests, calls `adjust` on each, redacts it, and returns it as JSON.
    async fn load_and_redact(
        &self,
        id: &AppId,
        refs: Vec<ManifestRef>,
        adjust: impl Fn(&RevisionObject, &mut Value) + Send + 'static,
    ) -> Result<Vec<Vec<u8>>, ServiceError> {
        let stored = self
            .loader()
            .load_manifests(&storage_keys(id, &refs))
            .await?;
        let id = id.clone();
        run_blocking(move || {
            let mut rendered = Vec::new();
            for ManifestRef { entry, digest } in &refs {
                let mut body = contents::body(&stored, &id, entry, digest)?;
                adjust(entry, &mut body);
                secret::redact(&entry.object.key, &mut body);
                let mut json = body.to_string().into_bytes();
                json.shrink_to_fit();
                rendered.push(json);
            }
            Ok(rendered)
        })
        .await
    }

    fn loader(&self) -> ManifestLoader<'_> {
        ManifestLoader {
            store: &self.store,
            keyring: &self.keyring,
        }
    }
}

/// The keys that the database stores these manifests under.
fn storage_keys(id: &AppId, refs: &[ManifestRef]) -> Vec<(AppId, Digest)> {
    refs.iter()
        .map(|manifest| (id.clone(), manifest.digest.clone()))
        .collect()
}
