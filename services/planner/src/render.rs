//! Shows an application's manifests: as the user gave them, or as one cluster gets them. Secrets are redacted.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use skerry_api::{resource, v1};
use skerry_kinds::{accept::Manifest, overrides, render, secret};
use skerry_model::{
    AppId, ClusterName, Digest, Invalid, RevisionNumber,
    application::{Application, Revision, RevisionObject},
    cluster::Cluster,
    policy::PolicySpec,
    text,
};
use skerry_runtime::ServiceError;
use skerry_store::cases::PlanningInput;
use tokio::time::{Instant, sleep};

use crate::{
    Planner, contents,
    edit::{aside, missing},
    preview::PATIENCE,
};

/// How long a change that has not been planned yet is waited for.
const PLANNING: Duration = Duration::from_secs(15);

/// Each manifest of a revision, with its object. A Secret may have several.
fn as_given(revision: &Revision) -> Vec<(&RevisionObject, &Digest)> {
    let mut given = Vec::new();
    for entry in revision.objects.iter() {
        given.extend(entry.digests().iter().map(|digest| (entry, digest)));
    }
    given
}

impl Planner {
    async fn show(
        &self,
        id: &AppId,
        objects: Vec<(&RevisionObject, &Digest)>,
        finish: impl Fn(&RevisionObject, &mut Value) + Send + 'static,
    ) -> Result<Vec<Vec<u8>>, ServiceError> {
        let wanted = Vec::from_iter(
            objects
                .iter()
                .map(|(_, digest)| (id.clone(), (*digest).clone())),
        );
        let stored = self.loader().load_manifests(&wanted).await?;
        let objects = Vec::from_iter(
            objects
                .into_iter()
                .map(|(entry, digest)| (entry.clone(), digest.clone())),
        );
        let id = id.clone();
        aside(move || {
            let mut shown = Vec::new();
            for (entry, digest) in &objects {
                let mut body = contents::body(&stored, &id, entry, digest)?;
                finish(entry, &mut body);
                secret::redact(&entry.object.key, &mut body);
                let mut json = body.to_string().into_bytes();
                json.shrink_to_fit();
                shown.push(json);
            }
            Ok(shown)
        })
        .await
    }

    /// With the fleet's counts, and with `variants` in place of the manifests that they are of.
    pub(crate) async fn given(
        &self,
        application: &Application,
        variants: &[Arc<Manifest>],
    ) -> Result<Vec<Vec<u8>>, ServiceError> {
        let id = &application.id;
        let revision = self
            .store
            .revision(id, application.revision)
            .await?
            .ok_or_else(|| missing(id))?;
        let mut objects = as_given(&revision);
        // Of a Secret's alternatives, a cluster gets one.
        objects.retain(|(entry, digest)| {
            **digest == entry.digest || variants.iter().all(|it| it.object != entry.object)
        });
        let variants = variants.to_vec();
        let replicas = application.replicas.clone();
        self.show(id, objects, move |entry, body| {
            if let Some(variant) = variants
                .iter()
                .find(|variant| variant.object == entry.object)
            {
                *body = variant.body.clone().into_value();
            }
            render::set_replicas(entry, body, replicas.get(&entry.object.key).copied());
        })
        .await
    }

