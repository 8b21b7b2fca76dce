//! `skerry scale`: sets a workload's replica count for the whole fleet.

use anyhow::Result;
use skerry_api::{
    resource,
    v1::{self, simulate_request::Change},
};
use skerry_model::{Name, text};

use crate::{
    api_client::ApiClient,
    args::{Global, Wait},
    wait,
};

#[derive(clap::Args)]
pub struct Args {
    /// The application's name
    app: Name,
    /// Such as web or Deployment/web. It may be left out if there is only one
    workload: Option<String>,
    /// The count for the whole fleet
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    replicas: u32,
    /// Show where the replicas would go, and change nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    let id = global.application(&args.app);
    let request = v1::ScaleApplicationRequest {
        name: resource::application(&id),
        workload: args.workload.unwrap_or_default(),
        replicas: Some(args.replicas),
        validate_only: args.dry_run,
        ..Default::default()
    };
    let scaled = api
        .call(async |client| {
            client
                .applications()
                .scale_application(request.clone())
                .await
        })
        .await?;
    if args.dry_run {
        return super::simulate::show(&api, Change::Scale(request), global).await;
    }
    global.output.print(&scaled, || {
        format!(
            "{}: scaled to {}",
            id.name,
            text::count(args.replicas, "replica")
        )
    })?;
    wait::until_ready(&api, &id, &scaled, &args.wait).await
}
