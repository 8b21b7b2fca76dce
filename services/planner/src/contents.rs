//! Reads from stored manifests what a decision needs to know.

use std::collections::{BTreeMap, BTreeSet};

use skerry_kinds::{
    accept::Manifest,
    body::Body,
    cluster_values, contents, data,
    overrides::{self, IndexedOverride, OverriddenByCluster},
    reach, table,
};
use skerry_model::{
    AppId, Digest, ObjectKey, RevisionNumber,
    application::{Application, Revision, RevisionObject},
    assignment::Assignments,
    cluster::Cluster,
    decision::Target,
    kind_rule::{KindRule, KindRules},
    limits,
    policy::PolicySpec,
    size::VALUE_BYTES,
    workload::Contents,
};
use skerry_placement::{add_recorded_state, fleet::Fleet, policy_allows};
use skerry_runtime::{ServiceError, memory};
use skerry_store::{StoredKindRules, applications::Manifests, cases::PlanningInput};

use crate::Planner;

/// CRDs that are loaded whole at one time.
const DEFINITIONS_AT_ONCE: usize = 8;

/// Where the bodies are that planning reads, or that these overrides change.
pub(crate) fn wanted(
    id: &AppId,
    objects: &[RevisionObject],
    overrides: &[IndexedOverride],
) -> Vec<(AppId, Digest)> {
    let read = objects.iter().filter(|entry| is_wanted(entry, overrides));
    read.flat_map(RevisionObject::digests)
        .map(|digest| (id.clone(), digest.clone()))
        .collect()
}

fn is_wanted(entry: &RevisionObject, overrides: &[IndexedOverride]) -> bool {
    let key = &entry.object.key;
    entry.workload_paths.is_some()
        || !entry.alternatives.is_empty()
        || contents::is_read(key)
        || is_picked(key, overrides)
}

fn is_picked(key: &ObjectKey, overrides: &[IndexedOverride]) -> bool {
    overrides
        .iter()
        .any(|(_, entry)| overrides::picks(entry, key))
}

/// A stored manifest, not yet parsed.
pub(crate) fn body(
    stored: &Manifests,
    id: &AppId,
    entry: &RevisionObject,
    digest: &Digest,
) -> Result<Body, ServiceError> {
    let json = stored
        .get(&(id.clone(), digest.clone()))
        .and_then(|json| str::from_utf8(json).ok());
    json.map(Body::from_text).ok_or_else(|| {
        ServiceError::NotFound(format!(
            "the manifest of {} in {id}",
            entry.object.key.label()
        ))
    })
}

/// A revision's manifests. Those that are not wanted have a null body.
pub(crate) fn manifests(
    application: &Application,
    revision: &Revision,
    stored: &Manifests,
) -> Result<Vec<Manifest>, ServiceError> {
    let manifest = |entry: &RevisionObject| {
        let alternatives = entry
            .alternatives
            .iter()
            .map(|digest| body(stored, &application.id, entry, digest));
        let alternatives = alternatives
            .map(|body| body.map(Body::into_value))
            .collect::<Result<_, _>>()?;
        let body = is_wanted(entry, &revision.overrides)
            .then(|| body(stored, &application.id, entry, &entry.digest));
        Ok(Manifest {
            object: entry.object.clone(),
            body: body.transpose()?.unwrap_or_default(),
            replicas: application.replicas.get(&entry.object.key).copied(),
            states_count: true,
            workload_paths: entry.workload_paths.clone(),
            hook: entry.hook.clone(),
            wave: entry.wave,
            alternatives,
        })
    };
    revision.objects.iter().map(manifest).collect()
}

/// An application, as it is to be placed.
pub(crate) struct Subject<'a> {
    pub revision: &'a Revision,
    /// Those of `revision`.
    pub manifests: &'a [Manifest],
    pub rules: &'a KindRules,
    pub policy: Option<&'a PolicySpec>,
    pub previous: &'a Target,
    pub assignments: &'a Assignments,
    /// As in `Application`.
    pub confined: bool,
}

/// What a decision needs to know of an application in this fleet, and the manifests that each cluster gets of its own.
pub(crate) fn gather(
    subject: &Subject<'_>,
    fleet: &Fleet,
) -> Result<(Contents, OverriddenByCluster), ServiceError> {
    let Subject {
        revision,
        manifests,
        rules,
        policy,
        previous,
        assignments,
        confined,
    } = *subject;
    let may_hold = |it: &&Cluster| {
        previous.clusters.contains(&it.name)
            || policy.is_none_or(|policy| policy_allows(policy, it))
    };
    let tailored = overrides::apply_for_clusters(
        manifests,
        &revision.overrides,
        fleet.clusters().filter(may_hold),
    );
    let mut contents = contents::gather(manifests)?;
    overrides::record_overridden_pods(&mut contents, &tailored);
    cluster_values::record_missing_values(
        &mut contents,
        manifests,
        fleet.clusters().filter(may_hold),
    );
    data::mark(&mut contents, manifests, rules);
    if confined {
        contents.edited_kinds = reach::edited_kinds(manifests, rules);
    }
    add_recorded_state(&mut contents, revision, previous, assignments);
    Ok((contents, tailored))
}

