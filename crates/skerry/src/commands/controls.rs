//! The switches for the whole fleet.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use skerry_api::{FieldMask, v1};
use skerry_model::{ClusterName, duration, text};

use super::pause::CONFIRMATION;
use crate::{args::Global, session::Session};

#[derive(clap::Subcommand)]
pub enum Failover {
    /// Say that unreachable clusters are really down, although most of the fleet is
    Proceed {
        /// With none, all for which failover is stopped
        clusters: Vec<ClusterName>,
    },
}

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

pub async fn get(session: &Session) -> Result<v1::Controls> {
    session
        .call(async |client| {
            client
                .controls()
                .get_controls(v1::GetControlsRequest {})
                .await
        })
        .await
}

async fn set(session: &Session, field: &str, controls: v1::Controls) -> Result<v1::Controls> {
    let update_mask = Some(FieldMask {
        paths: vec![field.into()],
    });
    let request = v1::UpdateControlsRequest {
        controls: Some(controls),
        update_mask,
    };
    session
        .call(async |client| client.controls().update_controls(request.clone()).await)
        .await
}

/// A freeze returns only once every reconciler has stopped writing.
pub async fn freeze(frozen: bool, global: &Global) -> Result<()> {
    let session = Session::open(global)?;
    let mut controls = set(
        &session,
        "frozen",
        v1::Controls {
            frozen,
            ..Default::default()
        },
    )
    .await?;
    let confirmed = async {
        while controls.frozen && !controls.freeze_confirmed {
            tokio::time::sleep(Duration::from_millis(250)).await;
            controls = get(&session).await?;
        }
        anyhow::Ok(())
    };
    let late = |_| {
        anyhow!(
            "the freeze is stored, but not every reconciler has confirmed it; `skerry doctor` checks them"
        )
    };
    tokio::time::timeout(CONFIRMATION, confirmed)
        .await
        .map_err(late)??;
    ensure!(
        controls.frozen == frozen,
        "someone has unfrozen the fleet meanwhile"
    );
    global.output.print(&controls, || {
        if frozen {
            "frozen: nothing is written to any member"
        } else {
            "unfrozen"
        }
        .into()
    })
}

pub async fn failover(Failover::Proceed { clusters }: Failover, global: &Global) -> Result<()> {
    let request = v1::ProceedFailoverRequest {
        clusters: clusters.iter().map(ToString::to_string).collect(),
    };
    let session = Session::open(global)?;
    let reply = session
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
    let session = Session::open(global)?;
    let mut retention = get(&session).await?.retention.unwrap_or_default();
    if period.is_some() || decisions.is_some() {
        retention.period = period
            .map(|period| period.0.unsigned_abs().into())
            .or(retention.period);
        retention.decisions = decisions.unwrap_or(retention.decisions);
        set(
            &session,
            "retention",
            v1::Controls {
                retention: Some(retention),
                ..Default::default()
            },
        )
        .await?;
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
