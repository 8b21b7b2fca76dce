//! Describes the workload that is being estimated, in terms that hold for every cluster.

use skerry_model::{
    kubernetes::selector::Labels,
    plan::workload::Workload,
    spec::profile::{Predicate, Profile},
};

use crate::{inventory::Inventory, requests::PodRequests};

/// A workload, with what its application adds to any cluster that it goes to.
pub struct WorkloadInfo<'a> {
    pub(crate) workload: &'a Workload,
    /// All the workloads of its application, itself included.
    pub(crate) siblings: &'a [Workload],
    /// The application's own Services, claims, quotas and the like.
    pub(crate) bundled_objects: &'a Inventory,
    /// The predicates and priorities to apply.
    pub(crate) profile: &'a Profile,
    /// The label values that the `serviceAffinity` predicate requires of a node.
    pub(crate) service_affinity_labels: Labels,
    /// The requests of its own template, which most clusters admit unchanged.
    pub(crate) requests: PodRequests,
}

impl<'a> WorkloadInfo<'a> {
    /// `siblings` are all the workloads of the application, and `bundled_objects` are its other
    /// objects that affect scheduling.
    pub fn new(
        workload: &'a Workload,
        siblings: &'a [Workload],
        bundled_objects: &'a Inventory,
        profile: &'a Profile,
    ) -> Self {
        Self {
            workload,
            siblings,
            bundled_objects,
            profile,
            service_affinity_labels: Labels::new(),
            requests: PodRequests::of(&workload.pod),
        }
    }

    /// Whether the profile has a `serviceAffinity` predicate. If it does, the caller must find the
    /// labels with [`crate::service_affinity_labels`], and set them before it estimates.
    pub fn uses_service_affinity(&self) -> bool {
        let mut predicates = self.profile.predicates.values();
        predicates.any(|predicate| matches!(predicate, Predicate::ServiceAffinity { .. }))
    }

    pub fn set_service_affinity_labels(&mut self, labels: Labels) {
        self.service_affinity_labels = labels;
    }
}
