use std::time::Duration;

use anyhow::{Result, anyhow};
use skerry_api::{resource, v1};
use skerry_model::{ClusterName, Name};

use super::follow::Follower;
use crate::{args::Global, output::warn, session::Session};

/// Longer than a write that is under way may take.
pub(super) const CONFIRMATION: Duration = Duration::from_secs(40);

#[derive(clap::Args)]
pub struct Args {
    /// The application's name
    app: Name,
    /// Only in this cluster
    #[arg(long)]
    cluster: Option<ClusterName>,
}

impl Args {
    fn cluster(&self) -> String {
        self.cluster
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default()
    }

    fn said(&self, what: &str) -> String {
        format!(
            "{}: {what}{}",
            self.app,
            self.cluster
                .as_ref()
                .map(|name| format!(" in {name}"))
                .unwrap_or_default()
        )
    }
}

/// Returns only once the reconciler has stopped, so that a fix made next is not undone.
pub async fn pause(args: Args, global: &Global) -> Result<()> {
    let (session, id, cluster) = (
        Session::open(global)?,
        global.application(&args.app),
        args.cluster(),
    );
    let request = v1::PauseApplicationRequest {
        name: resource::application(&id),
        cluster: cluster.clone(),
        ..Default::default()
    };
    let paused = session
        .call(async |client| {
            client
                .applications()
                .pause_application(request.clone())
                .await
        })
        .await?;
    let confirmed = async {
        let (mut follower, is_meant) = (Follower::new(&session, &id), |name: &str| {
            cluster.is_empty() || cluster == name
        });
        loop {
            let Some(status) = follower
                .next()
                .await?
                .filter(|it| it.generation >= paused.generation)
            else {
                continue;
            };
            if status
                .clusters
                .iter()
                .all(|it| it.paused || !is_meant(&it.cluster))
            {
                break anyhow::Ok(());
            }
        }
    };
    let late = |_| {
        anyhow!(
            "the pause is stored, but not every cluster has confirmed it; see `skerry status {}`",
            args.app
        )
    };
    tokio::time::timeout(CONFIRMATION, confirmed)
        .await
        .map_err(late)??;
    global.output.print(&paused, || args.said("paused"))
}

pub async fn resume(args: Args, global: &Global) -> Result<()> {
    let (session, name) = (
        Session::open(global)?,
        resource::application(&global.application(&args.app)),
    );
    let request = v1::ResumeApplicationRequest {
        name,
        cluster: args.cluster(),
        ..Default::default()
    };
    let resumed = session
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
    global.output.print(&resumed, || args.said("resumed"))
}
