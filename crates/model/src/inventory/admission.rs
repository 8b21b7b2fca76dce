//! What a member's API server consults, for the whole cluster, when it admits a pod.

use super::Meta;

/// The admission plugin that lets a pod tolerate the taints that are named after the extended resources it requests.
pub const EXTENDED_RESOURCE_TOLERATION: &str = "ExtendedResourceToleration";

trimmed! {
    pub struct PriorityClass {
        pub metadata: Meta,
        pub value: i32,
        pub global_default: bool,
    }

    /// Kubernetes has no such object. The cluster-watcher makes one from the member's answer to a dry run.
    pub struct AdmissionPlugin {
        pub metadata: Meta,
        /// `None` if the member refused the dry run.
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
