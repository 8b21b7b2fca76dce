//! The cluster-wide settings that a member cluster's API server consults when it admits a pod.

use super::Meta;

/// The admission plugin that lets a pod tolerate the taints that are named after the extended
/// resources that it requests.
pub const EXTENDED_RESOURCE_TOLERATION: &str = "ExtendedResourceToleration";

trimmed! {
    /// A PriorityClass, which gives pods their priority.
    pub struct PriorityClass {
        pub metadata: Meta,
        pub value: i32,
        pub global_default: bool,
    }

    /// Whether a member has an admission plugin enabled. Kubernetes has no such object: the
    /// cluster-watcher makes one from the member's answer to a dry run.
    pub struct AdmissionPlugin {
        pub metadata: Meta,
        /// It is `None` if the member refused the dry run.
        pub enabled: Option<bool>,
    }
}

impl AdmissionPlugin {
    pub fn new(name: &str, enabled: Option<bool>) -> Self {
        Self {
            metadata: Meta {
                name: name.into(),
                ..Meta::default()
            },
            enabled,
        }
    }
}
