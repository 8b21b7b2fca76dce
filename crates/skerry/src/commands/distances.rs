//! `skerry distances`: stores or shows the table of distances between regions.

use std::path::PathBuf;

use anyhow::Result;
use skerry_api::v1;
use skerry_model::{spec::distances::Distances, text};

use crate::{api_client::ApiClient, args::Global, input::settings, output::table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Replace the table. It may be a RegionDistances document, or Gardener's ConfigMap
    Apply {
        /// A YAML or JSON file, or - for standard input
        #[arg(short = 'f', long = "filename", value_name = "FILE")]
        path: PathBuf,
    },
    /// Print the table. With -o yaml, it is in the form that `apply` reads
    Show,
}

pub async fn run(command: Command, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    match command {
        Command::Apply { path } => {
            let distances = settings::distances(&path)?;
            let request = v1::UpdateRegionDistancesRequest {
                region_distances: Some(distances.clone().into()),
                validate_only: false,
            };
            api.call(async |client| {
                client
                    .policies()
                    .update_region_distances(request.clone())
                    .await
            })
            .await?;
            global.output.print(&distances.document(), || {
                format!(
                    "distances from {} stored",
                    text::count(distances.0.len(), "region")
                )
            })
        }
        Command::Show => {
            let stored = api.call(async |client| {
                client
                    .policies()
                    .get_region_distances(v1::GetRegionDistancesRequest {})
                    .await
            });
            let distances = Distances::try_from(stored.await?)?;
            let mut rows = Vec::new();
            for (from, destinations) in &distances.0 {
                for (to, distance) in destinations {
                    rows.push([from.clone(), to.clone(), distance.to_string()]);
                }
            }
            global.output.print(&distances.document(), || {
                table(["FROM", "TO", "DISTANCE"], rows)
            })
        }
    }
}
