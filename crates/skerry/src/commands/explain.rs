//! `skerry explain`: prints why each cluster was or was not chosen for an application.

use anyhow::Result;
use skerry_api::{convert, resource, v1};
use skerry_model::{ClusterName, Name};

use crate::{api_client::ApiClient, args::Global, output::explanation};

#[derive(clap::Args)]
pub struct Args {
    /// The application's name
    app: Name,
    /// Show only this cluster, in full
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Explain this entry of `skerry history`, as it was made
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i64).range(1..))]
    decision: Option<i64>,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    let request = v1::ExplainPlacementRequest {
        name: resource::application(&global.application(&args.app)),
        decision: args.decision.unwrap_or_default(),
        cluster: args
            .cluster
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default(),
    };
    let answer = api
        .call(async |client| client.placements().explain_placement(request.clone()).await)
        .await?;
    global.output.print(&answer, || {
        let reasons = explanation::reasons(
            &answer.explanation.clone().unwrap_or_default(),
            &answer.shortfalls,
        );
        format!(
            "{}: decision {}, as of {:.0}\n{reasons}",
            args.app,
            answer.decision,
            convert::time(answer.time)
        )
    })
}
