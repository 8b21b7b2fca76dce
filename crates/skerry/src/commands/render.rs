use anyhow::Result;
use serde_json::{Value, json};
use skerry_api::{resource, v1};
use skerry_model::{ClusterName, Name, documents};

use crate::{
    args::Global,
    output::{Format, warn},
    session::Session,
};

#[derive(clap::Args)]
#[command(after_help = "Skerry's markers are left out, and the values of Secrets are redacted.")]
pub struct Args {
    /// The application's name
    app: Name,
    /// Any cluster of the fleet, whether or not the application is in it
    #[arg(long)]
    cluster: ClusterName,
}

pub async fn run(Args { app, cluster }: Args, global: &Global) -> Result<()> {
    let (session, name) = (
        Session::open(global)?,
        resource::application(&global.application(&app)),
    );
    let request = v1::RenderApplicationRequest {
        name,
        cluster: cluster.to_string(),
    };
    let rendered = session
        .call(async |client| {
            client
                .applications()
                .render_application(request.clone())
                .await
        })
        .await?;
    if !rendered.assigned {
        warn(&[format!(
            "{app} is not in {cluster}, so the counts are the fleet's"
        )]);
    }
    let items = rendered
        .manifests
        .iter()
        .map(|json| documents::from_json(json))
        .collect::<Result<Vec<Value>, _>>()?;
    match global.output {
        Format::Json => Format::Json.print(
            &json!({"apiVersion": "v1", "kind": "List", "items": items}),
            String::new,
        ),
        Format::Table | Format::Yaml => items
            .iter()
            .try_for_each(|item| Format::Yaml.print(item, String::new)),
    }
}
