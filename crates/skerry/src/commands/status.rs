use anyhow::Result;
use jiff::Zoned;
use skerry_api::v1;
use skerry_model::{AppId, ClusterName, Name};
use tonic::Code;

use super::{controls, follow::Follower, restore};
use crate::{
    args::Global,
    output::{
        label,
        status::{alerts, counts, detail, document, fleet, headline, state},
        table,
    },
    session::{Refusal, Session, list},
};

#[derive(clap::Args)]
pub struct Args {
    /// The application's name. Without one, a summary of the fleet, over all namespaces
    app: Option<Name>,
    /// Keep printing changes
    #[arg(short, long, requires = "app")]
    watch: bool,
    /// List each object in each cluster, however many there are
    #[arg(long, requires = "app", conflicts_with = "watch")]
    copies: bool,
    /// Only those in this cluster
    #[arg(long, requires = "copies")]
    cluster: Option<ClusterName>,
}

async fn copies(
    session: &Session,
    id: &AppId,
    cluster: Option<ClusterName>,
    global: &Global,
) -> Result<()> {
    let (parent, cluster) = (
        skerry_api::resource::application(id),
        cluster.map(String::from).unwrap_or_default(),
    );
    let copies = list!(
        session,
        statuses.list_copies,
        ListCopiesRequest {
            parent: parent.clone(),
            cluster: cluster.clone()
        },
        copies
    );
    let rows = copies
        .iter()
        .filter_map(|it| Some((label(&it.object), it.copy.as_ref()?)))
        .map(|(object, copy)| {
            [
                copy.cluster.clone(),
                object,
                state(copy.state()),
                counts(copy.replicas),
                copy.message.clone(),
            ]
        });
    global
        .output
        .print(&serde_json::json!({"copies": copies}), || {
            table(["CLUSTER", "OBJECT", "STATE", "READY", "MESSAGE"], rows)
        })
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let session = Session::open(global)?;
    let Some(name) = args.app else {
        let summary = session
            .call(async |client| {
                client
                    .statuses()
                    .get_fleet_summary(v1::GetFleetSummaryRequest::default())
                    .await
            })
            .await?;
        let degraded = v1::ListStatusesRequest {
            states: vec![v1::State::Degraded.into()],
            ..Default::default()
        };
        // The totals are worth having even with the planner down.
        let patience = std::time::Duration::from_secs(5);
        let (controls, differences) = tokio::join!(
            tokio::time::timeout(patience, controls::get(&session)),
            tokio::time::timeout(patience, restore::differences(&session)),
        );
        let mut alerts = alerts(
            controls.ok().and_then(Result::ok),
            &session.statuses(degraded).await?,
        );
        if let Ok(Ok(differences)) = differences {
            alerts.extend(
                restore::summary(&differences)
                    .map(|summary| summary + "; see `skerry restore status`"),
            );
        }
        let mut document = serde_json::json!(summary);
        document["alerts"] = alerts.clone().into();
        let lines = alerts.iter().map(|alert| format!("\nAlert: {alert}"));
        return global
            .output
            .print(&document, || fleet(&summary) + &lines.collect::<String>());
    };
    let id = global.application(&name);
    if args.copies {
        return copies(&session, &id, args.cluster, global).await;
    }
    let mut follower = Follower::new(&session, &id);
    let mut shown = match follower.application().await {
        Ok(application) => follower.current(&application).await?,
        Err(error) => {
            let request = v1::GetStatusRequest {
                name: skerry_api::resource::application(&id),
            };
            let status = session
                .call(async |client| client.statuses().get_status(request.clone()).await)
                .await;
            // An application that the database lacks, or cannot read, has a status that says so.
            let is_unreadable = error
                .downcast_ref::<Refusal>()
                .is_some_and(|it| it.code == Code::FailedPrecondition);
            status
                .ok()
                .filter(|status| status.uid.is_empty() || is_unreadable)
                .ok_or(error)?
        }
    };
    global.output.print(&document(&shown), || {
        detail(&shown)
            + if args.watch {
                "\n\nWatching for changes:"
            } else {
                ""
            }
    })?;
    while args.watch
        && let Some(status) = follower.next().await?
    {
        if (status.update_time, status.state) != (shown.update_time, shown.state) {
            let line = || format!("{}  {}", Zoned::now().strftime("%T"), headline(&status));
            global.output.print(&document(&status), line)?;
            shown = status;
        }
    }
    if args.watch {
        eprintln!("{name}: deleted");
    }
    Ok(())
}
