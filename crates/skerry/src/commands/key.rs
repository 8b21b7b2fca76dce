use std::time::Duration;

use anyhow::Result;
use skerry_api::v1;
use skerry_model::text;
use tokio::time::{sleep, timeout};

use crate::{args::Global, session::Session};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Encrypt everything again, under a new data key and the first key in the servers' key file
    Rotate,
    /// Show how far a rotation has come
    Status,
}

/// How long a rotation is followed. It goes on by itself after that.
const FOLLOWED: Duration = Duration::from_secs(60);

pub async fn status(session: &Session) -> Result<v1::KeyStatus> {
    session
        .call(async |client| {
            client
                .controls()
                .get_key_status(v1::GetKeyStatusRequest {})
                .await
        })
        .await
}

pub async fn run(command: Command, global: &Global) -> Result<()> {
    let session = Session::open(global)?;
    if let Command::Rotate = command {
        session
            .call(async |client| client.controls().rotate_key(v1::RotateKeyRequest {}).await)
            .await?;
        _ = timeout(FOLLOWED, async {
            while status(&session)
                .await
                .is_ok_and(|status| status.remaining > 0)
            {
                sleep(Duration::from_millis(500)).await;
            }
        })
        .await;
    }
    let status = status(&session).await?;
    let rest = match status.remaining {
        0 => "everything is encrypted with it".into(),
        rows => format!("{} yet to be encrypted with it", text::count(rows, "row")),
    };
    let file = match status.first_key_suffices {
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
        format!("data key {}: {rest}\n{file}", status.version)
    })
}
