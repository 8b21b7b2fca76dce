//! The kinds of resource that the hub acts on.

use kube::api::{ApiResource, GroupVersionKind};

pub(crate) const GROUP: &str = "skerry.dev";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Application,
    FleetDeployment,
    PlacementPolicy,
    Cluster,
    /// SIG Multicluster's. Its status is someone else's to write.
    ClusterProfile,
}

impl Kind {
    pub const OWN: [Self; 4] = [
        Self::Application,
        Self::FleetDeployment,
        Self::PlacementPolicy,
        Self::Cluster,
    ];

    /// Of one of Skerry's own.
    pub fn resource(self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", &format!("{self:?}")))
    }
}
