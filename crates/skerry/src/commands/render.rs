//! `skerry render`: prints an application's manifests as one cluster gets them.

use anyhow::Result;
use serde_json::{Value, json};
use skerry_api::{resource, v1};
use skerry_model::{ClusterName, Name, input::documents};

use crate::{
    api_client::ApiClient,
    args::Global,
    output::{Format, warn},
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
    let api = ApiClient::open(global)?;
    let name = resource::application(&global.application(&app));
    let request = v1::RenderApplicationRequest {
        name,
        cluster: cluster.to_string(),
    };
    let rendered = api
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
    if global.output == Format::Json {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        return Format::Json.print(&list, String::new);
    }
    // Manifests have no table form, so the default is YAML too.
    for item in &items {
        Format::Yaml.print(item, String::new)?;
    }
    Ok(())
}
