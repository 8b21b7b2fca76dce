//! The kinds of resource that the hub acts on.

use kube::api::{ApiResource, GroupVersionKind};

/// The API group of Skerry's own custom resources.
pub(crate) const GROUP: &str = "skerry.dev";

/// A kind of custom resource that the hub reconciles. The spellings appear in the CRDs, in metric
/// labels and in messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(crate) enum Kind {
    /// A set of manifests that are placed as a unit.
    #[strum(serialize = "Application")]
    Application,
    /// An application that is one Deployment, and has a `/scale` subresource.
    #[strum(serialize = "FleetDeployment")]
    FleetDeployment,
    /// Which clusters an application may use, and how its replicas divide.
    #[strum(serialize = "PlacementPolicy")]
    PlacementPolicy,
    /// A member of Skerry's fleet, whose credential is in a Secret.
    #[strum(serialize = "Cluster")]
    Cluster,
    /// SIG Multicluster's description of a cluster. Another controller writes its status.
    #[strum(serialize = "ClusterProfile")]
    ClusterProfile,
}

impl Kind {
    /// The kinds whose CRDs Skerry defines.
    pub const OWN: [Self; 4] = [
        Self::Application,
        Self::FleetDeployment,
        Self::PlacementPolicy,
        Self::Cluster,
    ];

    /// Returns the API resource of a kind in [`Self::OWN`].
    pub fn resource(self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", &self.to_string()))
    }
}
