//! Finds the applications that a change can affect, by their names alone.

use std::{collections::BTreeSet, sync::Arc};

use skerry_api::{resource, v1};
use skerry_model::{
    AppId, ClusterName, PolicyId, cluster::Cluster, policy::PolicySpec, profile::Profile,
    setting::SettingValue,
};
use skerry_placement::{ClusterChange, LabelKeys, failover_order, may_move_to_another_cluster};
use skerry_runtime::{Component, ServiceError};
use skerry_store::{cases::PlanningInput, page::PageRequest};

use super::{CHUNK, ProposedChange};
use crate::{
    Planner,
    edit::{PolicyEdit, missing},
    question::DryRunInput,
};

#[derive(Default)]
pub(super) struct Concerned {
    /// In the order in which the planner would take them.
    pub ids: Vec<AppId>,
    /// The one that is applied or rebalanced, as it would be. It is among `ids`.
    pub given: Option<Arc<DryRunInput>>,
    /// Takes the place of the stored policy of all the others.
    pub policy: Option<SupposedPolicy>,
    pub cluster: Option<ClusterEdit>,
    pub warnings: Vec<String>,
}

pub(super) struct SupposedPolicy {
    pub spec: PolicySpec,
    pub profile: Profile,
}

pub(super) struct ClusterEdit {
    before: Cluster,
    after: Cluster,
}

impl ClusterEdit {
    fn change(&self) -> ClusterChange<'_> {
        ClusterChange::new(Some(&self.before), Some(&self.after))
    }

    /// Whether an application that reads what changed is worth loading the manifests of, and placing.
    pub fn may_move(&self, case: &PlanningInput) -> bool {
        let Some(placement) = &case.placement else {
            return true;
        };
        let name = &self.after.name;
        let target = &placement.decision.target;
        if target.clusters.contains(name) || placement.assignments.clusters.contains_key(name) {
            return true;
        }
        let policy = case.policy.as_ref().map(|policy| &policy.spec);
        let reads = LabelKeys::changed(&self.before, &self.after);
        self.change().affects(policy, &reads, false) && may_move_to_another_cluster(policy, target)
    }
}

impl Planner {
    pub(super) async fn concerned(
        &self,
        supposition: &ProposedChange<'_>,
    ) -> Result<Concerned, ServiceError> {
        let mut concerned = Concerned::default();
        match *supposition {
            ProposedChange::Cluster(supposed) => {
                let before = self.registered_cluster(&supposed.name).await?;
                let after = Cluster {
                    labels: supposed.labels.clone(),
                    spec: supposed.spec.clone(),
                    ..before.clone()
                };
                let edit = ClusterEdit { before, after };
                concerned.ids = self.affected_by(&edit).await?;
                concerned.cluster = Some(edit);
            }
            ProposedChange::Loss(clusters) => {
                concerned.ids = self.store.placed_in(clusters).await?
            }
            ProposedChange::Policy(id, spec) => {
                concerned = self.users_unless_unchanged(id, spec).await?
            }
            ProposedChange::Apply(edit) => {
                if let PolicyEdit::Store { name, spec, .. } = &edit.policy {
                    let id = PolicyId {
                        namespace: edit.id.namespace.clone(),
                        name: name.clone(),
                    };
                    concerned = self.users_unless_unchanged(&id, spec).await?;
                }
                let (question, warnings) = self.question(edit, None).await?;
                concerned.given = Some(question.into());
                concerned.warnings = warnings;
            }
            ProposedChange::Rebalance(id) => {
                let mut case = self.case(id).await?.ok_or_else(|| missing(id))?;
                case.application.rebalanced = case.application.generation.next();
                let manifests = self.loader().stored_manifests(&case).await?;
                concerned.given = Some(DryRunInput::of(case, manifests).into());
            }
        }
        concerned
            .ids
            .extend(concerned.given.iter().map(|question| question.id.clone()));
        let is_loss = matches!(supposition, ProposedChange::Loss(_));
        concerned
            .ids
            .sort_by_cached_key(|id| (is_loss.then(|| failover_order(id)), id.to_string()));
        concerned.ids.dedup();
        Ok(concerned)
    }

