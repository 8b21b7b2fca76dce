//! `skerry probe`: a readiness check for a container, whose image has no shell and no HTTP client.

use anyhow::{Result, ensure};
use skerry_api::client;

use crate::{api_client::is_ready, client_config::split_address};

#[derive(clap::Args)]
pub struct Args {
    /// The replica's public API, which must be served without TLS
    #[arg(default_value = "127.0.0.1:7400", value_name = "HOST:PORT")]
    address: String,
}

pub async fn run(Args { address }: Args) -> Result<()> {
    split_address(&address)?;
    let channel = client::endpoint(&address, None)?.connect_lazy();
    ensure!(is_ready(channel).await, "{address} is not ready");
    Ok(())
}
