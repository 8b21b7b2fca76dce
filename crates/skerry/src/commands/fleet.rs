use std::io::Write;

use anyhow::{Result, anyhow};
use skerry_api::v1;

use crate::{args::Global, session::Session};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print all that decisions depend on, for `skerry plan --fleet`. It holds no credentials and no Secrets
    Export,
}

pub async fn run(Command::Export: Command, global: &Global) -> Result<()> {
    let session = Session::open(global)?;
    let mut pieces = session
        .call(async |client| {
            client
                .placements()
                .export_fleet(v1::ExportFleetRequest {})
                .await
        })
        .await?;
    // Half a fleet would read as a smaller one, so nothing is printed until all of it is here.
    let mut file = Vec::new();
    while let Some(piece) = pieces
        .message()
        .await
        .map_err(|status| anyhow!("the export broke off: {}", status.message()))?
    {
        file.extend(piece.data);
    }
    Ok(std::io::stdout().write_all(&file)?)
}
