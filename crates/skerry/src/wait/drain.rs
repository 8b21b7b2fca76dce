//! Waits for every application to leave a cluster that is being drained.

use std::time::Duration;

use anyhow::{Result, bail};
use skerry_api::v1;
use skerry_model::{ClusterName, kubernetes::duration, text};
use tokio::time::{Instant, sleep};

use crate::{api_client::ApiClient, output::namespaced_name};

/// Polls until no placement includes `cluster`. If the wait times out, the error includes
/// `timeout_advice`, which says what happens next.
pub async fn until_empty(
    api: &ApiClient,
    cluster: &ClusterName,
    timeout: duration::Duration,
    timeout_advice: &str,
) -> Result<()> {
    let deadline = Instant::now() + timeout.0.unsigned_abs();
    let mut shown = String::new();
    loop {
        let remaining = api
            .placements(v1::ListPlacementsRequest {
                cluster: cluster.to_string(),
                ..Default::default()
            })
            .await?;
        let names = text::list_up_to(
            remaining
                .iter()
                .map(|placement| namespaced_name(&placement.name)),
            5,
        );
        if remaining.is_empty() {
            eprintln!("no application is left in {cluster}");
            return Ok(());
        }
        if Instant::now() > deadline {
            let usual_reason = "a cluster's last replica stays for the policy's moveDelay, 60 s by default, and for any pause or freeze";
            let why = remaining
                .iter()
                .find_map(|placement| placement.shortfalls.first())
                .map_or(usual_reason, String::as_str);
            bail!(
                "gave up waiting after {timeout}; {timeout_advice}. Still in {cluster}: {names} ({why})"
            );
        }
        if names != shown {
            eprintln!("still in {cluster}: {names}");
            shown = names;
        }
        sleep(Duration::from_millis(500)).await;
    }
}
