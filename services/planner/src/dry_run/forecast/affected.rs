//! Finds the names of the applications that a proposed change can affect. There may be very many,
//! so the forecast, which works out what the change would do to each, loads them later, a chunk at
//! a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use skerry_api::{resource, v1};
use skerry_model::{
    AppId, ClusterName, PolicyId,
    access::{Caller, Role},
    plan::dependency::Dependency,
    spec::{
        application::Application,
        cluster::Cluster,
        namespace_grant::NamespaceGrant,
        policy::{PolicySpec, Priority},
        profile::Profile,
    },
};
use skerry_placement::{ClusterChange, LabelKeys, failover_order, may_move_to_another_cluster};
use skerry_runtime::{Component, ServiceError};
use skerry_store::planner::planning_inputs::PlanningInput;

use super::{Forecaster, ProposedChange};
use crate::{
    applications::{Edit, PolicyEdit, set_replicas},
    dry_run::DryRunInput,
    not_found, planning_input,
};

/// The applications that a change can affect, and how they must differ from what is stored.
#[derive(Default)]
pub(super) struct Affected {
    /// Their names, in the order in which the scheduler would plan them.
    pub ids: Vec<AppId>,
    /// The application that is applied, scaled or rebalanced, as the change would leave it. Its name is
    /// among `ids`.
    pub edited: Option<Arc<DryRunInput>>,
    /// The policy that takes the place of the stored one, in all applications but `edited`.
    pub policy: Option<ProposedPolicy>,
    /// The change to a cluster, if that is what is proposed.
    pub cluster: Option<ClusterEdit>,
    /// The grant that takes the place of the stored one.
    pub grant: Option<NamespaceGrant>,
    /// What the user should be told about `edited`.
    pub warnings: Vec<String>,
}

/// A policy's new spec, with the scoring profile that the spec names.
pub(super) struct ProposedPolicy {
    pub spec: PolicySpec,
    pub profile: Profile,
    /// Where the applications in its `dependsOn` are.
    pub dependencies: Vec<Dependency>,
}

/// A cluster as it is registered, and as the proposed change would leave it.
pub(super) struct ClusterEdit {
    before: Cluster,
    after: Cluster,
}

impl ClusterEdit {
    fn change(&self) -> ClusterChange<'_> {
        ClusterChange::new(Some(&self.before), Some(&self.after))
    }

    /// Whether the change could move this application, assuming that its placement depends on the
    /// changed labels. If not, the forecast does not load the application's manifests, or place it.
    pub fn may_move(&self, stored: &PlanningInput) -> bool {
        let Some(placement) = &stored.placement else {
            return true;
        };
        let name = &self.after.name;
        let target = &placement.decision.target;
        if target.clusters.contains(name) || placement.assignments.clusters.contains_key(name) {
            return true;
        }
        let policy = stored.policy.as_ref().map(|policy| &policy.spec);
        let changed_labels = LabelKeys::changed(&self.before, &self.after);
        self.change().affects(policy, &changed_labels, false)
            && may_move_to_another_cluster(policy, target)
    }
}

impl Forecaster {
    pub(super) async fn find_affected(
        &self,
        change: &ProposedChange<'_>,
    ) -> Result<Affected, ServiceError> {
        let mut affected = match *change {
            ProposedChange::Apply(edit) => self.affected_by_apply(edit).await?,
            ProposedChange::Policy(id, spec, caller) => {
                self.affected_by_policy(id, spec, caller).await?
            }
            ProposedChange::Cluster(proposed) => self.affected_by_cluster(proposed).await?,
            ProposedChange::Rebalance(id) => {
                self.affected_by_update(id, |application| {
                    application.rebalanced = application.generation.next();
                    Ok(())
                })
                .await?
            }
            ProposedChange::Scale {
                id,
                workload,
                replicas,
            } => {
                self.affected_by_update(id, |application| {
                    set_replicas(application, workload, replicas).map(drop)
                })
                .await?
            }
            ProposedChange::Grant(grant) => {
                let all = self.runner.store.application_ids().await?;
                let ids = all.into_iter().map(|(id, _is_edited)| id);
                Affected {
                    ids: ids.filter(|id| id.namespace == grant.namespace).collect(),
                    grant: Some(grant.clone()),
                    ..Affected::default()
                }
            }
            ProposedChange::Removal(name) => {
                let removed = BTreeSet::from([name.clone()]);
                Affected {
                    ids: self.runner.store.applications_placed_in(&removed).await?,
                    ..Affected::default()
                }
            }
            ProposedChange::Loss(clusters) => Affected {
                ids: self.runner.store.applications_placed_in(clusters).await?,
                ..Affected::default()
            },
        };
        if let Some(edited) = &affected.edited {
            affected.ids.push(edited.id.clone());
        }
        if matches!(change, ProposedChange::Loss(_)) {
            affected
                .ids
                .sort_by_cached_key(|id| (failover_order(id), id.to_string()));
        } else {
            affected.ids.sort_by_cached_key(AppId::to_string);
        }
        affected.ids.dedup();
        if affected.ids.len() > 1 {
            let stated = self.runner.store.priorities().await?;
            let priorities: BTreeMap<AppId, Priority> = stated.into_iter().collect();
            let priority_of = |id: &AppId| priorities.get(id).copied().unwrap_or_default();
            affected.ids.sort_by_key(priority_of);
        }
        Ok(affected)
    }

