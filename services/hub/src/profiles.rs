//! Imports clusters from SIG Multicluster's ClusterProfiles, in `v1alpha1` or `v1alpha2`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use skerry_api::{
    kubeconfig,
    v1::{self, credential::Renewal},
};
use skerry_model::{
    Name,
    kubernetes::selector::{validate_label_key, validate_label_value},
    text,
};

use crate::{
    Hub,
    clusters::{self, Wanted},
    kind::Kind,
    report::Report,
    trouble::ReconcileError,
};

pub(crate) const GROUP: &str = "multicluster.x-k8s.io";

/// By name, the credential that was last sent. A profile's status is not the hub's to write, so this is only in memory.
#[derive(Default)]
pub(crate) struct Sent(Mutex<BTreeMap<String, Option<v1::Credential>>>);

/// In the version that the cluster prefers.
pub(crate) async fn served(kube: &kube::Client) -> Result<ApiResource> {
    let absent = "cannot import ClusterProfiles; is their CRD installed?";
    let group = kube::discovery::group(kube, GROUP).await.context(absent)?;
    let mut kinds = group
        .resources_by_stability()
        .into_iter()
        .map(|(resource, _)| resource);
    kinds.find(|it| it.kind == "ClusterProfile").context(absent)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Its labels, and those of its properties that can be labels.
fn read(profile: &DynamicObject, providers: &[Name]) -> Result<v1::Cluster, ReconcileError> {
    let status = &profile.data["status"];
    let offered = || items(&status["accessProviders"]).chain(items(&status["credentialProviders"]));
    let chosen = providers
        .iter()
        .find_map(|name| Some((name, offered().find(|it| it["name"] == name.as_str())?)));
    let (plugin, provider) = chosen.ok_or_else(|| {
        let offered = text::list_up_to(offered().filter_map(|it| it["name"].as_str()), 5);
        ReconcileError::Refused(match offered.is_empty() {
            true => "its status has no access provider yet".into(),
            false => format!(
                "none of its access providers ({offered}) is in the hub's --access-provider"
            ),
        })
    })?;
    let (context, cluster) = (
        json!({"name": "it", "context": {"cluster": "it"}}),
        json!({"name": "it", "cluster": provider["cluster"]}),
    );
    let config = json!({"contexts": [context], "clusters": [cluster]}).to_string();
    let credential = kubeconfig::credential(config.as_bytes(), Some("it"), false, |_| {
        Err(anyhow!("it names a file"))
    });
    let credential = credential
        .map_err(|error| ReconcileError::Refused(format!("access provider {plugin}: {error}")))?;

    let properties =
        items(&status["properties"]).filter_map(|it| it["name"].as_str().zip(it["value"].as_str()));
    let properties = properties.filter(|(name, value)| {
        validate_label_key(name)
            .and(validate_label_value(value))
            .is_ok()
    });
    let mut labels =
        BTreeMap::from_iter(properties.map(|(name, value)| (name.to_owned(), value.to_owned())));
    labels.extend(profile.labels().clone());
    let first = |keys: &[&str]| {
        keys.iter()
            .find_map(|key| labels.get(*key))
            .cloned()
            .unwrap_or_default()
    };
    let (provider, region) = (
        first(&["provider"]),
        first(&["topology.kubernetes.io/region", "region"]),
    );
    Ok(v1::Cluster {
        labels,
        spec: Some(v1::ClusterSpec {
            provider,
            region,
            ..Default::default()
        }),
        credential: Some(v1::Credential {
            renewal: Some(Renewal::Plugin(plugin.to_string())),
            ..credential
        }),
        ..Default::default()
    })
}

pub(crate) async fn apply(hub: &Hub, profile: &DynamicObject) -> Result<Report, ReconcileError> {
    let cluster = read(
        profile,
        hub.settings
            .inventory
            .as_ref()
            .map_or(&[], |it| &it.providers),
    )?;
    let (name, credential) = (profile.name_any(), cluster.credential.clone());
    let has_new_credential = hub.sent.0.lock().get(&name) != Some(&credential);
    let report = clusters::store(
        hub,
        Kind::ClusterProfile,
        profile,
        Wanted {
            cluster,
            has_new_credential,
        },
    )
    .await?;
    hub.sent.0.lock().insert(name, credential);
    Ok(report)
}
