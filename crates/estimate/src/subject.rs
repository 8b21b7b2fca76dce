//! Describes the application that a decision is about, in the terms that estimates need.
//!
//! An estimate says how many replicas of a workload fit in a cluster, and how its nodes score.

use std::sync::OnceLock;

use skerry_model::{
    AppId,
    inventory::InventoryKinds,
    plan::workload::Workload,
    spec::profile::{Priority, Profile},
};

use crate::{
    assume::largest_first, fit::reads_cluster_labels, inventory::Inventory, score::PodSignature,
    workload_info::WorkloadInfo,
};

/// An application, in a form that can be sent to another process.
pub struct Subject {
    pub application: AppId,
    pub workloads: Vec<Workload>,
    /// The application's own Services, claims, quotas and the like.
    pub bundled_objects: Inventory,
    /// `None` is the built-in profile.
    pub profile: Option<Profile>,
    /// A cluster cannot be estimated unless these kinds of its inventory are current.
    pub required_kinds: InventoryKinds,
}

impl Subject {
    pub fn prepare(&self) -> PreparedSubject<'_> {
        let profile = self.profile.as_ref().unwrap_or(Profile::built_in());
        PreparedSubject::new(
            &self.application,
            &self.workloads,
            &self.bundled_objects,
            profile,
        )
    }
}

/// An application, with what is worked out once for all clusters. Its workloads are known by their
/// position in the order of [`largest_first`].
pub struct PreparedSubject<'a> {
    pub(crate) application: &'a AppId,
    pub(crate) workloads: Vec<WorkloadInfo<'a>>,
    /// Whether the profile has a `serviceAffinity` predicate.
    pub uses_service_affinity: bool,
    profile: &'a Profile,
    /// One for each workload, made when it is first estimated.
    signatures: Vec<OnceLock<Option<PodSignature>>>,
}

impl<'a> PreparedSubject<'a> {
    pub fn new(
        application: &'a AppId,
        workloads: &'a [Workload],
        bundled_objects: &'a Inventory,
        profile: &'a Profile,
    ) -> Self {
        let infos = largest_first(workloads)
            .into_iter()
            .map(|workload| WorkloadInfo::new(workload, workloads, bundled_objects, profile))
            .collect();
        Self {
            application,
            workloads: infos,
            uses_service_affinity: profile.uses_service_affinity(),
            profile,
            signatures: workloads.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    /// `None` if the workload's estimates cannot be cached.
    pub(crate) fn signature(&self, workload: usize) -> Option<&PodSignature> {
        self.signatures[workload]
            .get_or_init(|| PodSignature::of(&self.workloads[workload]))
            .as_ref()
    }

    /// Whether the profile has a `serviceAntiAffinity` priority.
    pub fn uses_service_anti_affinity(&self) -> bool {
        let mut priorities = self.profile.priorities.values();
        priorities.any(|(priority, _)| matches!(priority, Priority::ServiceAntiAffinity { .. }))
    }

    /// Whether some rule of the profile reads a cluster's label where a node lacks one.
    pub fn reads_cluster_labels(&self) -> bool {
        let mut priorities = self.profile.priorities.values();
        self.profile.predicates.values().any(reads_cluster_labels)
            || self.uses_service_anti_affinity()
            || priorities.any(|(priority, _)| matches!(priority, Priority::LabelPreference { .. }))
    }
}
