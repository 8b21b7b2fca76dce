//! Records a target as the decision in force, and advances toward it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use skerry_model::{
    ClusterName, DecisionNumber, ObjectKey,
    application::{Application, ReplicasByWorkload, Revision},
    assignment::{Assignments, Placement, SyncOptions},
    budget::DisruptionBudget,
    decision::{Cause, CauseKind, Decision, Target},
    kind_rule::{KindRule, KindRules},
    policy::{OnDrift, PolicySpec},
    rollout::RolloutPhase,
    status::Progress,
};

use crate::{AdvanceInput, Requests, advance, fleet::Fleet};

pub struct PlacementInput<'a> {
    pub application: &'a Application,
    pub revision: &'a Revision,
    pub policy: &'a PolicySpec,
    pub present: Option<&'a Placement>,
    /// The newest entry in the history of this name, which may be an earlier application's.
    pub last_decision: DecisionNumber,
    pub progress: &'a BTreeMap<ClusterName, Progress>,
    pub fleet: &'a Fleet,
    pub rules: &'a KindRules,
    pub frozen: bool,
    pub now: Timestamp,
}

impl PlacementInput<'_> {
    /// With no workload to look for, an adopted application is taken to run in every cluster.
    fn is_adopted_in(&self, found: &ReplicasByWorkload, cluster: &ClusterName) -> bool {
        let has_no_workload = found.is_empty() && self.application.replicas.is_empty();
        has_no_workload || found.values().any(|counts| counts.contains_key(cluster))
    }

    /// The clusters in which an adoption has just found the application.
    fn adopted(&self, target: &Target) -> BTreeSet<ClusterName> {
        let Some(found) = self.application.adopted_since(self.present) else {
            return BTreeSet::new();
        };
        target
            .clusters
            .iter()
            .filter(|name| self.is_adopted_in(found, name))
            .cloned()
            .collect()
    }

    /// The next placement, which equals the present one if there is nothing to do. `blame` gives the cause of a
    /// decision that no edit of the application accounts for.
    pub fn next_placement(
        &self,
        target: Target,
        blame: impl FnOnce(&Target) -> Cause,
    ) -> Placement {
        let Self {
            application,
            revision,
            present,
            progress,
            fleet,
            policy,
            now,
            ..
        } = *self;
        let adopt = application.adopted_since(present).is_some();
        let conduct = |name: &ClusterName| SyncOptions {
            paused: self.frozen || application.paused.covers(name),
            frozen: self.frozen,
            purge: application.purge,
            keep_drift: policy.drift == Some(OnDrift::Report),
            applied: false,
            confined: application.restricted_to_edit_role,
            adopt,
            orphan: application.orphan,
            deleting: application.delete_time.is_some(),
            was_adopted: application
                .adoption
                .as_ref()
                .is_some_and(|(_, found)| self.is_adopted_in(found, name)),
        };
        let draining = |name: &ClusterName, key: &ObjectKey, budget: &DisruptionBudget| {
            fleet.snapshots.get(name).map_or(0, |site| {
                site.inventory()
                    .on_cordoned_nodes(key.namespace(), &budget.selector)
            })
        };
        let deleting = application.delete_time.is_some();
        let target = if deleting { Target::default() } else { target };
        let planned = present
            .map(|present| present.generation)
            .unwrap_or_default();
        let requests = Requests {
            retry: application.retried > planned,
            test: application.tested > planned,
            skip_hooks: application.skip_hooks,
            adopted: self.adopted(&target),
            suspend: application.recovery.suspended.is_some(),
            choice: application
                .recovery
                .choice
                .clone()
                .filter(|choice| choice.generation > planned),
        };
        let assignments = advance(&AdvanceInput {
            target: Some(&target).filter(|_| !deleting),
            revision,
            present: present.map_or(&Assignments::default(), |present| &present.assignments),
            progress,
            is_member: &|name| fleet.snapshots.contains_key(name),
            sync_options: &conduct,
            draining: &draining,
            stage: &|name| {
                fleet
                    .snapshots
                    .get(name)
                    .map_or(usize::MAX, |site| policy.rollout.stage_of(&site.cluster))
            },
            policy,
            rollout_control: application.rollout_control,
            requests,
            now,
        });
        let is_notable = application.has_notable_change(planned);
        let reverted = assignments
            .rollout
            .as_ref()
            .map(|it| &it.status)
            .filter(|standing| {
                let before = present.and_then(|present| present.assignments.rollout.as_ref());
                standing.phase == RolloutPhase::RolledBack
                    && before.is_none_or(|before| before.status != **standing)
            });
        let reverted = reverted.map(|it| Cause {
            kind: CauseKind::RolledBack,
            message: it.message.clone(),
            actor: "skerry".into(),
        });
        let standing = present.filter(|present| {
            !is_notable
                && reverted.is_none()
                && (present.deleting, present.decision.revision) == (deleting, revision.number)
                && present.decision.target.has_same_placement(&target)
        });
        let decision = match standing {
            Some(present) => Decision {
                target,
                ..present.decision.clone()
            },
            None => Decision {
                number: self.last_decision.next(),
                parent: present.map(|present| present.decision.number),
                generation: application.generation,
                revision: revision.number,
                cause: application
                    .cause_since(planned)
                    .or(reverted)
                    .unwrap_or_else(|| blame(&target)),
                time: now,
                target,
            },
        };
        let objects = assignments
            .revisions
            .iter()
            .flat_map(|it| it.objects.iter())
            .take_while(|_| !self.rules.is_empty());
        let rules = objects.filter_map(|entry| {
            self.rules
                .get_key_value(&KindRule::name_for(&entry.object.key))
        });
        let rules = rules
            .map(|(name, rule)| (name.clone(), rule.clone()))
            .collect();
        let next = Placement {
            rules,
            application: application.id.clone(),
            uid: application.uid.clone(),
            generation: application.generation,
            deleting,
            decision,
            assignments,
            update_time: present.map_or(now, |present| present.update_time),
            trace: present
                .map(|present| present.trace.clone())
                .unwrap_or_default(),
        };
        if present == Some(&next) {
            next
        } else {
            Placement {
                update_time: now,
                ..next
            }
        }
    }
}
