//! Creates Skerry's ServiceAccount in a member cluster, and requests its first token. This runs in
//! the command line with the operator's kubeconfig, so that kubeconfig's exec plugins work.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use kube::{
    Api, Client, Config,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use skerry_model::{input::documents, plan::marker::MANAGER};

/// The manifests of the ServiceAccount and its permissions.
pub const RBAC: &str = include_str!("../../../deploy/member.yaml");
/// The namespace and name of the ServiceAccount that `RBAC` creates.
pub const ACCOUNT: &str = "skerry-member/skerry";
/// The lifetime of the first token, which is the shortest that Kubernetes allows. The server
/// exchanges this token for one of its own at once.
const FIRST_TOKEN_SECONDS: i64 = 600;

/// Requests a short-lived token for `account`, given as `NAMESPACE/NAME`. If `create` is set,
/// `RBAC` is applied first.
pub async fn first_token(
    kubeconfig: &Path,
    context: Option<String>,
    account: &str,
    create: bool,
) -> Result<String> {
    let is_name = |part: &str| part.parse::<skerry_model::Name>().is_ok();
    let (namespace, name) = account
        .split_once('/')
        .filter(|(namespace, name)| is_name(namespace) && is_name(name))
        .context("--service-account: expected NAMESPACE/NAME")?;
    let options = KubeConfigOptions {
        context,
        ..Default::default()
    };
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &options).await?;
    config.default_retry = false;
    config.read_timeout = Some(Duration::from_secs(30));
    let server = config.cluster_url.clone();
    let client = Client::try_from(config).context("cannot sign in to the cluster")?;

    if create {
        apply_rbac(&client).await?;
        eprintln!(
            "{server} now has the cluster-admin account {account}; `skerry cluster add --print-rbac` lists its objects"
        );
    }

    let spec = TokenRequestSpec {
        expiration_seconds: Some(FIRST_TOKEN_SECONDS),
        ..Default::default()
    };
    let request = TokenRequest {
        spec,
        ..Default::default()
    };
    let response = Api::<ServiceAccount>::namespaced(client, namespace)
        .create_token_request(name, &PostParams::default(), &request)
        .await
        .map_err(readable_error)
        .with_context(|| format!("cannot get a token for {account}"))?;
    let token = response
        .status
        .map(|status| status.token)
        .unwrap_or_default();
    ensure!(
        !token.is_empty(),
        "the cluster returned no token for {account}"
    );
    Ok(token)
}

/// Applies each object of `RBAC` with server-side apply.
async fn apply_rbac(client: &Client) -> Result<()> {
    for document in documents::read_values(RBAC.as_bytes())? {
        let object: DynamicObject = serde_json::from_value(document.value)?;
        let kind = GroupVersionKind::try_from(object.types.clone().unwrap_or_default())?;
        let resource = ApiResource::from_gvk(&kind);
        let api: Api<DynamicObject> = match &object.metadata.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        let name = object.metadata.name.clone().unwrap_or_default();
        api.patch(&name, &PatchParams::apply(MANAGER), &Patch::Apply(object))
            .await
            .map_err(readable_error)
            .with_context(|| format!("cannot create the {} {name}", resource.kind))?;
    }
    Ok(())
}

/// Reduces an error from the member's API server to its message, made safe to print.
fn readable_error(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => {
            anyhow::anyhow!("{}", skerry_model::text::sanitize(&status.message))
        }
        error => error.into(),
    }
}
