//! `skerry fleet export`: prints everything that placement depends on, for planning without a
//! server.

use std::io::Write;

use anyhow::{Result, anyhow};
use skerry_api::v1;

use crate::{api_client::ApiClient, args::Global};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print all that decisions depend on, for `skerry plan --fleet`. It holds no credentials and no Secrets
    Export,
}

pub async fn run(Command::Export: Command, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    let mut chunks = api
        .call(async |client| {
            client
                .placements()
                .export_fleet(v1::ExportFleetRequest {})
                .await
        })
        .await?;
    // Print nothing until the whole export has arrived: half of one would read as a smaller fleet.
    let mut file = Vec::new();
    while let Some(chunk) = chunks
        .message()
        .await
        .map_err(|status| anyhow!("the export broke off: {}", status.message()))?
    {
        file.extend(chunk.data);
    }
    Ok(std::io::stdout().write_all(&file)?)
}
