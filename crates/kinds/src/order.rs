//! The order in which kinds are applied and removed. For the kinds that Helm knows, it is Helm's.

use skerry_model::ObjectKey;

use crate::table;

/// What a pod needs is there before it starts, and a webhook comes after what serves it.
const APPLYING: &[&str] = &[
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

/// Nothing is called once it has gone, and pods stop before what they need is taken away.
const REMOVING: &[&str] = &[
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

/// A custom kind may have the name of a built-in one, as Knative's Service does.
fn position(kinds: &[&str], key: &ObjectKey) -> Option<usize> {
    let position = kinds.iter().position(|kind| *kind == key.kind())?;
    if table::of(key).is_custom() {
        None
    } else {
        Some(position)
    }
}

/// Lower goes first. Custom resources go last.
pub fn of_applying(key: &ObjectKey) -> usize {
    position(APPLYING, key).unwrap_or(APPLYING.len())
}

/// Lower goes first. Custom resources go before all else, since their finalizers need their operator.
pub fn of_removing(key: &ObjectKey) -> usize {
    position(REMOVING, key).map_or(0, |position| position + 1)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_custom_resource_comes_after_its_operator_and_goes_before_it() {
        let operator = ObjectKey::new("apps", "Deployment", "shop", "operator");
        let resource = ObjectKey::new("serving.knative.dev", "Service", "shop", "web");
        assert!(of_applying(&resource) > of_applying(&operator));
        assert_eq!(of_removing(&resource), 0);
        assert_eq!(BTreeSet::from_iter(APPLYING), BTreeSet::from_iter(REMOVING));
    }
}