    async fn affected_by_apply(&self, edit: &Edit) -> Result<Affected, ServiceError> {
        let mut affected = Affected::default();
        if let PolicyEdit::Store { name, spec, .. } = &edit.policy {
            affected = self
                .affected_by_policy(&edit.policy_id(name), spec, &edit.caller)
                .await?;
        }
        let edited = self.runner.input_after(edit, None).await?;
        affected.edited = Some(Arc::new(edited.input));
        affected.warnings = edited.warnings;
        Ok(affected)
    }

    /// The applications that use the policy, unless it is new or has this spec already.
    async fn affected_by_policy(
        &self,
        id: &PolicyId,
        spec: &PolicySpec,
        caller: &Caller,
    ) -> Result<Affected, ServiceError> {
        let store = &self.runner.store;
        let mut affected = Affected::default();
        let stored = store.policy(id).await?;
        if stored.is_some_and(|stored| stored.spec != *spec) {
            affected.ids = store.users_of_policies(std::slice::from_ref(id)).await?;
        }
        if !affected.ids.is_empty() {
            let mut needed = spec.dependencies(&id.namespace);
            needed.retain(|id| caller.has_role(Role::Viewer, Some(&id.namespace)));
            affected.policy = Some(ProposedPolicy {
                dependencies: store.expected_dependencies(needed).await?,
                spec: spec.clone(),
                profile: self.runner.settings.profile(spec.profile()).await?.profile,
            });
        }
        Ok(affected)
    }

    /// `update` changes one application's record, and not its manifests.
    async fn affected_by_update(
        &self,
        id: &AppId,
        update: impl FnOnce(&mut Application) -> Result<(), ServiceError>,
    ) -> Result<Affected, ServiceError> {
        let Some(mut stored) = planning_input::read(&self.runner.store, id).await? else {
            return Err(not_found::application(id));
        };
        update(&mut stored.application)?;
        let manifests = self.runner.loader().stored_manifests(&stored).await?;
        Ok(Affected {
            edited: Some(Arc::new(DryRunInput::from_stored(stored, manifests))),
            ..Affected::default()
        })
    }

    async fn affected_by_cluster(&self, proposed: &Cluster) -> Result<Affected, ServiceError> {
        let store = &self.runner.store;
        let before = self.registered_cluster(&proposed.name).await?;
        let after = Cluster {
            labels: proposed.labels.clone(),
            spec: proposed.spec.clone(),
            ..before.clone()
        };
        let edit = ClusterEdit { before, after };

        let change = edit.change();
        let ids = if change.only_adds_taints() {
            // This includes no change at all, as when a drain is tried again. The user then still
            // wants to see the applications that have yet to leave.
            store
                .applications_placed_in(&BTreeSet::from([edit.after.name.clone()]))
                .await?
        } else if let Some(changed_labels) = change.only_labels() {
            self.readers_of_labels(changed_labels).await?
        } else {
            let all = store.application_ids().await?;
            all.into_iter().map(|(id, _is_edited)| id).collect()
        };
        Ok(Affected {
            ids,
            cluster: Some(edit),
            ..Affected::default()
        })
    }

    /// Asks the cluster-watcher, because a copy of the fleet would have to wait for the scheduler.
    async fn registered_cluster(&self, name: &ClusterName) -> Result<Cluster, ServiceError> {
        let request = v1::GetClusterRequest {
            name: resource::cluster(name),
        };
        let mut watcher = self.peers.any(Component::ClusterWatcher).await?.clusters();
        match watcher.get_cluster(request).await {
            Ok(cluster) => Ok(cluster.into_inner().try_into()?),
            Err(status) if status.code() == tonic::Code::NotFound => Err(not_found::cluster(name)),
            Err(status) => Err(status.into()),
        }
    }
}
