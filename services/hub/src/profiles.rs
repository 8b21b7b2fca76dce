//! Imports clusters from SIG Multicluster's ClusterProfiles, in `v1alpha1` or `v1alpha2`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
};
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
    clusters::{self, DesiredCluster},
    context::Hub,
    error::ReconcileError,
    kind::Kind,
    report::Report,
};

/// The API group of SIG Multicluster's resources.
pub(crate) const GROUP: &str = "multicluster.x-k8s.io";

/// Finds the API resource of ClusterProfiles, in the most stable version that the cluster serves.
pub(crate) async fn discover(kube: &kube::Client) -> Result<ApiResource> {
    let not_installed = "cannot import ClusterProfiles; is their CRD installed?";
    let group = kube::discovery::group(kube, GROUP)
        .await
        .context(not_installed)?;
    group
        .resources_by_stability()
        .into_iter()
        .map(|(resource, _)| resource)
        .find(|resource| resource.kind == "ClusterProfile")
        .context(not_installed)
}

/// Creates or updates the profile's cluster in Skerry.
pub(crate) async fn apply(hub: &Hub, profile: &DynamicObject) -> Result<Report, ReconcileError> {
    let allowed_providers: &[Name] = match &hub.settings.inventory {
        Some(inventory) => &inventory.providers,
        None => &[],
    };
    let cluster = to_cluster(profile, allowed_providers)?;
    let name = profile.name_any();
    let credential = cluster.credential.clone();
    let has_new_credential = hub.profile_credentials.lock().get(&name) != Some(&credential);
    let desired = DesiredCluster {
        cluster,
        has_new_credential,
    };
    let report = clusters::store(hub, Kind::ClusterProfile, profile, desired).await?;
    hub.profile_credentials.lock().insert(name, credential);
    Ok(report)
}

fn to_cluster(
    profile: &DynamicObject,
    allowed_providers: &[Name],
) -> Result<v1::Cluster, ReconcileError> {
    let credential = credential(&profile.data["status"], allowed_providers)?;
    let labels = labels(profile);
    let provider = labels.get("provider");
    let region = labels
        .get("topology.kubernetes.io/region")
        .or(labels.get("region"));
    let spec = v1::ClusterSpec {
        provider: provider.cloned().unwrap_or_default(),
        region: region.cloned().unwrap_or_default(),
        ..Default::default()
    };
    Ok(v1::Cluster {
        labels,
        spec: Some(spec),
        credential: Some(credential),
        ..Default::default()
    })
}

/// Makes a credential from the first allowed access provider that a profile's status offers.
fn credential(
    status: &Value,
    allowed_providers: &[Name],
) -> Result<v1::Credential, ReconcileError> {
    let offered: Vec<&Value> = items(&status["accessProviders"])
        .chain(items(&status["credentialProviders"]))
        .collect();
    for plugin in allowed_providers {
        if let Some(provider) = offered
            .iter()
            .find(|provider| provider["name"] == plugin.as_str())
        {
            return plugin_credential(plugin, provider);
        }
    }
    let names = offered
        .iter()
        .filter_map(|provider| provider["name"].as_str());
    let offered = text::list_up_to(names, 5);
    let why = if offered.is_empty() {
        "its status has no access provider yet".into()
    } else {
        format!("none of its access providers ({offered}) is in the hub's --access-provider")
    };
    Err(ReconcileError::Refused(why))
}

/// Makes a credential whose tokens come from `plugin`. An access provider describes the API server
/// as a kubeconfig does, so that description is wrapped in a kubeconfig and read as one.
fn plugin_credential(plugin: &Name, provider: &Value) -> Result<v1::Credential, ReconcileError> {
    let context = json!({"name": "it", "context": {"cluster": "it"}});
    let cluster = json!({"name": "it", "cluster": provider["cluster"]});
    let config = json!({"contexts": [context], "clusters": [cluster]}).to_string();
    let refuse_file = |_: &str| Err(anyhow!("it names a file"));
    let mut credential = kubeconfig::credential(config.as_bytes(), Some("it"), false, refuse_file)
        .map_err(|error| ReconcileError::Refused(format!("access provider {plugin}: {error}")))?;
    credential.renewal = Some(Renewal::Plugin(plugin.to_string()));
    Ok(credential)
}

/// Returns the profile's labels, and those of its properties that are valid as labels. A label wins
/// over a property of the same name.
fn labels(profile: &DynamicObject) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    for property in items(&profile.data["status"]["properties"]) {
        if let Some(name) = property["name"].as_str()
            && let Some(value) = property["value"].as_str()
            && validate_label_key(name).is_ok()
            && validate_label_value(value).is_ok()
        {
            labels.insert(name.to_owned(), value.to_owned());
        }
    }
    labels.extend(profile.labels().clone());
    labels
}

/// Iterates over a JSON array. Any other value counts as empty.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
