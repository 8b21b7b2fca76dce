use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, bail};
use skerry_api::{resource, v1};
use skerry_model::{ClusterName, Name};

use crate::{
    args::{Caution, Files, Global},
    input::Input,
    output::{policy::document, warn},
    session::Session,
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
    let session = Session::open(global)?;
    match command {
        Command::Apply {
            files,
            caution: Caution { dry_run, confirm },
        } => {
            let input = Input::read(&files, &global.namespace)?;
            let (Some(policy), [], []) = (&input.policy, &input.manifests[..], &input.rules[..])
            else {
                bail!(
                    "expected one PlacementPolicy and nothing else; manifests go to `skerry apply`"
                );
            };
            let request = v1::UpdatePolicyRequest {
                policy: Some(policy.wire()?),
                allow_missing: true,
                validate_only: dry_run,
                confirm: confirm || dry_run,
            };
            let stored = session
                .call(async |client| client.policies().update_policy(request.clone()).await)
                .await?;
            // The policy is stored, so a cluster-watcher that is down costs only the warning.
            if let Ok(Ok(fleet)) =
                tokio::time::timeout(Duration::from_secs(2), cluster_names(&session)).await
            {
                warn(&policy.spec.unknown_clusters(&fleet));
            }
            if dry_run {
                return super::simulate::show(
                    &session,
                    v1::simulate_request::Change::Policy(policy.wire()?),
                    global,
                )
                .await;
            }
            global.output.print(&document(&stored), || {
                format!("policy {} stored", policy.id.name)
            })
        }
        Command::Delete { name } => {
            let request = v1::DeletePolicyRequest {
                name: resource::policy(&global.policy(&name)),
                ..Default::default()
            };
            session
                .call(async |client| client.policies().delete_policy(request.clone()).await)
                .await?;
            global
                .output
                .print(&serde_json::json!({}), || format!("policy {name} deleted"))
        }
    }
}

async fn cluster_names(session: &Session) -> Result<BTreeSet<ClusterName>> {
    let clusters = session.list(async |client, page_token| {
        let page = client
            .clusters()
            .list_clusters(v1::ListClustersRequest {
                page_size: 1000,
                page_token,
                ..Default::default()
            })
            .await?
            .into_inner();
        Ok((page.clusters, page.next_page_token))
    });
    Ok(clusters
        .await?
        .iter()
        .filter_map(|cluster| cluster.name.trim_start_matches("clusters/").parse().ok())
        .collect())
}
