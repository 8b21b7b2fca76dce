//! Assignments: what each cluster must hold now, on the way to the decision's target.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    AppId, ClusterName, DecisionNumber, Digest, Generation, ObjectKey, ObjectRef, RevisionNumber,
    Serial, SmallMap,
    application::{Revision, RevisionObject},
    budget::BudgetAllocation,
    decision::{Decision, OverrideDigests},
    is_default,
    kind_rule::KindRules,
    lineage::SerialHistory,
    marker::ContentMarker,
    operation::{FleetOperation, Operation, OperationAction},
    restore::Leftovers,
    rollout::Rollout,
    run::Run,
    trace::Trace,
};

/// All that the planner holds in force for one application.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub application: AppId,
    pub uid: String,
    /// The application's generation when it was last planned, which may be later than the decision's.
    pub generation: Generation,
    pub deleting: bool,
    /// The latest decision. Its reasons are kept current here; history has them as they were.
    pub decision: Decision,
    pub assignments: Assignments,
    /// The stored rules for the application's kinds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: KindRules,
    pub update_time: Timestamp,
    /// Of the planning of the last change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trace: Trace,
}

/// The part of a placement that the other services follow.
#[derive(Clone, Debug, PartialEq)]
pub struct DesiredState {
    pub application: AppId,
    pub uid: String,
    pub generation: Generation,
    pub revision: RevisionNumber,
    pub decision: DecisionNumber,
    pub deleting: bool,
    pub shortfalls: Vec<String>,
    pub advice: String,
    pub rejected: bool,
    pub unplaced: BTreeMap<ObjectKey, u32>,
    pub assignments: Assignments,
    pub rules: KindRules,
    pub trace: Trace,
}

