//! Requeues resources when something other than the resource itself changes: a status or a cluster
//! in Skerry, a Secret that a Cluster names, or whether Skerry answers at all.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, ResourceExt,
    api::PartialObjectMeta,
    runtime::{WatchStreamExt, watcher},
};
use skerry_api::{resource, v1};
use skerry_runtime::Probes;
use tokio::time::{sleep, timeout};
use tonic::Status;

use crate::{context::Hub, kind::Kind, settings::Connect};

const WATCH_RETRY_DELAY: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_secs(5);
const POLL_TIMEOUT: Duration = Duration::from_secs(10);
/// After this many polls in a row have failed, every resource is reconciled, so that none goes on
/// saying that it is ready.
const FAILED_POLLS_BEFORE_RESYNC: usize = 3;

/// Runs every trigger for as long as the hub runs.
pub(crate) async fn run(hub: Arc<Hub>, connect: Connect, probes: Probes) {
    // A watch that fails is resumed from its cursor. It is `poll` that reports an outage.
    let statuses = async {
        let mut cursor = String::new();
        loop {
            _ = watch_statuses(&hub, &mut cursor).await;
            sleep(WATCH_RETRY_DELAY).await;
        }
    };
    let clusters = async {
        let mut cursor = String::new();
        loop {
            _ = watch_clusters(&hub, &mut cursor).await;
            sleep(WATCH_RETRY_DELAY).await;
        }
    };
    tokio::join!(
        statuses,
        clusters,
        watch_secrets(&hub),
        poll(&hub, connect, probes)
    );
}

/// Enqueues the Application or FleetDeployment that a status in Skerry belongs to.
fn enqueue_application(hub: &Hub, status_name: &str) {
    let Ok(id) = resource::parse_owner(status_name, "status") else {
        return;
    };
    for kind in [Kind::Application, Kind::FleetDeployment] {
        hub.queues[&kind].enqueue(Some(id.namespace.as_str()), id.name.as_str());
    }
}

fn enqueue_everything(hub: &Hub) {
    for queue in hub.queues.values() {
        queue.enqueue_all();
    }
}

/// Enqueues each application whose status changes in Skerry, until the stream ends.
async fn watch_statuses(hub: &Hub, cursor: &mut String) -> Result<(), Status> {
    let client = hub.skerry.lock().clone();
    let request = v1::WatchStatusesRequest {
        cursor: cursor.clone(),
        ..Default::default()
    };
    let mut batches = client
        .statuses()
        .watch_statuses(request)
        .await?
        .into_inner();
    while let Some(batch) = batches.message().await? {
        let position = batch.position.unwrap_or_default();
        // A reset may mean that Skerry's database was restored, and it may then lack anything.
        if position.reset {
            enqueue_everything(hub);
        }
        let changed = batch.statuses.iter().map(|status| &status.name);
        for name in changed.chain(&batch.removed) {
            enqueue_application(hub, name);
        }
        *cursor = position.cursor;
    }
    Ok(())
}

/// Enqueues the Cluster and ClusterProfile of each cluster that changes in Skerry, until the stream
/// ends.
async fn watch_clusters(hub: &Hub, cursor: &mut String) -> Result<(), Status> {
    let client = hub.skerry.lock().clone();
    let request = v1::WatchClustersRequest {
        cursor: cursor.clone(),
    };
    let mut batches = client
        .clusters()
        .watch_clusters(request)
        .await?
        .into_inner();
    while let Some(batch) = batches.message().await? {
        let changed = batch.clusters.iter().map(|cluster| &cluster.name);
        for name in changed.chain(&batch.removed) {
            let name = name.trim_start_matches("clusters/");
            hub.queues[&Kind::Cluster].enqueue(None, name);
            if let Some(inventory) = &hub.settings.inventory {
                hub.queues[&Kind::ClusterProfile].enqueue(Some(&inventory.namespace), name);
            }
        }
        *cursor = batch.position.unwrap_or_default().cursor;
    }
    Ok(())
}

/// Enqueues each Cluster whose Secret changes.
async fn watch_secrets(hub: &Hub) {
    let secrets =
        Api::<PartialObjectMeta<Secret>>::namespaced(hub.kube.clone(), &hub.settings.home);
    let mut changed = watcher(secrets, watcher::Config::default())
        .default_backoff()
        .applied_objects()
        .boxed();
    while let Some(secret) = changed.next().await {
        match secret {
            Ok(secret) => {
                let name = secret.name_any();
                hub.queues[&Kind::Cluster].enqueue_where(|cluster| {
                    cluster.data["spec"]["credential"]["secretName"] == name
                });
            }
            Err(error) => tracing::warn!(%error, "cannot watch Secrets"),
        }
    }
}

/// Returns the names of the statuses in Skerry whose state is `Unknown`.
async fn list_unknown_statuses(hub: &Hub) -> Result<BTreeSet<String>, Status> {
    let client = hub.skerry.lock().clone();
    let mut names = BTreeSet::new();
    let mut request = v1::ListStatusesRequest {
        states: vec![v1::State::Unknown.into()],
        page_size: 1000,
        ..Default::default()
    };
    loop {
        let page = client
            .statuses()
            .list_statuses(request.clone())
            .await?
            .into_inner();
        names.extend(page.statuses.into_iter().map(|status| status.name));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(names);
        }
    }
}

/// Polls Skerry for what no watch reports: a status that has expired to `Unknown`, and an outage of
/// Skerry itself. The hub is ready for as long as the last poll succeeded. After a failure it
/// connects afresh, and so rotates through Skerry's addresses.
async fn poll(hub: &Hub, connect: Connect, probes: Probes) {
    let mut previously_unknown = BTreeSet::new();
    let mut failures = 0;
    for attempt in 1.. {
        let listed = match timeout(POLL_TIMEOUT, list_unknown_statuses(hub)).await {
            Ok(listed) => listed,
            Err(_) => Err(Status::deadline_exceeded("there is no answer")),
        };
        match listed {
            Ok(unknown) => {
                for name in unknown.symmetric_difference(&previously_unknown) {
                    enqueue_application(hub, name);
                }
                previously_unknown = unknown;
                failures = 0;
            }
            Err(status) => {
                tracing::warn!(error = status.message(), "cannot use Skerry");
                failures += 1;
                if failures == FAILED_POLLS_BEFORE_RESYNC {
                    enqueue_everything(hub);
                }
                match connect() {
                    Ok(clients) if clients.is_empty() => {}
                    Ok(mut clients) => {
                        *hub.skerry.lock() = clients.swap_remove(attempt % clients.len());
                    }
                    Err(error) => {
                        tracing::warn!(error = format!("{error:#}"), "cannot read the config file");
                    }
                }
            }
        }
        probes.set_ready(failures == 0).await;
        sleep(POLL_INTERVAL).await;
    }
}
