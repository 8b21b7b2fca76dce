//! What the reconciler reports after it has tried to carry out an assignment in a member cluster.
//!
//! An assignment is what one cluster must hold of one application now, and its serial is its
//! version number. To sync is to apply the assignment's objects, and then to prune (delete) those
//! that it no longer wants.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ObjectKey, Serial, SmallMap, plan::run::RunReport, text};

/// The result of syncing one application in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SyncResult {
    /// The serial of the assignment that was synced.
    pub serial: Serial,
    /// What is not done yet. It is empty once everything was applied, and then everything pruned.
    pub problems: Vec<Problem>,
    /// The serial under which each applied object was last written, which is this one or an earlier
    /// one. An observation of the object that has an older serial is out of date.
    pub written: SmallMap<ObjectKey, Serial>,
    /// The Namespaces and CRDs that were not written, because someone else already provides them as
    /// the manifest asks.
    pub borrowed: BTreeSet<ObjectKey>,
    /// The last change that someone else made to each object.
    pub drift: BTreeMap<ObjectKey, Drift>,
    /// The workloads whose replica count another writer in the member rightly controls, each with
    /// the lowest count that this writer may set.
    pub lowest_counts: BTreeMap<ObjectKey, u32>,
    /// A serial that was found on one of the application's objects and that the database has no
    /// record of, which means that the database has lost work.
    pub unknown_serial: Option<Serial>,
    /// A report for each Job or Pod that runs to completion, from when it is created until the
    /// planner has stored how it ended.
    pub runs: Vec<RunReport>,
}

/// Why one object has not been applied or deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub object: ObjectKey,
    pub kind: ProblemKind,
    pub message: String,
}

/// The kinds of problem, from the least serious to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemKind {
    /// The object has left the application, and stays for as long as something needs it.
    InUse,
    /// The object has been deleted, and has not gone yet.
    Terminating,
    /// The error is likely to pass by itself.
    Transient,
    /// Someone must act: the object has another owner, its kind is not served, or writes are
    /// paused.
    Blocked,
    /// The member refuses this manifest.
    Rejected,
}

impl ProblemKind {
    /// Whether it only delays a removal, and says nothing against what was applied.
    pub fn delays_removal(self) -> bool {
        matches!(self, Self::InUse | Self::Terminating)
    }
}

/// A change that someone else made to an object that Skerry wrote. It names the fields but not
/// their values, which may be secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drift {
    /// The fields that changed. It is empty if the object was deleted.
    pub fields: Vec<DriftedField>,
    pub time: Timestamp,
    /// Whether Skerry has undone the change.
    pub repaired: bool,
}

/// One field that someone else changed or removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriftedField {
    /// A path such as `spec.template.spec.containers[name=web].image`.
    pub path: String,
    /// The field manager that set it. It is empty if the field was removed, since Kubernetes does
    /// not record who did that.
    pub manager: String,
}

impl Drift {
    const MAX_FIELDS_DESCRIBED: usize = 3;

    /// Describes the change, as in "spec.replicas was changed by kubectl".
    pub fn describe(&self) -> String {
        if self.fields.is_empty() {
            return "it was deleted".into();
        }
        let fields = self.fields.iter().map(DriftedField::describe);
        text::list_up_to(fields, Self::MAX_FIELDS_DESCRIBED)
    }
}

impl DriftedField {
    fn describe(&self) -> String {
        if self.manager.is_empty() {
            format!("{} was removed", self.path)
        } else {
            format!("{} was changed by {}", self.path, self.manager)
        }
    }
}
