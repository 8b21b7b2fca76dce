//! Kind rules, in which an operator tells Skerry how to handle a custom resource: where its replica
//! count is, whether it holds data, and when it is healthy.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::field_path::FieldPath;
use crate::{ObjectKey, is_default};

/// Kind rules by [`KindRule::name`].
pub type KindRules = BTreeMap<String, KindRule>;

/// How Skerry handles the objects of one custom kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct KindRule {
    pub group: String,
    pub kind: String,
    /// The field that holds the desired number of replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub replicas_path: Option<FieldPath>,
    /// The field that holds the number of ready replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_replicas_path: Option<FieldPath>,
    /// The field that holds the pod template.
    #[serde(skip_serializing_if = "is_default")]
    pub template_path: Option<FieldPath>,
    /// Whether it runs whole in one cluster, like a StatefulSet.
    #[serde(skip_serializing_if = "is_default")]
    pub stateful: bool,
    /// Whether it holds no data, so that it may be divided, copied and moved.
    #[serde(skip_serializing_if = "is_default")]
    pub stateless: bool,
    /// Whether editors may write it, whatever a member cluster's ClusterRole `edit` says.
    #[serde(skip_serializing_if = "is_default")]
    pub editable: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub health: HealthRule,
    /// The fields of `status` to add up over clusters.
    #[serde(skip_serializing_if = "is_default")]
    pub sum: Vec<FieldPath>,
}

/// How to tell the health of a custom resource. Each field is a CEL expression, in which the object
/// is `self`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HealthRule {
    #[serde(skip_serializing_if = "is_default")]
    pub ready: String,
    #[serde(skip_serializing_if = "is_default")]
    pub failed: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

impl KindRule {
    /// The rule's name, which is its kind and group, such as "Widget.example.com".
    pub fn name(&self) -> String {
        format!("{}.{}", self.kind, self.group)
    }

    /// The name of the rule that would apply to an object.
    pub fn name_for(key: &ObjectKey) -> String {
        format!("{}.{}", key.kind(), key.group())
    }
}

/// Where a custom workload has its replica count and its pod template. This is stored with each
/// revision (version) of the manifests, because stored manifests lack the count and Skerry must put
/// the count back in the same field.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadPaths {
    /// The desired number of replicas. A workload without one runs whole, like a bare Pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<FieldPath>,
    /// The number of replicas that exist: the `statusReplicasPath` of the CRD's scale subresource.
    #[serde(default, skip_serializing_if = "is_default")]
    pub present: Option<FieldPath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: Option<FieldPath>,
    /// Whether it runs whole in one cluster, like a StatefulSet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stateful: bool,
}

impl WorkloadPaths {
    /// Reads the `subresources.scale` of one version of a CRD.
    pub fn of_version(version: &Value) -> Option<Self> {
        let scale = &version["subresources"]["scale"];
        let path = |field: &str| scale[field].as_str()?.parse().ok();
        Some(Self {
            replicas: Some(path("specReplicasPath")?),
            present: path("statusReplicasPath"),
            ..Self::default()
        })
    }
}