impl Placement {
    pub fn desired_state(&self) -> DesiredState {
        let target = &self.decision.target;
        let unplaced = target
            .workloads
            .iter()
            .filter(|(_, share)| share.unplaced > 0);
        DesiredState {
            application: self.application.clone(),
            uid: self.uid.clone(),
            generation: self.generation,
            revision: self.decision.revision,
            decision: self.decision.number,
            deleting: self.deleting,
            shortfalls: target.shortfalls.clone(),
            advice: target.advice.clone(),
            rejected: target.rejected,
            unplaced: unplaced
                .map(|(key, share)| (key.clone(), share.unplaced))
                .collect(),
            assignments: self.assignments.clone(),
            rules: self.rules.clone(),
            trace: self.trace.clone(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Assignments {
    /// The highest serial given out.
    pub serial: Serial,
    #[serde(rename = "lineage")]
    pub serial_history: SerialHistory,
    /// The members differ from a restored database. No assignment changes or is carried out until a person chooses.
    #[serde(skip_serializing_if = "is_default")]
    pub suspended: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub leftovers: Leftovers,
    /// The last revision that every cluster was given.
    pub released: RevisionNumber,
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: Option<Rollout>,
    /// The revisions that `clusters` and `rollout` refer to.
    pub revisions: Vec<Revision>,
    /// A cluster with no entry is left alone. Removing anything takes an entry that names it.
    pub clusters: BTreeMap<ClusterName, Assignment>,
    /// By PodDisruptionBudget.
    #[serde(skip_serializing_if = "is_default")]
    pub budgets: BTreeMap<ObjectKey, BudgetAllocation>,
    /// The runs of the Jobs and Pods that are no hooks, in any cluster and at recent revisions.
    #[serde(skip_serializing_if = "is_default")]
    pub jobs: Vec<Run>,
    #[serde(skip_serializing_if = "is_default")]
    pub fleet_operation: Option<FleetOperation>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Assignment {
    pub serial: Serial,
    /// `None` withdraws the application from the cluster.
    pub revision: Option<RevisionNumber>,
    /// The cluster is no longer a target.
    #[serde(skip_serializing_if = "is_default")]
    pub leaving: bool,
    pub workloads: SmallMap<ObjectKey, ReplicaCount>,
    /// The workloads whose count is the member's to set, each with the least that it should be. They start at their
    /// assigned count.
    #[serde(skip_serializing_if = "is_default")]
    pub autoscaled: BTreeMap<ObjectKey, u32>,
    #[serde(rename = "numbers", skip_serializing_if = "is_default")]
    pub divided_fields: BTreeMap<ObjectKey, DividedFields>,
    #[serde(rename = "variants", skip_serializing_if = "is_default")]
    pub override_digests: OverrideDigests,
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_drift: Vec<crate::policy::IgnoreDrift>,
    #[serde(rename = "conduct", skip_serializing_if = "is_default")]
    pub sync_options: SyncOptions,
    /// The revision's workloads that run only in other clusters, and their autoscalers.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub omitted: BTreeSet<ObjectKey>,
    /// Jobs and Pods that have been started here. If they disappear, they are not made again.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub started: BTreeSet<ObjectKey>,
    /// The runs of its Jobs and Pods, and the last run of each hook at each event.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Box<Operation>>,
    /// New workloads that are not ready yet. Until they are, the workloads in `prune` go on serving.
    #[serde(rename = "successors", skip_serializing_if = "BTreeSet::is_empty")]
    pub pending_replacements: BTreeSet<ObjectKey>,
    /// To delete in this order, once everything else is applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prune: Vec<ObjectRef>,
    /// The sync wave of each of those, if it is not 0.
    #[serde(skip_serializing_if = "is_default")]
    pub prune_waves: BTreeMap<ObjectKey, i32>,
    /// To leave in place, no longer the application's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub release: Vec<ObjectRef>,
    /// When the last replicas go, now that their replacements are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leave_time: Option<Timestamp>,
    /// The workloads that are unready here and ready elsewhere, each with the time at which it is to move.
    #[serde(rename = "ailing", skip_serializing_if = "is_default")]
    pub unhealthy_deadlines: BTreeMap<ObjectKey, Timestamp>,
}

/// How an assignment is to be carried out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SyncOptions {
    /// Write nothing.
    pub paused: bool,
    /// It is the whole fleet that is paused.
    pub frozen: bool,
    /// Report what others change, and do not undo it.
    pub keep_drift: bool,
    /// Under `keep_drift`: it was applied in full once, so a missing object has been deleted.
    pub applied: bool,
    /// Write only the kinds that the member's `edit` role covers, or that a kind rule allows.
    #[serde(skip_serializing_if = "is_default")]
    pub confined: bool,
    /// Take over objects that exist and are no application's.
    pub adopt: bool,
    /// What is released is no longer Skerry's at all.
    pub orphan: bool,
    /// Nothing is left behind.
    pub purge: bool,
    /// The application is being deleted, and not only moved.
    #[serde(skip_serializing_if = "is_default")]
    pub deleting: bool,
    /// The application was found running here, so hooks that another tool left behind are its own.
    #[serde(skip_serializing_if = "is_default")]
    pub was_adopted: bool,
}

/// A cluster's part of what the user stated for the fleet: an autoscaler's bounds, a budget, a Job's work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DividedFields {
    /// Fields of the object's `spec`.
    pub spec: BTreeMap<String, u64>,
    /// When they last changed. A budget's share changes under one serial, so this orders its writes.
    pub stamp: Serial,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaCount {
    /// Above `target` while replacements elsewhere are not ready.
    pub assigned: u32,
    pub target: u32,
}

impl Assignments {
    pub fn revision(&self, number: RevisionNumber) -> Option<&Revision> {
        self.revisions
            .iter()
            .find(|revision| revision.number == number)
    }

    /// The objects that an assignment puts in its cluster, hooks aside.
    pub fn objects<'a>(
        &'a self,
        assignment: &'a Assignment,
    ) -> impl Iterator<Item = &'a RevisionObject> {
        let revision = assignment.revision.and_then(|number| self.revision(number));
        let objects = revision.into_iter().flat_map(Revision::regular_objects);
        objects.filter(|entry| !assignment.omitted.contains(&entry.object.key))
    }

    /// The hooks that a cluster may have made, or may yet make, under an assignment.
    pub fn hooks<'a>(
        &'a self,
        assignment: &'a Assignment,
    ) -> impl Iterator<Item = &'a RevisionObject> {
        let revision = assignment
            .hook_revision()
            .and_then(|number| self.revision(number));
        revision.into_iter().flat_map(Revision::hooks)
    }

