//! KubeFed's ReplicaSchedulingPreferences, as a policy.

use anyhow::{Result, bail};
use serde_json::Value;
use skerry_kinds::federation::SchedulingPreference;
use skerry_model::{Invalid, Namespace, PolicyId, invalid, policy::PolicySpec};

use super::{files::Object, policy::PolicyFile};

/// The policy takes the name that comes first. Each workload's count becomes its preference's `totalReplicas`.
pub fn policy(
    preferences: &[Object],
    manifests: &mut [Object],
    namespace: &Namespace,
) -> Result<Option<PolicyFile>> {
    let mut entries = std::collections::BTreeMap::new();
    let home = |object: &Value| {
        object["metadata"]["namespace"]
            .as_str()
            .unwrap_or(namespace.as_str())
            .to_owned()
    };
    for object in preferences {
        let is = |manifest: &Value, kind: &str, name: &str| {
            manifest["kind"] == kind
                && manifest["metadata"]["name"] == name
                && home(manifest) == home(&object.value)
        };
        let find = |kind: &str, name: &str| {
            manifests
                .iter()
                .map(|it| &it.value)
                .find(|it| is(it, kind, name))
        };
        let SchedulingPreference { rules, total } =
            SchedulingPreference::parse(&object.value, find)
                .map_err(|invalid| object.refuse(invalid))?;
        for workload in manifests
            .iter_mut()
            .filter(|it| is(&it.value, &rules.kind, &rules.name))
        {
            workload
                .value
                .get_mut("spec")
                .and_then(Value::as_object_mut)
                .map(|spec| spec.insert("replicas".into(), total.into()));
        }
        if let Some((_, first)) =
            entries.insert((rules.name.clone(), rules.kind.clone()), (rules, object))
        {
            bail!("{object}: its workload has another preference: {first}");
        }
    }
    let Some((_, first)) = entries.values().next() else {
        return Ok(None);
    };
    let name = invalid::typed(&first.value["metadata"]["name"])
        .map_err(|invalid: Invalid| first.refuse(invalid.under("metadata.name")))?;
    let spec = PolicySpec::federated(entries.into_values().map(|(rules, _)| rules).collect());
    Ok(Some(PolicyFile {
        id: PolicyId {
            namespace: namespace.clone(),
            name,
        },
        spec,
    }))
}
