//! An application: what the user asked for.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    AppId, ClusterName, Digest, Generation, Name, ObjectKey, ObjectRef, PolicyId, RevisionNumber,
    assignment::Placement,
    decision::{Cause, CauseKind},
    hook::Hook,
    is_default,
    kind_rule::WorkloadPaths,
    policy::Override,
    restore::RestoreState,
    rollout::RolloutControl,
    trace::Trace,
};

/// Replicas, by workload and cluster.
pub type ReplicasByWorkload = BTreeMap<ObjectKey, BTreeMap<ClusterName, u32>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    pub id: AppId,
    /// Tells this application from an earlier one of the same name.
    pub uid: String,
    pub generation: Generation,
    pub revision: RevisionNumber,
    /// A policy in the same namespace.
    pub policy: Option<Name>,
    /// The fleet-wide count of each workload that has one.
    pub replicas: BTreeMap<ObjectKey, u32>,
    /// The workloads whose count was last set by scaling, and not by a manifest.
    pub scaled: BTreeSet<ObjectKey>,
    /// The workloads whose count was taken over from an autoscaler or by adoption, each with the count, if any,
    /// in its manifest at the time. The count stands until the manifest gives another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited: BTreeMap<ObjectKey, Option<u32>>,
    /// The workloads whose count is an autoscaler's to set. Their entry in `replicas` is only where they start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub autoscaled: BTreeSet<ObjectKey>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: Paused,
    /// The generation that last asked to adopt, and what was running then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adoption: Option<(Generation, ReplicasByWorkload)>,
    /// An editor has changed it since an admin last applied it, so a member gets only what its `edit` role covers.
    #[serde(rename = "confined", default, skip_serializing_if = "is_default")]
    pub restricted_to_edit_role: bool,
    /// Deletion leaves its objects running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphan: bool,
    /// Deletion takes its Namespaces, CRDs, volumes and claims too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub purge: bool,
    /// Deletion runs no hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_hooks: bool,
    /// The generation that last asked to try again what a member refused, and the hooks that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retried: Generation,
    /// The generation that last asked to run the test hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tested: Generation,
    /// The generation that last asked for a fresh division.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rebalanced: Generation,
    #[serde(rename = "steering", default, skip_serializing_if = "is_default")]
    pub rollout_control: RolloutControl,
    #[serde(default, skip_serializing_if = "is_default")]
    pub recovery: RestoreState,
    /// Empty if it is managed by hand.
    #[serde(default, skip_serializing_if = "is_default")]
    pub manager: String,
    pub create_time: Timestamp,
    pub update_time: Timestamp,
    /// Set once deletion is asked for. The application stays until every member has let go of it.
    pub delete_time: Option<Timestamp>,
    /// The latest changes, oldest first, so that a decision can name all that led to it.
    pub changes: Vec<(Generation, Cause)>,
    /// Of the last change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trace: Trace,
}

/// Where writes are suspended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Paused {
    pub everywhere: bool,
    pub clusters: BTreeSet<ClusterName>,
}

impl Paused {
    pub fn covers(&self, cluster: &ClusterName) -> bool {
        self.everywhere || self.clusters.contains(cluster)
    }

    pub fn anywhere(&self) -> bool {
        self.everywhere || !self.clusters.is_empty()
    }
}

impl Application {
    const CHANGES_KEPT: usize = 8;

    /// An application with nothing in it yet, at generation 0.
    pub fn new(id: AppId, uid: String, now: Timestamp) -> Self {
        let (generation, revision, policy, replicas, scaled, delete_time, changes) =
            Default::default();
        let (inherited, autoscaled, paused, adoption, orphan, purge, rebalanced, steering) =
            Default::default();
        Self {
            id,
            uid,
            generation,
            revision,
            policy,
            replicas,
            scaled,
            inherited,
            autoscaled,
            paused,
            adoption,
            restricted_to_edit_role: false,
            orphan,
            purge,
            skip_hooks: false,
            retried: Generation::default(),
            tested: Generation::default(),
            rebalanced,
            rollout_control: steering,
            recovery: RestoreState::default(),
            manager: String::new(),
            create_time: now,
            update_time: now,
            delete_time,
            changes,
            trace: Trace::default(),
        }
    }

    pub fn policy_id(&self) -> Option<PolicyId> {
        self.policy.clone().map(|name| PolicyId {
            namespace: self.id.namespace.clone(),
            name,
        })
    }

    /// What was running when adoption was asked for, unless this placement has already taken that in.
    pub fn adopted_since(&self, placement: Option<&Placement>) -> Option<&ReplicasByWorkload> {
        let (asked, found) = self.adoption.as_ref()?;
        placement
            .is_none_or(|placement| placement.generation < *asked)
            .then_some(found)
    }

    /// Starts a new generation.
    pub fn record(&mut self, cause: Cause, now: Timestamp) {
        self.generation = self.generation.next();
        self.update_time = now;
        self.changes.push((self.generation, cause));
        self.changes
            .drain(..self.changes.len().saturating_sub(Self::CHANGES_KEPT));
    }

    fn changes_since(&self, planned: Generation) -> impl Iterator<Item = &Cause> {
        self.changes
            .iter()
            .filter(move |(generation, _)| *generation > planned)
            .map(|(_, cause)| cause)
    }

