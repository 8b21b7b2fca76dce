//! `skerry profile`: stores, shows or deletes a scheduler profile, which says how nodes are
//! filtered and scored.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use skerry_api::{resource, v1};
use skerry_model::Name;

use crate::{api_client::ApiClient, args::Global, input::settings};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a kube-scheduler Policy (v1). Policies that name no profile use the one called default
    Apply {
        name: Name,
        /// A JSON or YAML file, or - for standard input
        #[arg(short = 'f', long = "filename", value_name = "FILE")]
        path: PathBuf,
    },
    /// Print a profile, in the form that `apply` reads
    Show { name: Name },
    /// Delete a profile that no policy uses. Deleting default restores the built-in one
    Delete { name: Name },
}

pub async fn run(command: Command, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    match command {
        Command::Apply { name, path } => {
            let profile = Some(v1::Profile::new(&name, &settings::profile(&path)?, None));
            let request = v1::UpdateProfileRequest {
                profile,
                allow_missing: true,
                validate_only: false,
            };
            let stored = api
                .call(async |client| client.policies().update_profile(request.clone()).await)
                .await?;
            global
                .output
                .print(&stored, || format!("profile {name} stored"))
        }
        Command::Show { name } => {
            let request = v1::GetProfileRequest {
                name: resource::profile(&name),
            };
            let stored = api
                .call(async |client| client.policies().get_profile(request.clone()).await)
                .await?;
            let document: Value = serde_json::from_slice(&stored.json)?;
            global.output.print(&document, || format!("{document:#}"))
        }
        Command::Delete { name } => {
            let request = v1::DeleteProfileRequest {
                name: resource::profile(&name),
                ..Default::default()
            };
            api.call(async |client| client.policies().delete_profile(request.clone()).await)
                .await?;
            global
                .output
                .print(&json!({}), || format!("profile {name} deleted"))
        }
    }
}
