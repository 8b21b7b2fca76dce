//! The table of kinds, which says for each kind how Skerry orders, divides, checks and deletes its
//! objects.
//!
//! Every built-in kind has a row. Any other kind is custom: its CRD, a user's `KindRule` or one of
//! the [`shipped_rules`] may say more about it.

mod builtin;
pub mod order;
mod schema;
pub mod shipped_rules;

use builtin::KINDS;
use schema::Schema;
use serde_json::Value;
use skerry_model::{
    ObjectKey,
    observed::status::Health,
    plan::workload::WorkloadClass,
    spec::{field_path::FieldPath, kind_rule::WorkloadPaths},
};

/// One row of the table: what Skerry knows about one kind.
pub struct Kind {
    /// The API group, which is empty for the core group.
    group: &'static str,
    /// The name of the kind, which is empty in the row that stands for all custom kinds.
    kind: &'static str,
    pub cluster_scoped: bool,
    /// The kind's rank among an application's stored manifests. Lower goes first, so that what a
    /// pod needs is there before it starts.
    pub order: u8,
    /// An object holds data, or others depend on it, so it stays when its application is deleted.
    pub left_behind: bool,
    /// Several applications may hold identical copies of one object.
    pub shared: bool,
    /// The kind has no status, so watching its metadata is enough.
    pub has_no_status: bool,
    /// An object runs to completion, and is not created again when it disappears.
    pub runs_once: bool,
    /// How the planner places an object, if the kind is a workload.
    pub class: Option<WorkloadClass>,
    /// A JSON pointer to the pod template, if the kind has one.
    pub template: Option<&'static str>,
    pub(crate) health: HealthCheck,
    /// How the statuses of an object's copies in several clusters merge into one.
    pub(crate) merge: &'static [MergeRule],
    /// The fields of `spec` that Skerry divides over clusters, or reads in order to divide. No
    /// override may change them.
    pub(crate) divided: &'static [&'static str],
    /// The schema against which manifests are checked field by field.
    pub(crate) schema: Option<Schema>,
}

impl Kind {
    /// Whether the kind has a replica count at `spec.replicas`.
    pub fn has_count(&self) -> bool {
        self.class.is_some_and(WorkloadClass::has_count)
    }

    /// Whether the kind is not built into Kubernetes, so that a CRD or a `KindRule` may say more.
    pub fn is_custom(&self) -> bool {
        self.kind.is_empty()
    }
}

/// How Skerry tells whether an object of some kind is healthy.
#[derive(Clone, Copy)]
pub(crate) enum HealthCheck {
    /// The kind has no status, so an object is ready once it is applied.
    NoStatus,
    /// The kind's status says nothing about health, so an object is ready once it is applied.
    StatusWithoutHealth,
    /// This function reads the health from the live object.
    Status(fn(&Value) -> Health),
    /// The kind is custom, so a kind rule decides, or else the conventions that operators share.
    Custom,
}

/// How the named fields of `status` merge over an object's copies in several clusters.
#[derive(Clone, Copy)]
pub(crate) enum MergeRule {
    /// Each of these numbers is added up.
    Sum(&'static [&'static str]),
    /// The earliest time is taken.
    Earliest(&'static str),
    /// The latest time is taken.
    Latest(&'static str),
    /// The latest time is taken, but only once every cluster has one.
    LatestOfAll(&'static str),
    /// The lists are concatenated.
    Joined(&'static str),
    /// The worst value is taken. The possible values are listed from best to worst.
    Worst(&'static str, &'static [&'static str]),
    /// The maps are united, with the cluster's name put before each key.
    ByCluster(&'static str),
    /// The distinct addresses in `loadBalancer.ingress` are listed.
    Addresses,
}

/// The row for every kind that is not listed.
const CUSTOM: Kind = Kind {
    group: "",
    kind: "",
    cluster_scoped: false,
    order: 5,
    left_behind: false,
    shared: false,
    has_no_status: false,
    runs_once: false,
    class: None,
    template: None,
    health: HealthCheck::Custom,
    merge: &[],
    divided: &[],
    schema: None,
};

/// The row for a kind. A kind that is not listed is custom, and is taken to be namespaced.
pub fn lookup(group: &str, kind: &str) -> &'static Kind {
    KINDS
        .iter()
        .find(|row| row.kind == kind && row.group == group)
        .unwrap_or(&CUSTOM)
}

/// The row for an object's kind.
pub fn of(key: &ObjectKey) -> &'static Kind {
    lookup(key.group(), key.kind())
}

/// The names of the built-in kinds in an API group.
pub(crate) fn kinds_in_group(group: &str) -> impl Iterator<Item = &'static str> {
    KINDS
        .iter()
        .filter(move |row| row.group == group)
        .map(|row| row.kind)
}

/// Where an object's replica count is, if it has one. `paths` describes a custom workload.
pub fn count_path(key: &ObjectKey, paths: Option<&WorkloadPaths>) -> Option<FieldPath> {
    if of(key).has_count() {
        return Some(FieldPath::replicas());
    }
    paths?.replicas.clone()
}

/// A JSON pointer to an object's pod template, if it has one. `paths` describes a custom workload.
pub fn template_pointer(key: &ObjectKey, paths: Option<&WorkloadPaths>) -> Option<String> {
    if let Some(pointer) = of(key).template {
        return Some(pointer.into());
    }
    let path = paths?.template.as_ref()?;
    Some(format!("/{}", path.as_str().replace('.', "/")))
}

pub fn is_crd(key: &ObjectKey) -> bool {
    key.is("apiextensions.k8s.io", "CustomResourceDefinition")
}

pub(crate) fn is_hpa(key: &ObjectKey) -> bool {
    key.is("autoscaling", "HorizontalPodAutoscaler")
}

pub(crate) fn is_pdb(key: &ObjectKey) -> bool {
    key.is("policy", "PodDisruptionBudget")
}

#[cfg(test)]
mod tests;
