//! Gives the order in which kinds are applied to a member cluster and removed from it. For the
//! kinds that Helm knows, the order is Helm's.

use skerry_model::ObjectKey;

use crate::table;

/// The order in which kinds are applied. What a pod needs exists before the pod starts, and a
/// webhook comes after the workload that serves it.
const APPLY_ORDER: &[&str] = &[
    "PriorityClass",
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "RuntimeClass",
    "CSIDriver",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// The order in which kinds are removed. A webhook or a route is removed before the workload that
/// serves it, and pods stop before what they need is taken away.
const REMOVAL_ORDER: &[&str] = &[
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "APIService",
    "Ingress",
    "IngressClass",
    "Service",
    "CronJob",
    "Job",
    "StatefulSet",
    "HorizontalPodAutoscaler",
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "Pod",
    "DaemonSet",
    "RoleBinding",
    "Role",
    "ClusterRoleBinding",
    "ClusterRole",
    "CustomResourceDefinition",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "StorageClass",
    "CSIDriver",
    "RuntimeClass",
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "PodDisruptionBudget",
    "LimitRange",
    "ResourceQuota",
    "NetworkPolicy",
    "Namespace",
    "PriorityClass",
];

/// The position of an object's kind in `kinds`. A custom kind has none, even if it has the name of
/// a built-in kind, as Knative's Service does.
fn position(kinds: &[&str], key: &ObjectKey) -> Option<usize> {
    let position = kinds.iter().position(|kind| *kind == key.kind())?;
    if table::of(key).is_custom() {
        None
    } else {
        Some(position)
    }
}

/// Objects with a lower rank are applied first. Custom resources are applied last.
pub fn apply_rank(key: &ObjectKey) -> usize {
    position(APPLY_ORDER, key).unwrap_or(APPLY_ORDER.len())
}

/// Objects with a lower rank are removed first. Custom resources are removed before all else, since
/// their finalizers need their operator.
pub fn removal_rank(key: &ObjectKey) -> usize {
    position(REMOVAL_ORDER, key).map_or(0, |position| position + 1)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_custom_resource_comes_after_its_operator_and_goes_before_it() {
        let operator = ObjectKey::new("apps", "Deployment", "shop", "operator");
        let resource = ObjectKey::new("serving.knative.dev", "Service", "shop", "web");
        assert!(apply_rank(&resource) > apply_rank(&operator));
        assert_eq!(removal_rank(&resource), 0);
        let applied: BTreeSet<_> = APPLY_ORDER.iter().collect();
        let removed: BTreeSet<_> = REMOVAL_ORDER.iter().collect();
        assert_eq!(applied, removed);
    }
}
