//! The place in a member cluster's API at which one kind is served.

use kube::{Resource as _, api::ApiResource, core::Request};
use skerry_model::names::object::ApiKind;

use crate::LiveObject;

/// One kind at one version, with the plural and the scope that the member's discovery gave for it.
#[derive(Clone, Debug)]
pub struct Resource {
    pub(crate) api: ApiResource,
    pub namespaced: bool,
}

impl Resource {
    pub fn api_kind(&self) -> ApiKind {
        ApiKind::new(&self.api.api_version, &self.api.kind)
    }

    /// The name that its CRD has, if it is a custom resource.
    pub fn definition_name(&self) -> String {
        format!("{}.{}", self.api.plural, self.api.group)
    }

    /// Builds requests for its objects in one namespace, or in all. A cluster-scoped kind ignores
    /// the namespace.
    pub(crate) fn collection(&self, namespace: Option<&str>) -> Request {
        let namespace = if self.namespaced { namespace } else { None };
        Request::new(LiveObject::url_path(&self.api, namespace))
    }
}