    async fn users_unless_unchanged(
        &self,
        id: &PolicyId,
        spec: &PolicySpec,
    ) -> Result<Concerned, ServiceError> {
        let mut concerned = Concerned::default();
        if self
            .store
            .policy(id)
            .await?
            .is_some_and(|present| present.spec != *spec)
        {
            concerned.ids = self
                .store
                .users_of_policies(std::slice::from_ref(id))
                .await?;
        }
        if !concerned.ids.is_empty() {
            let (profile, _) = self.profile(spec.profile()).await?;
            concerned.policy = Some(SupposedPolicy {
                spec: spec.clone(),
                profile,
            });
        }
        Ok(concerned)
    }

    /// From the cluster-watcher, since a snapshot of the fleet would wait for the planning loop.
    async fn registered_cluster(&self, name: &ClusterName) -> Result<Cluster, ServiceError> {
        let request = v1::GetClusterRequest {
            name: resource::cluster(name),
        };
        match self
            .peers
            .any(Component::ClusterWatcher)
            .await?
            .clusters()
            .get_cluster(request)
            .await
        {
            Ok(cluster) => Ok(cluster.into_inner().try_into()?),
            Err(status) if status.code() == tonic::Code::NotFound => {
                Err(ServiceError::NotFound(format!("cluster {name}")))
            }
            Err(status) => Err(status.into()),
        }
    }

    async fn affected_by(&self, edit: &ClusterEdit) -> Result<Vec<AppId>, ServiceError> {
        let change = edit.change();
        // With no change at all, as when a drain is tried again, those that have yet to leave are still of interest.
        if change.only_adds_taints() {
            return Ok(self
                .store
                .placed_in(&[edit.after.name.clone()].into())
                .await?);
        }
        match change.only_labels() {
            Some(keys) => self.readers_of(keys).await,
            None => Ok(self
                .store
                .application_ids()
                .await?
                .into_iter()
                .map(|(id, _)| id)
                .collect()),
        }
    }

    /// The applications whose policy, profile or revisions read one of these labels, and those of which that is not known.
    async fn readers_of(&self, keys: &LabelKeys) -> Result<Vec<AppId>, ServiceError> {
        let mut readers = self.index_labels().await?;
        readers.extend(self.store.readers_of_labels(&keys.0).await?);

        let mut policies = Vec::new();
        for (id, policy) in self.store.policies_mentioning(&keys.0).await? {
            let mut read = LabelKeys::default();
            if let Some(policy) = &policy {
                read.add_policy(&policy.spec);
            }
            if policy.is_none() || read.overlaps(keys) {
                policies.push(id);
            }
        }
        if !policies.is_empty() {
            readers.extend(self.store.users_of_policies(&policies).await?);
        }

        let mut page = PageRequest {
            size: 1000,
            ..PageRequest::default()
        };
        loop {
            let found = self
                .store
                .settings(&SettingValue::profile_key(""), &page)
                .await?;
            for (name, profile) in found.items.iter().filter_map(|setting| setting.profile()) {
                let mut read = LabelKeys::default();
                read.add_profile(profile);
                if read.overlaps(keys) {
                    readers.extend(
                        self.store
                            .users_of_profile(&SettingValue::profile_key(name))
                            .await?,
                    );
                }
            }
            let Some(next) = found.next else { break };
            page.after = next;
        }
        Ok(Vec::from_iter(readers))
    }

    /// Works out, once, which labels are read by the revisions that were stored without that. Returns the applications
    /// for which it cannot, because they are unreadable.
    async fn index_labels(&self) -> Result<BTreeSet<AppId>, ServiceError> {
        let mut unreadable = BTreeSet::new();
        for ids in self.store.unindexed_applications().await?.chunks(CHUNK) {
            let loaded = self.load(ids, &Concerned::default()).await?;
            unreadable.extend(loaded.unreadable.into_keys());
            let mut revisions = Vec::new();
            for question in &loaded.questions {
                let keys = LabelKeys::in_revision(&question.revision, &question.manifests);
                revisions.push((question.id.clone(), question.revision.number, keys.0));
            }
            self.store.index_labels(&revisions).await?;
        }
        Ok(unreadable)
    }
}
