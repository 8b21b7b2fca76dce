//! `skerry key`: rotates the key that encrypts secrets in the database, and shows how far a
//! rotation has come.

use std::time::Duration;

use anyhow::Result;
use skerry_api::v1;
use skerry_model::text;
use tokio::time::{sleep, timeout};

use crate::{api_client::ApiClient, args::Global};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Encrypt everything again, under a new data key and the first key in the servers' key file
    Rotate,
    /// Show how far a rotation has come
    Status,
}

/// How long the command waits for a rotation. The servers carry on with it after that.
const ROTATION_TIMEOUT: Duration = Duration::from_secs(60);

/// Reads which data key is in use, and how many rows are not yet encrypted with it.
pub async fn status(api: &ApiClient) -> Result<v1::KeyStatus> {
    api.call(async |client| {
        client
            .controls()
            .get_key_status(v1::GetKeyStatusRequest {})
            .await
    })
    .await
}

pub async fn run(command: Command, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    if let Command::Rotate = command {
        api.call(async |client| client.controls().rotate_key(v1::RotateKeyRequest {}).await)
            .await?;
        _ = timeout(ROTATION_TIMEOUT, until_rotated(&api)).await;
    }
    let status = status(&api).await?;
    let progress = match status.remaining {
        0 => "everything is encrypted with it".into(),
        rows => format!("{} yet to be encrypted with it", text::count(rows, "row")),
    };
    let advice = match status.first_key_suffices {
        true if status.operator_keys == 1 => {
            "The servers were started with one key, which is still needed. To replace it, add a new one above it in the \
             key file, restart them, and run `skerry key rotate`."
        }
        true => {
            "The first key that the servers were started with opens everything; any others are needed only for earlier backups."
        }
        false => "The first key in the key file is not in use yet; run `skerry key rotate`.",
    };
    global.output.print(&status, || {
        format!("data key {}: {progress}\n{advice}", status.version)
    })
}

/// Polls until every row is encrypted with the new key, or until the status cannot be read.
async fn until_rotated(api: &ApiClient) {
    while status(api).await.is_ok_and(|status| status.remaining > 0) {
        sleep(Duration::from_millis(500)).await;
    }
}
