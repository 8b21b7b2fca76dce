//! `skerry policy`: stores or deletes a placement policy.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, bail};
use skerry_api::{resource, v1};
use skerry_model::{ClusterName, Name};

use crate::{
    api_client::{ApiClient, list},
    args::{Caution, Files, Global},
    input::Input,
    output::{policy::document, warn},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a policy. Every application that uses it is placed again
    Apply {
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        caution: Caution,
    },
    /// Delete a policy that no application uses
    Delete { name: Name },
}

pub async fn run(command: Command, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    match command {
        Command::Apply { files, caution } => apply(&api, &files, caution, global).await,
        Command::Delete { name } => delete(&api, &name, global).await,
    }
}

async fn apply(api: &ApiClient, files: &Files, caution: Caution, global: &Global) -> Result<()> {
    let input = Input::read(files, &global.namespace)?;
    let policy = match &input.policy {
        Some(policy) if input.manifests.is_empty() && input.rules.is_empty() => policy,
        _ => bail!("expected one PlacementPolicy and nothing else; manifests go to `skerry apply`"),
    };
    let request = v1::UpdatePolicyRequest {
        policy: Some(policy.to_proto()?),
        allow_missing: true,
        validate_only: caution.dry_run,
        confirm: caution.confirm || caution.dry_run,
    };
    let stored = api
        .call(async |client| client.policies().update_policy(request.clone()).await)
        .await?;
    // The policy is already accepted, so if the clusters cannot be listed in time, the command
    // only goes without its warning about unknown clusters.
    if let Ok(Ok(clusters)) = tokio::time::timeout(Duration::from_secs(2), cluster_names(api)).await
    {
        warn(&policy.spec.unknown_clusters(&clusters));
    }
    if caution.dry_run {
        let change = v1::simulate_request::Change::Policy(policy.to_proto()?);
        return super::simulate::show(api, change, global).await;
    }
    global.output.print(&document(&stored), || {
        format!("policy {} stored", policy.id.name)
    })
}

async fn delete(api: &ApiClient, name: &Name, global: &Global) -> Result<()> {
    let request = v1::DeletePolicyRequest {
        name: resource::policy(&global.policy(name)),
        ..Default::default()
    };
    api.call(async |client| client.policies().delete_policy(request.clone()).await)
        .await?;
    global
        .output
        .print(&serde_json::json!({}), || format!("policy {name} deleted"))
}

async fn cluster_names(api: &ApiClient) -> Result<BTreeSet<ClusterName>> {
    let clusters = list!(
        api,
        clusters.list_clusters,
        ListClustersRequest {},
        clusters
    );
    Ok(clusters
        .iter()
        .filter_map(|cluster| cluster.name.trim_start_matches("clusters/").parse().ok())
        .collect())
}
