//! `skerry pause` and `skerry resume`: suspend and resume Skerry's writes to one application, in
//! one cluster or in all.

use std::time::Duration;

use anyhow::{Result, bail};
use skerry_api::{resource, v1};
use skerry_model::{AppId, ClusterName, Name};

use crate::{api_client::ApiClient, args::Global, output::warn, wait::StatusWatch};

/// How long the reconcilers may take to confirm a pause or a freeze. It is longer than a write that
/// is already under way may take.
pub(super) const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(40);

#[derive(clap::Args)]
pub struct Args {
    /// The application's name
    app: Name,
    /// Only in this cluster
    #[arg(long)]
    cluster: Option<ClusterName>,
}

impl Args {
    /// The cluster's name as the API takes it, where an empty string means every cluster.
    fn cluster(&self) -> String {
        self.cluster
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default()
    }

    /// The line that reports `outcome`, as in "web: paused in eu-1".
    fn report(&self, outcome: &str) -> String {
        match &self.cluster {
            Some(cluster) => format!("{}: {outcome} in {cluster}", self.app),
            None => format!("{}: {outcome}", self.app),
        }
    }
}

/// Pauses the application, and returns only once the reconciler has stopped, so that a fix by hand
/// that is made next is not undone.
pub async fn pause(args: Args, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    let id = global.application(&args.app);
    let cluster = args.cluster();
    let request = v1::PauseApplicationRequest {
        name: resource::application(&id),
        cluster: cluster.clone(),
        ..Default::default()
    };
    let paused = api
        .call(async |client| {
            client
                .applications()
                .pause_application(request.clone())
                .await
        })
        .await?;
    let confirmed = until_paused(&api, &id, paused.generation, &cluster);
    let Ok(result) = tokio::time::timeout(CONFIRMATION_TIMEOUT, confirmed).await else {
        bail!(
            "the pause is stored, but not every cluster has confirmed it; see `skerry status {}`",
            args.app
        );
    };
    result?;
    global.output.print(&paused, || args.report("paused"))
}

/// Waits for a status of at least `generation` in which `cluster` is paused, or in which every
/// cluster is if `cluster` is empty.
async fn until_paused(api: &ApiClient, id: &AppId, generation: i64, cluster: &str) -> Result<()> {
    let mut watch = StatusWatch::new(api, id);
    loop {
        let Some(status) = watch.next().await? else {
            continue;
        };
        let mut affected = status
            .clusters
            .iter()
            .filter(|member| cluster.is_empty() || member.cluster == cluster);
        if status.generation >= generation && affected.all(|member| member.paused) {
            return Ok(());
        }
    }
}

pub async fn resume(args: Args, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    let name = resource::application(&global.application(&args.app));
    let request = v1::ResumeApplicationRequest {
        name,
        cluster: args.cluster(),
        ..Default::default()
    };
    let resumed = api
        .call(async |client| {
            client
                .applications()
                .resume_application(request.clone())
                .await
        })
        .await?;
    if resumed.rollout_paused {
        warn(&[format!(
            "its rollouts are still paused, until `skerry rollout resume {}`",
            args.app
        )]);
    }
    global.output.print(&resumed, || args.report("resumed"))
}
