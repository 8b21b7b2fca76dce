//! Waits for applications to leave a cluster.

use std::time::Duration;

use anyhow::{Result, bail};
use skerry_api::v1;
use skerry_model::{ClusterName, duration, text};
use tokio::time::{Instant, sleep};

use crate::{output::namespaced, session::Session};

/// `afterwards` says what happens if the wait times out.
pub async fn until_empty(
    session: &Session,
    cluster: &ClusterName,
    timeout: duration::Duration,
    afterwards: &str,
) -> Result<()> {
    let (deadline, mut shown) = (Instant::now() + timeout.0.unsigned_abs(), String::new());
    loop {
        let left = session
            .placements(v1::ListPlacementsRequest {
                cluster: cluster.to_string(),
                ..Default::default()
            })
            .await?;
        let names = text::list_up_to(
            left.iter()
                .map(|placement| namespaced(&placement.name).join("/")),
            5,
        );
        if left.is_empty() {
            eprintln!("no application is left in {cluster}");
            return Ok(());
        }
        if Instant::now() > deadline {
            let usual = "a cluster's last replica stays for the policy's moveDelay, 60 s by default, and for any pause or freeze";
            let why = left
                .iter()
                .find_map(|placement| placement.shortfalls.first())
                .map_or(usual, String::as_str);
            bail!(
                "gave up waiting after {timeout}; {afterwards}. Still in {cluster}: {names} ({why})"
            );
        }
        if std::mem::replace(&mut shown, names) != shown {
            eprintln!("still in {cluster}: {shown}");
        }
        sleep(Duration::from_millis(500)).await;
    }
}
