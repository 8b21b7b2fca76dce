//! `skerry status`: shows how the whole fleet is doing, or one application, or each copy of its
//! objects. A copy is one object as it exists in one cluster.

use std::time::Duration;

use anyhow::Result;
use jiff::Zoned;
use serde_json::json;
use skerry_api::{resource, v1};
use skerry_model::{AppId, ClusterName, Name};
use tokio::time::timeout;
use tonic::Code;

use super::{controls, pods, restore};
use crate::{
    api_client::{ApiClient, error_code, list},
    args::Global,
    output::{
        Format, age, fleet, object_label, print_line,
        status::{counts, detail, document, headline, state},
        table,
    },
    wait::StatusWatch,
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

/// How long the fleet's summary waits for the planner. The totals are worth printing without it.
const PLANNER_TIMEOUT: Duration = Duration::from_secs(5);
const WARNING_TIMEOUT: Duration = Duration::from_secs(3);
/// How many of the applications in trouble the summary names, and how many of the clusters.
const MAX_IN_TROUBLE: i32 = 10;

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    let Some(name) = args.app else {
        return print_fleet(&api, global).await;
    };
    let id = global.application(&name);
    if args.copies {
        return print_copies(&api, &id, args.cluster, global).await;
    }

    let mut watch = StatusWatch::new(&api, &id);
    let status = match api.get_application(&id).await {
        Ok(application) => watch.current(&application).await?,
        Err(error) => status_without_application(&api, &id, error).await?,
    };
    if !args.watch {
        global
            .output
            .print(&document(&status), || detail(&status))?;
        return print_latest_warning(&api, &id, &status, global).await;
    }
    global.output.print(&document(&status), || {
        detail(&status) + "\n\nWatching for changes:"
    })?;
    print_changes(watch, status, global).await?;
    eprintln!("{name}: deleted");
    Ok(())
}

/// Adds, for people, the last warning of the cluster in which the application is worst off. The status
/// has been printed, so a cluster that is slow to answer is not waited for.
async fn print_latest_warning(
    api: &ApiClient,
    id: &AppId,
    status: &v1::Status,
    global: &Global,
) -> Result<()> {
    let is_in_trouble = matches!(status.state(), v1::State::Degraded | v1::State::Failed);
    if !is_in_trouble || global.output != Format::Table {
        return Ok(());
    }
    let mut clusters = status.clusters.iter();
    let Some(worst) = clusters.find(|entry| entry.state == status.state) else {
        return Ok(());
    };
    let cluster = &worst.cluster;
    if let Ok(Ok(Some(event))) =
        timeout(WARNING_TIMEOUT, pods::latest_warning(api, id, cluster)).await
    {
        let subject = object_label(&event.object);
        let age = age(event.time);
        print_line(format!(
            "\nLatest warning in {cluster}, {age} ago: {subject}: {}: {}",
            event.reason, event.message
        ))?;
    }
    Ok(())
}

/// An application that the database lacks, or cannot read, may have a status that says so. This
/// returns that status, or else `error`, which reading the application gave.
async fn status_without_application(
    api: &ApiClient,
    id: &AppId,
    error: anyhow::Error,
) -> Result<v1::Status> {
    let request = v1::GetStatusRequest {
        name: resource::application(id),
    };
    let status = api
        .call(async |client| client.statuses().get_status(request.clone()).await)
        .await;
    let is_unreadable = error_code(&error) == Some(Code::FailedPrecondition);
    match status {
        Ok(status) if status.uid.is_empty() || is_unreadable => Ok(status),
        _ => Err(error),
    }
}

/// Prints a line for each change after the status `shown`, until the application is deleted.
async fn print_changes(
    mut watch: StatusWatch<'_>,
    mut shown: v1::Status,
    global: &Global,
) -> Result<()> {
    while let Some(status) = watch.next().await? {
        if status.update_time == shown.update_time && status.state == shown.state {
            continue;
        }
        let line = || format!("{}  {}", Zoned::now().strftime("%T"), headline(&status));
        global.output.print(&document(&status), line)?;
        shown = status;
    }
    Ok(())
}

/// Prints the fleet's totals, and the alerts that need an operator.
async fn print_fleet(api: &ApiClient, global: &Global) -> Result<()> {
    let request = v1::GetFleetSummaryRequest::default();
    let summary = api
        .call(async |client| client.statuses().get_fleet_summary(request.clone()).await)
        .await?;
    let (controls, differences) = tokio::join!(
        timeout(PLANNER_TIMEOUT, controls::get(api)),
        timeout(PLANNER_TIMEOUT, restore::differences(api))
    );
    let request = v1::ListStatusesRequest {
        states: vec![v1::State::Degraded.into()],
        ..Default::default()
    };
    let degraded = api.statuses(request).await?;

    let mut alerts = fleet::alerts(controls.ok().and_then(Result::ok), &degraded);
    if let Ok(Ok(differences)) = differences
        && let Some(alert) = restore::summary(&differences)
    {
        alerts.push(alert + "; see `skerry restore status`");
    }

    let mut text = fleet::totals(&summary, &not_ready(api, &summary).await);
    for alert in &alerts {
        text += &format!("\nAlert: {alert}");
    }
    let request = v1::ListStatusesRequest {
        states: fleet::TROUBLED.map(Into::into).into(),
        worst_first: true,
        page_size: MAX_IN_TROUBLE,
        ..Default::default()
    };
    let worst = api
        .call(async |client| client.statuses().list_statuses(request.clone()).await)
        .await?;
    text += &fleet::in_trouble(&summary, &worst.statuses);

    let mut document = json!(summary);
    document["inTrouble"] = json!(worst.statuses);
    document["alerts"] = alerts.into();
    global.output.print(&document, || text)
}

/// The first few clusters that are not ready. The totals are worth printing without them, so an error
/// gives none.
async fn not_ready(api: &ApiClient, summary: &v1::FleetSummary) -> Vec<String> {
    let counts = summary.clusters.unwrap_or_default();
    if counts.ready == counts.total {
        return Vec::new();
    }
    let request = v1::ListClustersRequest {
        troubled: true,
        worst_first: true,
        page_size: MAX_IN_TROUBLE,
        ..Default::default()
    };
    let listing = api.call(async |client| client.clusters().list_clusters(request.clone()).await);
    let Ok(Ok(page)) = timeout(WARNING_TIMEOUT, listing).await else {
        return Vec::new();
    };
    let mut names = Vec::new();
    for cluster in page.clusters {
        if !cluster.health.is_some_and(|health| health.ready) {
            names.push(cluster.name.trim_start_matches("clusters/").to_owned());
        }
    }
    names
}

/// Prints each object of the application in each cluster, or only in `cluster`.
async fn print_copies(
    api: &ApiClient,
    id: &AppId,
    cluster: Option<ClusterName>,
    global: &Global,
) -> Result<()> {
    let parent = resource::application(id);
    let cluster = cluster.map(String::from).unwrap_or_default();
    let copies = list!(
        api,
        statuses.list_copies,
        ListCopiesRequest {
            parent: parent.clone(),
            cluster: cluster.clone()
        },
        copies
    );
    let mut rows = Vec::new();
    for entry in &copies {
        if let Some(copy) = &entry.copy {
            rows.push([
                copy.cluster.clone(),
                object_label(&entry.object),
                state(copy.state()),
                counts(copy.replicas),
                copy.message.clone(),
            ]);
        }
    }
    let header = ["CLUSTER", "OBJECT", "STATE", "READY", "MESSAGE"];
    global
        .output
        .print(&json!({"copies": copies}), || table(header, rows))
}
