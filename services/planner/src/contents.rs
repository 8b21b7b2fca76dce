//! Reads from stored manifests what a decision needs to know.

use std::collections::BTreeMap;

use serde_json::Value;
use skerry_kinds::{
    accept::Manifest,
    contents,
    overrides::{self, Numbered, Tailored},
};
use skerry_model::{
    AppId, Digest, RevisionNumber,
    application::{Application, Revision, RevisionObject},
    cluster::Cluster,
    decision::Target,
    documents,
    policy::PolicySpec,
    workload::Contents,
};
use skerry_placement::{admits, fleet::Fleet};
use skerry_runtime::Fault;
use skerry_store::{applications::Manifests, placements::Case};

use crate::Planner;

/// Where the bodies are that planning reads, or that these overrides change.
pub(crate) fn wanted(id: &AppId, objects: &[RevisionObject], overrides: &[Numbered]) -> Vec<(AppId, Digest)> {
    let read = objects.iter().filter(|entry| is_wanted(entry, overrides));
    read.map(|entry| (id.clone(), entry.digest.clone())).collect()
}

fn is_wanted(entry: &RevisionObject, overrides: &[Numbered]) -> bool {
    let key = &entry.object.key;
    entry.shape.is_some() || contents::is_read(key) || overrides.iter().any(|(_, it)| overrides::picks(it, key))
}

pub(crate) fn body(stored: &Manifests, id: &AppId, entry: &RevisionObject, digest: &Digest) -> Result<Value, Fault> {
    let body = stored.get(&(id.clone(), digest.clone())).and_then(|json| documents::from_json(json).ok());
    body.ok_or_else(|| Fault::NotFound(format!("the manifest of {} in {id}", entry.object.key.label())))
}

/// A revision's manifests. Those that are not wanted have a null body.
pub(crate) fn manifests(
    application: &Application,
    revision: &Revision,
    stored: &Manifests,
) -> Result<Vec<Manifest>, Fault> {
    let manifest = |entry: &RevisionObject| {
        let body = is_wanted(entry, &revision.overrides).then(|| body(stored, &application.id, entry, &entry.digest));
        Ok(Manifest {
            object: entry.object.clone(),
            body: body.transpose()?.unwrap_or_default(),
            replicas: application.replicas.get(&entry.object.key).copied(),
            states_count: true,
            shape: entry.shape.clone(),
        })
    };
    revision.objects.iter().map(manifest).collect()
}

/// What a decision needs to know of these manifests in this fleet, and what overrides make of them there.
pub(crate) fn gather(
    manifests: &[Manifest],
    overrides: &[Numbered],
    policy: Option<&PolicySpec>,
    previous: &Target,
    fleet: &Fleet,
) -> Result<(Contents, Tailored), Fault> {
    let may_hold =
        |it: &&Cluster| previous.clusters.contains(&it.name) || policy.is_none_or(|policy| admits(policy, it));
    let tailored = overrides::tailor(manifests, overrides, fleet.clusters().filter(may_hold));
    let mut contents = contents::gather(manifests)?;
    overrides::inform(&mut contents, &tailored);
    Ok((contents, tailored))
}

/// The revisions before the latest that are in use and have overrides.
pub(crate) fn earlier(case: &Case) -> impl Iterator<Item = &Revision> {
    let held = case.placement.iter().flat_map(|placement| &placement.assignments.revisions);
    held.filter(|revision| revision.number != case.revision.number && !revision.overrides.is_empty())
}

impl Planner {
    pub(crate) async fn manifests(
        &self,
        cases: &[&Case],
    ) -> Result<BTreeMap<AppId, Result<Vec<Manifest>, Fault>>, Fault> {
        let each = cases.iter().flat_map(|it| wanted(&it.application.id, &it.revision.objects, &it.revision.overrides));
        let wanted = Vec::from_iter(each);
        let stored =
            if wanted.is_empty() { Manifests::new() } else { self.store.manifests(&self.vault, &wanted).await? };
        Ok(cases
            .iter()
            .map(|it| (it.application.id.clone(), manifests(&it.application, &it.revision, &stored)))
            .collect())
    }

    /// What overrides make, in these clusters, of the earlier revisions that a rollout may still give out.
    pub(crate) async fn tailor_earlier(
        &self,
        case: &Case,
        clusters: Vec<Cluster>,
    ) -> Result<BTreeMap<RevisionNumber, Tailored>, Fault> {
        let mut tailored = BTreeMap::new();
        for revision in earlier(case) {
            let wanted = wanted(&case.application.id, &revision.objects, &revision.overrides);
            let manifests = manifests(&case.application, revision, &self.store.manifests(&self.vault, &wanted).await?)?;
            tailored.insert(revision.number, overrides::tailor(&manifests, &revision.overrides, clusters.iter()));
        }
        Ok(tailored)
    }

    pub(crate) async fn stored_manifests(&self, case: &Case) -> Result<Vec<Manifest>, Fault> {
        self.manifests(&[case]).await?.into_values().next().unwrap_or(Ok(Vec::new()))
    }
}
