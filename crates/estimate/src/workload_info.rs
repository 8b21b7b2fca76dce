//! Describes the workload that is being estimated, in terms that hold for every cluster.

use skerry_model::{plan::workload::Workload, spec::profile::Profile};

use crate::{inventory::Inventory, requests::PodRequests};

/// A workload, with what its application adds to any cluster that it goes to.
pub(crate) struct WorkloadInfo<'a> {
    pub(crate) workload: &'a Workload,
    /// All the workloads of its application, itself included.
    pub(crate) siblings: &'a [Workload],
    /// The application's own Services, claims, quotas and the like.
    pub(crate) bundled_objects: &'a Inventory,
    /// The predicates and priorities to apply.
    pub(crate) profile: &'a Profile,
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
            requests: PodRequests::of(&workload.pod),
        }
    }
}
