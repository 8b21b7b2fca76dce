//! What the reconciler reports of an assignment.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ObjectKey, Serial, run::RunReport, text};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SyncResult {
    pub serial: Serial,
    /// Empty when everything was applied, and then everything pruned.
    pub problems: Vec<Problem>,
    /// Objects written under this serial, in order. An observation that bears an older one is out of date.
    pub written: Vec<ObjectKey>,
    /// Namespaces and CRDs that someone else provides, as the manifest asks.
    pub borrowed: BTreeSet<ObjectKey>,
    /// The last change that someone else made to each object.
    pub drift: BTreeMap<ObjectKey, Drift>,
    /// The workloads whose count another writer in the member rightly holds, each with the lowest that it may set.
    pub lowest_counts: BTreeMap<ObjectKey, u32>,
    /// The serial on one of the application's objects, if its lineage lacks it.
    pub unknown_serial: Option<Serial>,
    /// For each of the assignment's runs that has been made, and whose end is not stored.
    pub runs: Vec<RunReport>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub object: ObjectKey,
    pub kind: ProblemKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemKind {
    /// It has left the application, and stays for as long as something needs it.
    InUse,
    /// It has been deleted, and has not gone yet.
    Terminating,
    /// Likely to pass by itself.
    Transient,
    /// Someone must act: the object is another's, its kind is not served, or writes are paused.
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

/// A change that someone else made to what Skerry wrote. It holds no values, which may be secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drift {
    /// Empty if the object was deleted.
    pub fields: Vec<DriftedField>,
    pub time: Timestamp,
    pub repaired: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriftedField {
    /// Such as `spec.template.spec.containers[name=web].image`.
    pub path: String,
    /// The field manager that set it. Empty if it was removed, which Kubernetes does not attribute.
    pub manager: String,
}

impl Drift {
    /// "spec.replicas was changed by kubectl".
    pub fn describe(&self) -> String {
        let field = |DriftedField { path, manager }: &DriftedField| match manager.as_str() {
            "" => format!("{path} was removed"),
            manager => format!("{path} was changed by {manager}"),
        };
        if self.fields.is_empty() {
            "it was deleted".into()
        } else {
            text::list_up_to(self.fields.iter().map(field), 3)
        }
    }
}