/// The revisions before the latest that are in use, and in which clusters may get manifests of their own.
pub(crate) fn earlier(case: &PlanningInput) -> impl Iterator<Item = &Revision> {
    let held = case
        .placement
        .iter()
        .flat_map(|placement| &placement.assignments.revisions);
    held.filter(|revision| revision.number != case.revision.number && revision.varies_by_cluster())
}

/// Fails if the application is in a cluster of which nothing can be read. With no labels to go by, it would leave that
/// cluster, or be given another's values there.
pub(crate) fn check_clusters(assignments: &Assignments, fleet: &Fleet) -> Result<(), ServiceError> {
    for name in assignments.clusters.keys() {
        if let Some(site) = fleet.snapshots.get(name)
            && let Some(unreadable) = &site.cluster.unreadable
            && !unreadable.in_part
        {
            return Err(ServiceError::Precondition(unreadable.reason.clone()));
        }
    }
    Ok(())
}

/// The keys of the objects in the latest revision, and in the earlier ones that clusters still have.
pub(crate) fn object_keys(case: &PlanningInput) -> impl Iterator<Item = &ObjectKey> {
    let held = case
        .placement
        .iter()
        .flat_map(|placement| &placement.assignments.revisions);
    let earlier = held.filter(|revision| revision.number != case.revision.number);
    earlier
        .chain([&case.revision])
        .flat_map(|revision| revision.objects.iter())
        .map(|entry| &entry.object.key)
}

impl Planner {
    /// The stored rules for the custom kinds among these objects. It fails if one of them cannot be read.
    pub(crate) async fn rules_for<'a>(
        &self,
        keys: impl Iterator<Item = &'a ObjectKey>,
    ) -> Result<KindRules, ServiceError> {
        let keys = Vec::from_iter(keys);
        let stored = self.stored_rules_for(&keys).await?;
        stored.check(keys)?;
        Ok(stored.readable)
    }

    pub(crate) async fn stored_rules_for(
        &self,
        keys: &[&ObjectKey],
    ) -> Result<StoredKindRules, ServiceError> {
        let custom = keys
            .iter()
            .copied()
            .filter(|key| table::of(key).is_custom());
        let names = BTreeSet::from_iter(custom.map(KindRule::name_for));
        Ok(self.store.kind_rules(Vec::from_iter(names)).await?)
    }

    /// Stored manifests. A call first waits for the memory to hold them, to copy them into a reply, and to parse one.
    pub(crate) async fn load_manifests(
        &self,
        wanted: &[(AppId, Digest)],
    ) -> Result<Manifests, ServiceError> {
        if wanted.is_empty() {
            return Ok(Manifests::new());
        }
        if memory::is_metered() {
            let bytes = self.store.manifest_bytes(wanted).await?;
            memory::reserve(3 * bytes + bytes.min(limits::OBJECT_VALUES) * VALUE_BYTES).await;
        }
        Ok(self.store.manifests(&self.vault, wanted).await?)
    }

    /// What planning reads of these applications, as text. Of a CRD that no override picks, that is only an outline.
    pub(crate) async fn manifests(
        &self,
        cases: &[&PlanningInput],
    ) -> Result<BTreeMap<AppId, Result<Vec<Manifest>, ServiceError>>, ServiceError> {
        let mut whole = Vec::new();
        let mut definitions = Vec::new();
        for PlanningInput {
            application,
            revision,
            ..
        } in cases
        {
            for entry in revision.objects.iter() {
                let key = &entry.object.key;
                let wanted = wanted(
                    &application.id,
                    std::slice::from_ref(entry),
                    &revision.overrides,
                );
                if contents::is_definition(key) && !is_picked(key, &revision.overrides) {
                    definitions.extend(wanted);
                } else {
                    whole.extend(wanted);
                }
            }
        }
        let mut stored = self.load_manifests(&whole).await?;
        for some in definitions.chunks(DEFINITIONS_AT_ONCE) {
            for (place, json) in self.load_manifests(some).await? {
                stored.insert(place, contents::outline_definition(&json).unwrap_or(json));
            }
        }
        Ok(cases
            .iter()
            .map(|it| {
                (
                    it.application.id.clone(),
                    manifests(&it.application, &it.revision, &stored),
                )
            })
            .collect())
    }

    /// What overrides make, in these clusters, of the earlier revisions that a rollout may still give out.
    pub(crate) async fn tailor_earlier(
        &self,
        case: &PlanningInput,
        clusters: Vec<Cluster>,
    ) -> Result<BTreeMap<RevisionNumber, OverriddenByCluster>, ServiceError> {
        let mut tailored = BTreeMap::new();
        for revision in earlier(case) {
            let wanted = wanted(&case.application.id, &revision.objects, &revision.overrides);
            let manifests = manifests(
                &case.application,
                revision,
                &self.load_manifests(&wanted).await?,
            )?;
            tailored.insert(
                revision.number,
                overrides::apply_for_clusters(&manifests, &revision.overrides, clusters.iter()),
            );
        }
        Ok(tailored)
    }

    pub(crate) async fn stored_manifests(
        &self,
        case: &PlanningInput,
    ) -> Result<Vec<Manifest>, ServiceError> {
        self.manifests(&[case])
            .await?
            .into_values()
            .next()
            .unwrap_or(Ok(Vec::new()))
    }
}
