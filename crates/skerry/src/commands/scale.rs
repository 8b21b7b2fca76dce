use anyhow::Result;
use skerry_api::{resource, v1};
use skerry_model::{Name, text};

use super::follow;
use crate::{
    args::{Global, Wait},
    session::Session,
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
    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let (session, id) = (Session::open(global)?, global.application(&args.app));
    let request = v1::ScaleApplicationRequest {
        name: resource::application(&id),
        workload: args.workload.unwrap_or_default(),
        replicas: Some(args.replicas),
        ..Default::default()
    };
    let scaled = session
        .call(async |client| {
            client
                .applications()
                .scale_application(request.clone())
                .await
        })
        .await?;
    global.output.print(&scaled, || {
        format!(
            "{}: scaled to {}",
            id.name,
            text::count(args.replicas, "replica")
        )
    })?;
    follow::until_ready(&session, &id, &scaled, &args.wait).await
}
