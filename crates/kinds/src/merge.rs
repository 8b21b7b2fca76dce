//! Merges one object's status over clusters, keeping the shape that Kubernetes gives it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skerry_model::ObjectKey;

use crate::table;

#[derive(Clone, Copy)]
pub(crate) enum Merge {
    None,
    Sum(&'static [&'static str]),
    Addresses,
}

/// The merged `status` of the members' copies, if the kind has one.
pub fn merge(key: &ObjectKey, copies: &[&Value]) -> Option<Value> {
    let statuses = || copies.iter().map(|copy| &copy["status"]);
    match table::of(key).merge {
        _ if copies.is_empty() => None,
        Merge::None => None,
        Merge::Sum(fields) => {
            let sum = |field: &str| statuses().filter_map(|s| s[field].as_u64()).fold(0, u64::saturating_add);
            Some(fields.iter().map(|field| (*field, sum(field))).collect())
        }
        Merge::Addresses => {
            let addresses = statuses().filter_map(|status| status["loadBalancer"]["ingress"].as_array()).flatten();
            let distinct: BTreeMap<_, _> = addresses.map(|address| (address.to_string(), address)).collect();
            (!distinct.is_empty()).then(|| json!({"loadBalancer": {"ingress": Vec::from_iter(distinct.values())}}))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_summed_and_addresses_joined() {
        let deployment = ObjectKey::new("apps", "Deployment", "default", "web");
        let (a, b) = (json!({"status": {"replicas": 6, "readyReplicas": 6}}), json!({"status": {"replicas": 3}}));
        let merged = merge(&deployment, &[&a, &b]).unwrap();
        assert_eq!((&merged["replicas"], &merged["readyReplicas"]), (&json!(9), &json!(6)));

        let at =
            |ips: &[&str]| json!({"loadBalancer": {"ingress": Vec::from_iter(ips.iter().map(|ip| json!({"ip": ip})))}});
        let (a, b) = (json!({"status": at(&["192.0.2.2"])}), json!({"status": at(&["192.0.2.2", "192.0.2.1"])}));
        let service = ObjectKey::new("", "Service", "default", "web");
        assert_eq!(merge(&service, &[&a, &b]), Some(at(&["192.0.2.1", "192.0.2.2"])));
    }
}
