//! Assignments: what each cluster must hold now, on the way to the decision's target.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    AppId, ClusterName, DecisionNumber, Generation, ObjectKey, ObjectRef, RevisionNumber, Serial,
    application::{Revision, RevisionObject},
    decision::Decision,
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
    pub update_time: Timestamp,
}

/// The part of a placement that the other services follow.
#[derive(Clone, Debug, PartialEq)]
pub struct Orders {
    pub application: AppId,
    pub uid: String,
    pub generation: Generation,
    pub revision: RevisionNumber,
    pub decision: DecisionNumber,
    pub deleting: bool,
    pub shortfalls: Vec<String>,
    pub rejected: bool,
    pub unplaced: BTreeMap<ObjectKey, u32>,
    pub assignments: Assignments,
}

impl Placement {
    pub fn orders(&self) -> Orders {
        let target = &self.decision.target;
        let unplaced = target.workloads.iter().filter(|(_, share)| share.unplaced > 0);
        Orders {
            application: self.application.clone(),
            uid: self.uid.clone(),
            generation: self.generation,
            revision: self.decision.revision,
            decision: self.decision.number,
            deleting: self.deleting,
            shortfalls: target.shortfalls.clone(),
            rejected: target.rejected,
            unplaced: unplaced.map(|(key, share)| (key.clone(), share.unplaced)).collect(),
            assignments: self.assignments.clone(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Assignments {
    /// The highest serial given out.
    pub serial: Serial,
    /// The revisions that `clusters` refer to.
    pub revisions: Vec<Revision>,
    /// A cluster with no entry is left alone. Removing anything takes an entry that names it.
    pub clusters: BTreeMap<ClusterName, Assignment>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Assignment {
    pub serial: Serial,
    /// `None` withdraws the application from the cluster.
    pub revision: Option<RevisionNumber>,
    /// The cluster is no longer a target.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub leaving: bool,
    pub workloads: BTreeMap<ObjectKey, Count>,
    /// The revision's workloads that run only in other clusters.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub omitted: BTreeSet<ObjectKey>,
    /// Jobs and Pods that have been started here. If they disappear, they are not made again.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub started: BTreeSet<ObjectKey>,
    /// To delete, once everything else is applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prune: Vec<ObjectRef>,
    /// To leave in place, no longer the application's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub release: Vec<ObjectRef>,
    /// When the last replicas go, now that their replacements are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leave_time: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// Above `target` while replacements elsewhere are not ready.
    pub assigned: u32,
    pub target: u32,
}

impl Assignments {
    /// The objects that an assignment puts in its cluster, in the order of applying.
    pub fn objects<'a>(&'a self, assignment: &'a Assignment) -> impl Iterator<Item = &'a RevisionObject> {
        let revision = self.revisions.iter().find(|revision| Some(revision.number) == assignment.revision);
        let objects = revision.into_iter().flat_map(|revision| revision.objects.iter());
        objects.filter(|entry| !assignment.omitted.contains(&entry.object.key))
    }
}

impl Assignment {
    pub fn assigned(&self, workload: &ObjectKey) -> Option<u32> {
        self.workloads.get(workload).map(|count| count.assigned)
    }
}

/// What came of executing an assignment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub serial: Serial,
    /// Empty when everything was applied, and then everything pruned.
    pub problems: Vec<Problem>,
    /// Objects written under this serial. An observation that bears an older one is out of date.
    pub written: BTreeSet<ObjectKey>,
    /// Namespaces and CRDs that someone else provides, as the manifest asks.
    pub borrowed: BTreeSet<ObjectKey>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub object: ObjectKey,
    pub kind: ProblemKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemKind {
    /// Likely to pass by itself.
    Transient,
    /// Someone must act in the member: the object is another's, or its kind is not served.
    Blocked,
    /// The member refuses this manifest, and will until it changes.
    Rejected,
}
