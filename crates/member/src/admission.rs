//! Finds out what a member cluster's admission control does to pods. No API lists the plugins, so a
//! pod is created as a dry run.

use kube::{
    Api,
    api::{ApiResource, DynamicObject, PostParams},
};
use serde_json::json;

use crate::{Error, Member};

const TIMEOUT_SECONDS: u64 = 5;
/// An extended resource that no node offers.
const PROBE_RESOURCE: &str = "skerry.dev/admission-probe";

impl Member {
    /// Whether the ExtendedResourceToleration plugin is enabled. Nothing is stored, and no pod
    /// runs.
    pub async fn tolerates_extended_resources(&self) -> Result<bool, Error> {
        match self.probe_in_namespace("default").await {
            // Many clusters forbid pods in `default` by a policy or a quota, from which they exempt
            // `kube-system`.
            Err(Error::Forbidden(_) | Error::Rejected(_)) => {
                self.probe_in_namespace("kube-system").await
            }
            answer => answer,
        }
    }

    /// Whether admission adds a toleration to a pod that requests an extended resource.
    async fn probe_in_namespace(&self, namespace: &str) -> Result<bool, Error> {
        // The pod states what a quota requires, and meets the restricted Pod Security Standard.
        let container = json!({
            "name": "probe",
            "image": "registry.k8s.io/pause:3.10",
            "resources": {"limits": {"cpu": "100m", "memory": "128Mi", PROBE_RESOURCE: "1"}},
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
        let admitted = self
            .with_timeout(TIMEOUT_SECONDS, pods.create(&dry_run, &pod))
            .await?;
        let Some(tolerations) = admitted.data["spec"]["tolerations"].as_array() else {
            return Ok(false);
        };
        Ok(tolerations
            .iter()
            .any(|toleration| toleration["key"] == PROBE_RESOURCE))
    }
}
