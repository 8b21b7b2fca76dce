//! Finds out what a member's admission does to pods. No API lists the plugins, so a pod is created as a dry run.

use kube::{
    Api,
    api::{ApiResource, DynamicObject, PostParams},
};
use serde_json::json;

use crate::{Error, Member};

/// An extended resource that no node offers.
const RESOURCE: &str = "skerry.dev/admission-probe";

impl Member {
    /// Whether the ExtendedResourceToleration plugin is enabled. Nothing is stored, and no pod runs.
    pub async fn tolerates_extended_resources(&self) -> Result<bool, Error> {
        match self.dry_run_in("default").await {
            // Many clusters forbid pods in `default` by a policy or a quota, from which they exempt `kube-system`.
            Err(Error::Forbidden(_) | Error::Rejected(_)) => self.dry_run_in("kube-system").await,
            answer => answer,
        }
    }

    async fn dry_run_in(&self, namespace: &str) -> Result<bool, Error> {
        // The pod states what a quota requires, and meets the restricted Pod Security Standard.
        let container = json!({
            "name": "probe",
            "image": "registry.k8s.io/pause:3.10",
            "resources": {"limits": {"cpu": "100m", "memory": "128Mi", RESOURCE: "1"}},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "runAsNonRoot": true,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        });
        let spec = json!({"automountServiceAccountToken": false, "containers": [container]});
        let kind = ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&());
        let pod = DynamicObject::new("skerry-admission-probe", &kind).data(json!({"spec": spec}));
        let pods = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &kind);
        let dry_run = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        let admitted = self.within(5, pods.create(&dry_run, &pod)).await?;
        let mut tolerations = admitted.data["spec"]["tolerations"]
            .as_array()
            .into_iter()
            .flatten();
        Ok(tolerations.any(|toleration| toleration["key"] == RESOURCE))
    }
}
