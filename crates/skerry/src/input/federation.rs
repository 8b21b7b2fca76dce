//! Converts KubeFed's ReplicaSchedulingPreferences among the input into one placement policy.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::Value;
use skerry_kinds::contents::federation::SchedulingPreference;
use skerry_model::{Invalid, Namespace, PolicyId, input::invalid, spec::policy::PolicySpec};

use super::{files::Object, policy::PolicyFile};

/// Builds the policy, or returns `None` if there are no preferences. The policy is named after the
/// preference whose workload sorts first. Each workload in `manifests` has its replicas set to the
/// `totalReplicas` of its preference.
pub fn policy(
    preferences: &[Object],
    manifests: &mut [Object],
    namespace: &Namespace,
) -> Result<Option<PolicyFile>> {
    let mut by_workload = BTreeMap::new();
    for preference in preferences {
        let preference_namespace = namespace_or(&preference.value, namespace);
        let is_workload = |manifest: &Value, kind: &str, name: &str| {
            manifest["kind"] == kind
                && manifest["metadata"]["name"] == name
                && namespace_or(manifest, namespace) == preference_namespace
        };
        let find_workload = |kind: &str, name: &str| {
            manifests
                .iter()
                .map(|manifest| &manifest.value)
                .find(|manifest| is_workload(manifest, kind, name))
        };
        let SchedulingPreference { rules, total } =
            SchedulingPreference::parse(&preference.value, find_workload)
                .map_err(|invalid| preference.error_at(invalid))?;
        for manifest in manifests.iter_mut() {
            if is_workload(&manifest.value, &rules.kind, &rules.name)
                && let Some(Value::Object(spec)) = manifest.value.get_mut("spec")
            {
                spec.insert("replicas".into(), total.into());
            }
        }
        let workload = (rules.name.clone(), rules.kind.clone());
        if let Some((_, first)) = by_workload.insert(workload, (rules, preference)) {
            bail!("{preference}: its workload has another preference: {first}");
        }
    }

    let Some((_, first)) = by_workload.values().next() else {
        return Ok(None);
    };
    let name = invalid::typed(&first.value["metadata"]["name"])
        .map_err(|invalid: Invalid| first.error_at(invalid.under("metadata.name")))?;
    let id = PolicyId {
        namespace: namespace.clone(),
        name,
    };
    let spec = PolicySpec::federated(by_workload.into_values().map(|(rules, _)| rules).collect());
    Ok(Some(PolicyFile { id, spec }))
}

/// The namespace that `object` states, or else `default`.
fn namespace_or<'a>(object: &'a Value, default: &'a Namespace) -> &'a str {
    object["metadata"]["namespace"]
        .as_str()
        .unwrap_or(default.as_str())
}