    pub fn hook<'a>(
        &'a self,
        assignment: &'a Assignment,
        key: &ObjectKey,
    ) -> Option<&'a RevisionObject> {
        self.hooks(assignment)
            .find(|entry| entry.object.key == *key)
    }

    /// Its objects and its hooks.
    pub fn entries<'a>(
        &'a self,
        assignment: &'a Assignment,
    ) -> impl Iterator<Item = &'a RevisionObject> {
        self.objects(assignment).chain(self.hooks(assignment))
    }

    /// The deletions that these ask for and `next` no longer speaks of, each with the serial that asked. For a cluster
    /// that is still a member, that means that they have been carried out.
    pub fn finished_prunes<'a>(
        &'a self,
        next: &'a Self,
    ) -> impl Iterator<Item = (&'a ClusterName, &'a ObjectKey, Serial)> {
        self.clusters
            .iter()
            .filter(|(_, before)| !before.prune.is_empty())
            .flat_map(|(name, before)| {
                let spoken_of = next.clusters.get(name).into_iter().flat_map(|after| {
                    next.entries(after)
                        .map(|entry| &entry.object)
                        .chain(&after.prune)
                        .chain(&after.release)
                });
                let spoken_of = BTreeSet::from_iter(spoken_of.map(|object| &object.key));
                let keys = before.prune.iter().map(|object| &object.key);
                keys.filter(move |key| !spoken_of.contains(key))
                    .map(move |key| (name, key, before.serial))
            })
    }
}

impl Assignment {
    pub fn assigned(&self, workload: &ObjectKey) -> Option<u32> {
        self.workloads.get(workload).map(|count| count.assigned)
    }

    /// The count that Skerry sets, unless that is an autoscaler's to do.
    pub fn managed_replicas(&self, workload: &ObjectKey) -> Option<u32> {
        self.assigned(workload)
            .filter(|_| !self.autoscaled.contains_key(workload))
    }

    /// Post-delete hooks run after the revision has been withdrawn, so the operation remembers it.
    pub fn hook_revision(&self) -> Option<RevisionNumber> {
        self.operation
            .as_ref()
            .map(|operation| operation.revision)
            .or(self.revision)
    }

    /// Whether an operation has yet to give this object the revision.
    pub fn holds_back(&self, key: &ObjectKey) -> bool {
        self.operation
            .as_ref()
            .is_some_and(|operation| operation.held.contains_key(key))
    }

    /// Whether this object is not to be written at all for now.
    pub fn leaves_alone(&self, key: &ObjectKey) -> bool {
        self.operation
            .as_ref()
            .is_some_and(|operation| operation.held.get(key) == Some(&None))
    }

    /// The manifest that this cluster gets in place of the revision's, if there is one.
    pub fn override_digest(&self, entry: &RevisionObject) -> Option<&Digest> {
        let key = &entry.object.key;
        let Some(operation) = &self.operation else {
            return self.override_digests.get(key);
        };
        match operation.held.get(key) {
            Some(Some(digest)) => Some(digest),
            _ if entry.hook.is_some() => operation.override_digests.get(key),
            _ => self.override_digests.get(key),
        }
    }

    /// The manifest that this cluster gets.
    pub fn digest<'a>(&'a self, entry: &'a RevisionObject) -> &'a Digest {
        self.override_digest(entry).unwrap_or(&entry.digest)
    }

    /// For a hook, this is what the present step makes of it.
    pub fn content_marker(&self, entry: &RevisionObject) -> ContentMarker {
        let key = &entry.object.key;
        let stamp = match entry.hook {
            Some(_) => self
                .operation
                .as_ref()
                .and_then(|operation| operation.hooks()?.stamp),
            None => self.divided_fields.get(key).map(|numbers| numbers.stamp),
        };
        ContentMarker::new(self.digest(entry), self.managed_replicas(key), stamp)
    }

    /// Whether an operation has the cluster put off some of its removals.
    pub fn defers_removals(&self) -> bool {
        self.operation.as_ref().is_some_and(|operation| {
            !operation.prunes || operation.action == OperationAction::Delete
        })
    }

    /// The run of a Job or a Pod that is no hook.
    pub fn run_of(&self, key: &ObjectKey) -> Option<&Run> {
        self.runs
            .iter()
            .find(|run| run.key == *key && run.event.is_none())
    }

    /// What orders the writes to one object.
    pub fn serial_for(&self, key: &ObjectKey) -> Serial {
        self.divided_fields
            .get(key)
            .map_or(self.serial, |numbers| numbers.stamp.max(self.serial))
    }
}
