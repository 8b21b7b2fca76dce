//! `skerry freeze`, `unfreeze`, `failover` and `retention`: read and change the controls that apply
//! to the whole fleet.
//!
//! A freeze stops every write to the member clusters. `failover proceed` lets replicas move out of
//! unreachable clusters after Skerry has stopped that as unsafe. Retention is how long each
//! application's history of placement decisions is kept.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use skerry_api::{FieldMask, v1};
use skerry_model::{ClusterName, kubernetes::duration, text};

use super::pause::CONFIRMATION_TIMEOUT;
use crate::{api_client::ApiClient, args::Global};

// The subcommands of `skerry failover`.
#[derive(clap::Subcommand)]
pub enum Failover {
    /// Say that unreachable clusters are really down, although most of the fleet is
    Proceed {
        /// With none, all for which failover is stopped
        clusters: Vec<ClusterName>,
    },
}

// The flags of `skerry retention`. With none, it only shows the present values.
#[derive(clap::Args)]
#[command(after_help = "A decision goes once it is outside both. What is in force always stays.")]
pub struct Retention {
    /// Keep a decision for so long after another took its place, such as 30d
    #[arg(long, value_name = "DURATION")]
    period: Option<duration::Duration>,
    /// Keep so many of each application's newest
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    decisions: Option<u32>,
}

/// Reads the fleet's controls.
pub async fn get(api: &ApiClient) -> Result<v1::Controls> {
    api.call(async |client| {
        client
            .controls()
            .get_controls(v1::GetControlsRequest {})
            .await
    })
    .await
}

/// Stores one `field` of `controls`, and returns all the controls as they then are.
async fn set(api: &ApiClient, field: &str, controls: v1::Controls) -> Result<v1::Controls> {
    let update_mask = Some(FieldMask {
        paths: vec![field.into()],
    });
    let request = v1::UpdateControlsRequest {
        controls: Some(controls),
        update_mask,
    };
    api.call(async |client| client.controls().update_controls(request.clone()).await)
        .await
}

/// Freezes the fleet, and returns only once every reconciler has stopped writing.
pub async fn freeze(global: &Global) -> Result<()> {
    let controls = set_frozen(true, global).await?;
    global.output.print(&controls, || {
        "frozen: nothing is written to any member".into()
    })
}

pub async fn unfreeze(global: &Global) -> Result<()> {
    let controls = set_frozen(false, global).await?;
    global.output.print(&controls, || "unfrozen".into())
}

/// Stores `frozen`, and waits for the reconcilers to confirm a freeze.
async fn set_frozen(frozen: bool, global: &Global) -> Result<v1::Controls> {
    let api = ApiClient::open(global)?;
    let wanted = v1::Controls {
        frozen,
        ..Default::default()
    };
    let mut controls = set(&api, "frozen", wanted).await?;
    let confirmed = async {
        while controls.frozen && !controls.freeze_confirmed {
            tokio::time::sleep(Duration::from_millis(250)).await;
            controls = get(&api).await?;
        }
        anyhow::Ok(())
    };
    let Ok(result) = tokio::time::timeout(CONFIRMATION_TIMEOUT, confirmed).await else {
        bail!(
            "the freeze is stored, but not every reconciler has confirmed it; `skerry doctor` checks them"
        );
    };
    result?;
    ensure!(
        controls.frozen == frozen,
        "someone has unfrozen the fleet meanwhile"
    );
    Ok(controls)
}

pub async fn failover(Failover::Proceed { clusters }: Failover, global: &Global) -> Result<()> {
    let request = v1::ProceedFailoverRequest {
        clusters: clusters.iter().map(ToString::to_string).collect(),
    };
    let api = ApiClient::open(global)?;
    let reply = api
        .call(async |client| client.controls().proceed_failover(request.clone()).await)
        .await?;
    global
        .output
        .print(&reply, || match text::list_up_to(&reply.clusters, 10) {
            names if names.is_empty() => "no failover is stopped".into(),
            names => format!("failover from {names} goes ahead"),
        })
}

pub async fn retention(Retention { period, decisions }: Retention, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    let mut retention = get(&api).await?.retention.unwrap_or_default();
    if period.is_some() || decisions.is_some() {
        if let Some(period) = period {
            retention.period = Some(period.0.unsigned_abs().into());
        }
        if let Some(decisions) = decisions {
            retention.decisions = decisions;
        }
        let controls = v1::Controls {
            retention: Some(retention),
            ..Default::default()
        };
        set(&api, "retention", controls).await?;
    }
    global.output.print(&retention, || {
        let period = match retention.period.unwrap_or_default().seconds {
            seconds if seconds > 0 && seconds % 86_400 == 0 => format!("{}d", seconds / 86_400),
            seconds => format!("{seconds}s"),
        };
        format!(
            "history is kept for {period}, and at least {} of each application",
            text::count(retention.decisions, "decision")
        )
    })
}
