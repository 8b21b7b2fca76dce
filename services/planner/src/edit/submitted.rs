//! Manifests made ready to store, before any lock is taken.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde_json::Value;
use skerry_kinds::{
    accept::{Accepted, Manifest, accept},
    cluster_values, contents, custom, data, identity, reach,
};
use skerry_model::{
    AppId, ObjectRef, access::Caller, application::RevisionObject, inventory::InventoryKind,
    kind_rule::KindRule, text, workload::Contents,
};
use skerry_placement::fleet::Fleet;
use skerry_runtime::ServiceError;
use skerry_store::applications::Manifests;
use tokio::time::{Instant, sleep};

use super::author;
use crate::{Planner, preview::PATIENCE};

/// A CRD that was installed a moment ago takes about this long to be discovered.
const DISCOVERY: Duration = Duration::from_secs(3);

pub(crate) struct Submitted {
    pub manifests: Vec<Manifest>,
    /// In the order of `manifests`.
    pub objects: Arc<[RevisionObject]>,
    pub json: Manifests,
    pub contents: Contents,
    pub warnings: Vec<String>,
}

/// Large manifests take a while to check, so that is done off the threads that serve calls.
pub(crate) async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ServiceError> + Send + 'static,
) -> Result<T, ServiceError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| ServiceError::Unavailable(error.to_string()))?
}

impl Planner {
    /// `given` are rules that come with the manifests, and take the place of the stored ones.
    pub(crate) async fn accept(
        &self,
        caller: &Caller,
        id: &AppId,
        json: Vec<Vec<u8>>,
        allow_unknown_fields: bool,
        given: &[KindRule],
    ) -> Result<Submitted, ServiceError> {
        const FIELD: &str = "application.manifests";
        let namespace = id.namespace.clone();
        let accepted = aside(move || {
            Ok(accept(&namespace, &json, allow_unknown_fields).map_err(|it| it.under(FIELD))?)
        });
        let accepted = self.keep_undivided(caller, id, accepted.await?);
        let Accepted {
            manifests,
            mut warnings,
        } = accepted.await?;

        let keys = Vec::from_iter(manifests.iter().map(|manifest| &manifest.object.key));
        let has_global = keys.iter().any(|key| key.namespace().is_empty());
        let mut rules = self.loader().rules_for(keys.into_iter()).await?;
        rules.extend(given.iter().map(|rule| (rule.name(), rule.clone())));
        let undefined = Vec::from_iter(custom::undefined(&manifests).cloned());
        let is_self_evident = undefined.is_empty() && !has_global;
        let former = if is_self_evident {
            None
        } else {
            self.case(id).await?.map(|case| case.revision.objects)
        };
        let (fleet, unserved) = self
            .discover(&undefined, former.as_deref().unwrap_or_default())
            .await?;
        let doubt = |kinds| {
            format!(
                "no cluster serves {kinds} yet; if it has replicas to divide, apply again once one does"
            )
        };
        warnings.extend((!unserved.is_empty()).then(|| doubt(text::list_up_to(unserved, 3))));

        if manifests
            .iter()
            .any(|manifest| !manifest.alternatives.is_empty())
            && let Ok(fleet) = self.snapshots.fleet(Default::default(), DISCOVERY).await
        {
            warnings.extend(cluster_values::unmatched(
                &manifests,
                fleet.snapshots.values().map(|site| &site.cluster),
            ));
        }

        let (vault, owner) = (self.vault.clone(), id.clone());
        let submitted = aside(move || {
            let before = |object: &ObjectRef| {
                former
                    .iter()
                    .flat_map(|all| all.iter())
                    .find(|it| it.object.key == object.key)
            };
            let known = |object: &ObjectRef| {
                fleet.shape(object).unwrap_or_else(|| {
                    Ok(before(object).and_then(|it| it.workload_paths.as_deref().cloned()))
                })
            };
            let undefined = BTreeSet::from_iter(undefined);
            let is_global = |object: &ObjectRef| {
                undefined.contains(object) && fleet.is_namespaced(object) == Some(false)
            };
            let global_kinds = manifests.iter().map(|manifest| &manifest.object);
            let global_kinds = global_kinds
                .filter(|object| object.key.namespace().is_empty() || is_global(object));
            let global_kinds = BTreeSet::from_iter(global_kinds.map(ObjectRef::api_kind));
            let settled =
                identity::resolve_keys(manifests, former.as_deref().unwrap_or_default(), is_global);
            let mut manifests = settled.map_err(|invalid| invalid.under(FIELD))?;
            let may_be_global = |object: &ObjectRef| {
                if global_kinds.contains(&object.api_kind()) {
                    return !object.key.namespace().is_empty();
                }
                let is_unserved =
                    undefined.contains(object) && fleet.is_namespaced(object).is_none();
                is_unserved && before(object).is_none_or(|former| former.may_be_global)
            };
            warnings.extend(
                custom::resolve_workload_paths(&mut manifests, &rules, known)
                    .map_err(|invalid| invalid.under(FIELD))?,
            );
            let mut contents =
                contents::gather(&manifests).map_err(|invalid| invalid.under(FIELD))?;
            data::mark(&mut contents, &manifests, &rules);
            warnings.extend(contents::warnings(&manifests, &contents));
            warnings.extend(data::warning(&contents, &rules));
            let mut json = Manifests::new();
            let mut store = |body: &Value| {
                let mut bytes = body.to_string().into_bytes();
                bytes.shrink_to_fit();
                let digest = vault.digest(&bytes);
                json.insert((owner.clone(), digest.clone()), bytes);
                digest
            };
            let objects = manifests.iter().map(|manifest| RevisionObject {
                object: manifest.object.clone(),
                digest: store(&manifest.body),
                workload_paths: manifest.workload_paths.clone(),
                may_be_global: may_be_global(&manifest.object),
                is_privileged: reach::is_privileged(&manifest.body),
                hook: manifest.hook.clone(),
                wave: manifest.wave,
                alternatives: manifest.alternatives.iter().map(&mut store).collect(),
            });
            let objects = objects.collect();
            Ok(Submitted {
                objects,
                manifests,
                json,
                contents,
                warnings,
            })
        });
        let submitted = submitted.await?;
        author::confine(caller, id, submitted.objects.iter())?;
        self.check_custom_kinds(
            caller,
            id,
            submitted
                .objects
                .iter()
                .map(|entry| &entry.object)
                .collect(),
        )
        .await?;
        Ok(submitted)
    }