    /// Whether a change after `planned` belongs in history even if it moves nothing.
    pub fn has_notable_change(&self, planned: Generation) -> bool {
        self.changes_since(planned)
            .any(|cause| matches!(cause.kind, CauseKind::Operated | CauseKind::PolicyChanged))
    }

    /// Everything that changed after `planned`, as one cause. If several people made the changes, the message says who
    /// made each, and the cause is that of the one who deleted the application, or else made its revision.
    pub fn cause_since(&self, planned: Generation) -> Option<Cause> {
        let pending = Vec::from_iter(self.changes_since(planned));
        let last = *pending.last()?;
        if pending.iter().all(|cause| cause.actor == last.actor) {
            let messages = Vec::from_iter(pending.iter().map(|cause| cause.message.as_str()));
            return Some(Cause {
                message: messages.join("; "),
                ..last.clone()
            });
        }
        let weight = |cause: &&Cause| match cause.kind {
            CauseKind::Deleted => 2,
            CauseKind::Created | CauseKind::Updated | CauseKind::RolledBack => 1,
            _ => 0,
        };
        let weightiest = pending.iter().copied().max_by_key(weight).unwrap_or(last);
        let messages = Vec::from_iter(
            pending
                .iter()
                .map(|cause| format!("{} (by {})", cause.message, cause.actor)),
        );
        Some(Cause {
            message: messages.join("; "),
            ..weightiest.clone()
        })
    }
}

/// An application's manifests without their replica counts, hooks included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: RevisionNumber,
    pub objects: Arc<[RevisionObject]>,
    /// Those of the policy's overrides that pick one of the objects, each with its place in the policy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overrides: Vec<(usize, Override)>,
    /// The earlier revision that a rollback copied. Having run before, it goes through no stages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restores: Option<RevisionNumber>,
    /// The last revision that had reached every cluster when this one was made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows: RevisionNumber,
    /// The counts when it was made, with the last ones of the workloads that it removed. They are no part of it, and
    /// serve only for a workload that a rollback brings back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts: BTreeMap<ObjectKey, u32>,
    /// Who made it. Release 0.1.0 did not record that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub author: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
// The flattened field would otherwise swallow the fields that a newer release has added, unnoticed.
#[serde(deny_unknown_fields)]
pub struct RevisionObject {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub digest: Digest,
    /// Set for a custom workload.
    #[serde(rename = "shape", default, skip_serializing_if = "is_default")]
    pub workload_paths: Option<Arc<WorkloadPaths>>,
    /// Its kind was not known to be namespaced, although its key has a namespace. Only an admin can store such an
    /// object, and no other is written to a member in which its kind is cluster-scoped.
    #[serde(default, rename = "mayBeGlobal", skip_serializing_if = "is_default")]
    pub may_be_global: bool,
    /// It asks for a way out of its containers.
    #[serde(default, rename = "reachesHost", skip_serializing_if = "is_default")]
    pub is_privileged: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hook: Option<Arc<Hook>>,
    /// Its sync wave, or its weight as a hook.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wave: i32,
    /// For a Secret with values for some clusters only: each manifest that was given for it. `digest` is the first,
    /// and a cluster gets it only as a variant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub alternatives: Vec<Digest>,
}

impl RevisionObject {
    /// An object about which there is nothing more to say.
    pub fn new(object: ObjectRef, digest: Digest) -> Self {
        Self {
            object,
            digest,
            workload_paths: None,
            may_be_global: false,
            is_privileged: false,
            hook: None,
            wave: 0,
            alternatives: Vec::new(),
        }
    }

    /// Each manifest that was given for it.
    pub fn digests(&self) -> &[Digest] {
        if self.alternatives.is_empty() {
            std::slice::from_ref(&self.digest)
        } else {
            &self.alternatives
        }
    }
}

impl Revision {
    /// Its objects that are no hooks.
    pub fn regular_objects(&self) -> impl Iterator<Item = &RevisionObject> {
        self.objects.iter().filter(|entry| entry.hook.is_none())
    }

    pub fn hooks(&self) -> impl Iterator<Item = &RevisionObject> {
        self.objects.iter().filter(|entry| entry.hook.is_some())
    }

    pub fn entry(&self, key: &ObjectKey) -> Option<&RevisionObject> {
        self.objects.iter().find(|entry| entry.object.key == *key)
    }

    /// Whether clusters may get other manifests than those in `objects`.
    pub fn varies_by_cluster(&self) -> bool {
        !self.overrides.is_empty()
            || self
                .objects
                .iter()
                .any(|entry| !entry.alternatives.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_that_are_planned_together_each_keep_their_author() {
        let mut application = Application::new(
            "shop/web".parse().unwrap(),
            String::new(),
            Timestamp::UNIX_EPOCH,
        );
        for (kind, message, actor) in [
            (CauseKind::Updated, "changed", "ann"),
            (CauseKind::Scaled, "scaled", "bob"),
        ] {
            application.record(
                Cause {
                    kind,
                    message: message.into(),
                    actor: actor.into(),
                },
                Timestamp::UNIX_EPOCH,
            );
        }
        let both = application.cause_since(Generation(0)).unwrap();
        assert_eq!(both.message, "changed (by ann); scaled (by bob)");
        assert_eq!(
            (both.kind, both.actor.as_str()),
            (CauseKind::Updated, "ann")
        );

        let second = application.cause_since(Generation(1)).unwrap();
        assert_eq!(
            (second.message.as_str(), second.actor.as_str()),
            ("scaled", "bob")
        );
    }
}