    pub(crate) async fn revision(
        &self,
        id: &AppId,
        number: RevisionNumber,
    ) -> Result<v1::Revision, ServiceError> {
        let revision = self
            .store
            .revision(id, number)
            .await?
            .ok_or_else(|| ServiceError::NotFound(format!("revision {number} of {id}")))?;
        let given = as_given(&revision);
        let wanted = Vec::from_iter(
            given
                .iter()
                .map(|(_, digest)| (id.clone(), (*digest).clone())),
        );
        let stored = self.store.manifests(&self.vault, &wanted).await?;
        let mut objects = Vec::new();
        for (entry, digest) in given {
            let key = &entry.object.key;
            let mut body = contents::body(&stored, id, entry, digest)?;
            // A digest is keyed, and covers the value's place, so a guess cannot be tried in another application.
            let value_digests = secret::values(key, &body).into_iter().map(|(name, value)| {
                let digest = self
                    .vault
                    .digest(format!("{id}\n{key}\n{name}\n{value}").as_bytes());
                (name, digest.0.to_string())
            });
            let value_digests = value_digests.collect();
            secret::redact(key, &mut body);
            let manifest = body.to_string().into_bytes();
            let digest = digest.0.to_string();
            objects.push(v1::RevisionObject {
                object: Some(key.into()),
                manifest,
                digest,
                value_digests,
            });
        }
        let overrides = PolicySpec {
            overrides: revision
                .overrides
                .iter()
                .map(|(_, it)| it.clone())
                .collect(),
            ..PolicySpec::default()
        };
        Ok(v1::Revision {
            name: resource::revision(id, number),
            objects,
            overrides: v1::PolicySpec::try_from(&overrides)?.overrides,
            restores: revision.restores.unwrap_or_default().0,
            follows: revision.follows.0,
            author: revision.author.clone(),
        })
    }

    pub(crate) async fn cluster(&self, name: &ClusterName) -> Result<Cluster, ServiceError> {
        let fleet = self.snapshots.fleet(Default::default(), PATIENCE).await?;
        let hint = || {
            text::suggestion(
                name.as_str(),
                fleet.snapshots.keys().map(ClusterName::as_str),
            )
        };
        let absent =
            || Invalid::at("cluster", format!("there is no cluster {name}{}", hint())).into();
        fleet
            .snapshots
            .get(name)
            .map(|site| site.cluster.clone())
            .ok_or_else(absent)
    }

    /// Waits until the last change has been planned.
    pub(crate) async fn planned(&self, id: &AppId) -> Result<PlanningInput, ServiceError> {
        let deadline = Instant::now() + PLANNING;
        while Instant::now() < deadline {
            let case = self.case(id).await?.ok_or_else(|| missing(id))?;
            if case
                .placement
                .as_ref()
                .is_some_and(|it| it.generation == case.application.generation)
            {
                return Ok(case);
            }
            sleep(Duration::from_millis(100)).await;
        }
        Err(ServiceError::Unavailable(format!(
            "the last change to {id} has not been planned yet; try again"
        )))
    }

    pub(crate) async fn render(
        &self,
        id: &AppId,
        name: &ClusterName,
    ) -> Result<v1::RenderApplicationResponse, ServiceError> {
        let case = self.planned(id).await?;
        let current = case
            .placement
            .as_ref()
            .filter(|it| it.decision.target.override_digests.get(name) != Some(&None));
        let held =
            current.and_then(|it| Some((&it.assignments, it.assignments.clusters.get(name)?)));
        if let Some(((assignments, assignment), revision)) =
            held.zip(held.and_then(|(_, it)| it.revision))
        {
            let entries = Vec::from_iter(assignments.entries(assignment));
            let digests = entries.iter().map(|entry| {
                assignment
                    .override_digests
                    .get(&entry.object.key)
                    .unwrap_or(&entry.digest)
            });
            let objects = Vec::from_iter(entries.iter().copied().zip(digests));
            let assignment = assignment.clone();
            let manifests = self
                .show(id, objects, move |entry, body| {
                    render::set_divided_fields(entry, body, &assignment)
                })
                .await?;
            return Ok(v1::RenderApplicationResponse {
                manifests,
                revision: revision.0,
                assigned: true,
            });
        }
        let (cluster, stored) = (
            self.cluster(name).await?,
            self.loader().stored_manifests(&case).await?,
        );
        let variants = overrides::apply_for_clusters(
            &stored,
            &case.revision.overrides,
            std::iter::once(&cluster),
        )
        .remove(name);
        let manifests = self
            .given(
                &case.application,
                &variants
                    .transpose()
                    .map_err(ServiceError::Precondition)?
                    .unwrap_or_default(),
            )
            .await?;
        Ok(v1::RenderApplicationResponse {
            manifests,
            revision: case.revision.number.0,
            assigned: false,
        })
    }
}