    /// The fleet, if it takes that to know these objects' kinds, and the kinds that no cluster serves.
    ///
    /// Decisions are stable, so a cluster whose CRD is about to be discovered would be passed over for good. A kind
    /// that is new to the application is therefore waited for, briefly, wherever it is missing.
    async fn discover(
        &self,
        objects: &[ObjectRef],
        former: &[RevisionObject],
    ) -> Result<(Fleet, BTreeSet<String>), ServiceError> {
        let kinds = BTreeSet::from_iter(objects.iter().map(ObjectRef::api_kind));
        let new = &kinds - &former.iter().map(|entry| entry.object.api_kind()).collect();
        let deadline = Instant::now() + DISCOVERY;
        loop {
            let topics = [InventoryKind::Discovery].into();
            let fleet = if objects.is_empty() {
                Fleet::default()
            } else {
                self.snapshots.fleet(topics, PATIENCE).await?
            };
            let unserved = objects
                .iter()
                .filter(|object| fleet.shape(object).is_none());
            let unserved =
                BTreeSet::from_iter(unserved.map(|object| KindRule::name_for(&object.key)));
            let mut ready = fleet
                .snapshots
                .values()
                .filter(|site| site.cluster.health.ready);
            if ready.all(|site| new.iter().all(|kind| site.inventory().serves(kind)))
                || Instant::now() > deadline
            {
                return Ok((fleet, unserved));
            }
            sleep(DISCOVERY / 6).await;
        }
    }
}
