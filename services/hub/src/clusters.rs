//! A Cluster is a member of the fleet, with its credential in a Secret.

use anyhow::anyhow;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt, api::DynamicObject};
use serde::Deserialize;
use serde_json::json;
use skerry_api::{
    FieldMask, kubeconfig,
    v1::{self, credential::Renewal},
};
use skerry_model::{hash, input::invalid, kubernetes::taint::Taint, spec::cluster::ClusterSpec};

use crate::{
    Hub,
    consent::{self, is_confirmed},
    kind::Kind,
    report::{Phase, Report},
    trouble::{ReconcileError, found},
};

/// What a Cluster or a ClusterProfile asks for.
pub(crate) struct Wanted {
    pub cluster: v1::Cluster,
    /// Whether the credential differs from the one that Skerry was last given. Skerry may have renewed that since.
    pub has_new_credential: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    secret_name: String,
    key: String,
    context: Option<String>,
    service_account: Option<String>,
    plugin: Option<String>,
}

impl Source {
    fn read(&self, secret: &Secret) -> Result<v1::Credential, ReconcileError> {
        let refuse =
            |why: &str| ReconcileError::Refused(format!("Secret {}: {why}", self.secret_name));
        let bytes = secret.data.as_ref().and_then(|data| data.get(&self.key));
        let bytes = bytes.ok_or_else(|| refuse(&format!("it has no key {}", self.key)))?;
        let no_file = |_: &str| {
            Err(anyhow!(
                "it names a file; use `kubectl config view --flatten --minify`"
            ))
        };
        let read = kubeconfig::credential(
            &bytes.0,
            self.context.as_deref(),
            self.plugin.is_none(),
            no_file,
        );
        // A syntax error could quote the Secret, and a status is not secret.
        let mut credential = read.map_err(|error| match error
            .is::<skerry_model::input::documents::ReadError>(
        ) {
            true => refuse("it is not a kubeconfig in YAML or JSON"),
            false => refuse(
                error
                    .to_string()
                    .split(". Add --")
                    .next()
                    .unwrap_or_default(),
            ),
        })?;
        credential.renewal = self
            .plugin
            .clone()
            .map(Renewal::Plugin)
            .or(self.service_account.clone().map(Renewal::ServiceAccount));
        Ok(credential)
    }
}

pub(crate) async fn apply(hub: &Hub, object: &DynamicObject) -> Result<Report, ReconcileError> {
    let mut spec = object.data["spec"].clone();
    let given = spec
        .as_object_mut()
        .and_then(|spec| spec.remove("credential"))
        .unwrap_or_default();
    let source: Source =
        invalid::typed(&given).map_err(|invalid| invalid.under("spec.credential"))?;
    let spec: ClusterSpec = invalid::typed(&spec).map_err(|invalid| invalid.under("spec"))?;
    let secret = Api::<Secret>::namespaced(hub.kube.clone(), &hub.settings.home)
        .get_opt(&source.secret_name)
        .await?;
    let absent = || {
        ReconcileError::Refused(format!(
            "there is no Secret {} in {}",
            source.secret_name, hub.settings.home
        ))
    };
    let secret = secret.ok_or_else(absent)?;
    let credential = source.read(&secret)?;
    // The uid keeps this from saying anything of the credential to someone who cannot read the Secret.
    let version = format!(
        "{:x}",
        hash::stable([
            &*secret.uid().unwrap_or_default(),
            &json!(credential).to_string()
        ])
    );
    let cluster = v1::Cluster {
        labels: object.labels().clone(),
        spec: Some((&spec).into()),
        credential: Some(credential),
        ..Default::default()
    };
    let has_new_credential = object.data["status"]["credentialVersion"] != version;
    let report = store(
        hub,
        Kind::Cluster,
        object,
        Wanted {
            cluster,
            has_new_credential,
        },
    )
    .await?;
    Ok(report.with(json!({"credentialVersion": version})))
}

async fn present(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
) -> Result<Option<v1::Cluster>, ReconcileError> {
    let request = v1::GetClusterRequest {
        name: format!("clusters/{}", object.name_any()),
    };
    found(
        hub.client_for(kind, object)?
            .clusters()
            .get_cluster(request)
            .await,
    )
}

pub(crate) async fn store(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
    wanted: Wanted,
) -> Result<Report, ReconcileError> {
    let (client, mut cluster) = (hub.client_for(kind, object)?, wanted.cluster);
    let (stored, news) = match present(hub, kind, object).await? {
        None => {
            hub.check_current(kind, object).await?;
            let request = v1::CreateClusterRequest {
                cluster_id: object.name_any(),
                cluster: Some(cluster),
                validate_only: false,
            };
            (
                client
                    .clusters()
                    .create_cluster(request)
                    .await?
                    .into_inner(),
                Some("added to the fleet"),
            )
        }
        Some(present) => {
            ReconcileError::check_manager(
                &client,
                &present.manager,
                format!("cluster {}", object.name_any()),
            )?;
            let taints = &mut cluster.spec.get_or_insert_default().taints;
            let held = present
                .spec
                .iter()
                .flat_map(|it| &it.taints)
                .filter(|it| Taint::is_cordon_or_drain(&it.key));
            taints.retain(|it| !Taint::is_cordon_or_drain(&it.key));
            taints.extend(held.cloned());
            let is_taken = present.manager != hub.manager(kind);
            let differ = [
                ("labels", cluster.labels != present.labels),
                ("spec", cluster.spec != present.spec),
                ("credential", wanted.has_new_credential || is_taken),
            ];
            let paths = Vec::from_iter(
                differ
                    .into_iter()
                    .filter(|it| it.1)
                    .map(|it| it.0.to_owned()),
            );
            if paths.is_empty() {
                (present, None)
            } else {
                hub.check_current(kind, object).await?;
                let request = v1::UpdateClusterRequest {
                    cluster: Some(v1::Cluster {
                        name: present.name,
                        etag: present.etag.clone(),
                        ..cluster
                    }),
                    update_mask: Some(FieldMask { paths }),
                    confirm: is_confirmed(object),
                    validate_only: false,
                };
                let updated = client.clusters().update_cluster(request).await;
                let updated = updated
                    .map_err(|status| consent::refusal(object, status))?
                    .into_inner();
                let news = (updated.etag != present.etag).then_some("updated");
                (updated, news)
            }
        }
    };
    let health = stored.health.unwrap_or_default();
    let mut report = match health.ready {
        true => Report::new(Phase::Ready, "Ready", ""),
        false => Report::new(Phase::Reconciling, "Unreachable", health.message),
    };
    report.news.extend(news.map(|news| (false, news.into())));
    Ok(report
        .with(json!({"server": stored.server, "kubernetesVersion": health.kubernetes_version})))
}

/// What runs in the cluster is left running.
pub(crate) async fn remove(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
) -> Result<(), ReconcileError> {
    if let Some(own) = present(hub, kind, object)
        .await?
        .filter(|it| it.manager == hub.manager(kind))
    {
        let request = v1::DeleteClusterRequest {
            name: own.name,
            etag: own.etag,
            allow_missing: true,
            validate_only: false,
        };
        hub.client_for(kind, object)?
            .clusters()
            .delete_cluster(request)
            .await?;
    }
    Ok(())
}
