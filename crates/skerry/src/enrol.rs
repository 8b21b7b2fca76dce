//! Gives Skerry a service account in a member. This runs in the client, as the operator, exec plugins and all.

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
use skerry_model::{documents, marker::MANAGER};

pub const RBAC: &str = include_str!("../../../deploy/member.yaml");
/// The account that `RBAC` makes.
pub const ACCOUNT: &str = "skerry-member/skerry";
/// The least that Kubernetes allows. The server exchanges this token for one of its own at once.
const FIRST_TOKEN_SECONDS: i64 = 600;

/// A short-lived token for `account`, which is made first if `create` says so.
pub async fn first_token(
    kubeconfig: &Path,
    context: Option<String>,
    account: &str,
    create: bool,
) -> Result<String> {
    let is_word = |part: &str| part.parse::<skerry_model::Name>().is_ok();
    let parts = account
        .split_once('/')
        .filter(|(namespace, name)| is_word(namespace) && is_word(name));
    let (namespace, name) = parts.context("--service-account: expected NAMESPACE/NAME")?;
    let options = KubeConfigOptions {
        context,
        ..Default::default()
    };
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &options).await?;
    (config.default_retry, config.read_timeout) = (false, Some(Duration::from_secs(30)));
    let server = config.cluster_url.clone();
    let client = Client::try_from(config).context("cannot sign in to the cluster")?;

    for document in documents::read_values(RBAC.as_bytes())?
        .into_iter()
        .filter(|_| create)
    {
        let object: DynamicObject = serde_json::from_value(document.value)?;
        let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(
            object.types.clone().unwrap_or_default(),
        )?);
        let api = match &object.metadata.namespace {
            Some(namespace) => {
                Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource)
            }
            None => Api::all_with(client.clone(), &resource),
        };
        let name = object.metadata.name.clone().unwrap_or_default();
        let applied = api
            .patch(&name, &PatchParams::apply(MANAGER), &Patch::Apply(object))
            .await;
        applied
            .map_err(plainly)
            .with_context(|| format!("cannot create the {} {name}", resource.kind))?;
    }

    if create {
        eprintln!(
            "{server} now has the cluster-admin account {account}; `skerry cluster add --print-rbac` lists its objects"
        );
    }
    let spec = TokenRequestSpec {
        expiration_seconds: Some(FIRST_TOKEN_SECONDS),
        ..Default::default()
    };
    let (accounts, request) = (
        Api::<ServiceAccount>::namespaced(client, namespace),
        TokenRequest {
            spec,
            ..Default::default()
        },
    );
    let answer = accounts
        .create_token_request(name, &PostParams::default(), &request)
        .await
        .map_err(plainly);
    let token = answer
        .with_context(|| format!("cannot get a token for {account}"))?
        .status
        .map(|it| it.token)
        .unwrap_or_default();
    ensure!(
        !token.is_empty(),
        "the cluster returned no token for {account}"
    );
    Ok(token)
}

fn plainly(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => {
            anyhow::anyhow!("{}", skerry_model::text::sanitize(&status.message))
        }
        error => error.into(),
    }
}
