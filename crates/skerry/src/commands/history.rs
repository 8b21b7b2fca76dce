use anyhow::Result;
use serde_json::json;
use skerry_api::{convert, resource, v1};
use skerry_model::Name;

use crate::{
    args::Global,
    output::{placement, table},
    session::Session,
};

#[derive(clap::Args)]
pub struct Args {
    /// The application's name
    app: Name,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let (session, parent) = (Session::open(global)?, resource::application(&global.application(&args.app)));
    let decisions = session.list(async |client, page_token| {
        let request = v1::ListDecisionsRequest { parent: parent.clone(), page_size: 1000, page_token };
        let page = client.placements().list_decisions(request).await?.into_inner();
        Ok((page.decisions, page.next_page_token))
    });
    let mut decisions = decisions.await?;
    decisions.reverse();
    let rows = decisions.iter().map(|decision| {
        let cause = decision.cause.clone().unwrap_or_default();
        let time = format!("{:.0}", convert::time(decision.create_time));
        let placement = placement::summary(&decision.clusters, &decision.workloads);
        [decision.number.to_string(), time, decision.revision.to_string(), cause.actor, cause.message, placement]
    });
    let header = ["DECISION", "TIME", "REVISION", "BY", "CAUSE", "PLACEMENT"];
    global.output.print(&json!({"decisions": decisions}), || table(header, rows))
}
