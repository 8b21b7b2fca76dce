//! Follows Skerry and the hub's Secrets, and makes due the resources whose status may have changed.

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

use crate::{Connect, Hub, kind::Kind};

const POLL: Duration = Duration::from_secs(5);
/// Polls in a row that fail before every resource is looked at, and so stops saying that it is ready.
const PATIENCE: usize = 3;

pub(crate) async fn run(hub: Arc<Hub>, connect: Connect, probes: Probes) {
    let statuses = async {
        let mut cursor = String::new();
        loop {
            _ = hub.follow_statuses(&mut cursor).await;
            sleep(Duration::from_secs(1)).await;
        }
    };
    let clusters = async {
        let mut cursor = String::new();
        loop {
            _ = hub.follow_clusters(&mut cursor).await;
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::join!(
        statuses,
        clusters,
        hub.follow_secrets(),
        hub.poll(connect, probes)
    );
}

impl Hub {
    fn touch_application(&self, status: &str) {
        let Ok(id) = resource::parse_owner(status, "status") else {
            return;
        };
        for kind in [Kind::Application, Kind::FleetDeployment] {
            self.queues[&kind].touch(Some(id.namespace.as_str()), id.name.as_str());
        }
    }

    async fn follow_statuses(&self, cursor: &mut String) -> Result<(), Status> {
        let (client, request) = (
            self.skerry.lock().clone(),
            v1::WatchStatusesRequest {
                cursor: cursor.clone(),
                ..Default::default()
            },
        );
        let mut batches = client
            .statuses()
            .watch_statuses(request)
            .await?
            .into_inner();
        while let Some(batch) = batches.message().await? {
            let position = batch.position.unwrap_or_default();
            // The database may have been restored, and then lack anything.
            self.queues
                .values()
                .filter(|_| position.reset)
                .for_each(|queue| queue.touch_where(|_| true));
            batch
                .statuses
                .iter()
                .map(|it| &it.name)
                .chain(&batch.removed)
                .for_each(|name| self.touch_application(name));
            *cursor = position.cursor;
        }
        Ok(())
    }

    async fn follow_clusters(&self, cursor: &mut String) -> Result<(), Status> {
        let (client, request) = (
            self.skerry.lock().clone(),
            v1::WatchClustersRequest {
                cursor: cursor.clone(),
            },
        );
        let mut batches = client
            .clusters()
            .watch_clusters(request)
            .await?
            .into_inner();
        while let Some(batch) = batches.message().await? {
            for name in batch
                .clusters
                .iter()
                .map(|it| &it.name)
                .chain(&batch.removed)
            {
                let name = name.trim_start_matches("clusters/");
                self.queues[&Kind::Cluster].touch(None, name);
                self.settings.inventory.iter().for_each(|it| {
                    self.queues[&Kind::ClusterProfile].touch(Some(&it.namespace), name)
                });
            }
            *cursor = batch.position.unwrap_or_default().cursor;
        }
        Ok(())
    }

    async fn follow_secrets(&self) {
        let secrets =
            Api::<PartialObjectMeta<Secret>>::namespaced(self.kube.clone(), &self.settings.home);
        let mut changed = watcher(secrets, watcher::Config::default())
            .default_backoff()
            .applied_objects()
            .boxed();
        while let Some(secret) = changed.next().await {
            match secret.map(|it| it.name_any()) {
                Ok(name) => self.queues[&Kind::Cluster]
                    .touch_where(|it| it.data["spec"]["credential"]["secretName"] == name),
                Err(error) => tracing::warn!(%error, "cannot watch Secrets"),
            }
        }
    }

    async fn unknown(&self) -> Result<BTreeSet<String>, Status> {
        let (client, mut names) = (self.skerry.lock().clone(), BTreeSet::new());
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
            names.extend(page.statuses.into_iter().map(|it| it.name));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(names);
            }
        }
    }

    /// A status expires with no event, and a Skerry that is down sends none.
    async fn poll(&self, connect: Connect, probes: Probes) {
        let (mut known, mut failures) = (BTreeSet::new(), 0);
        for turn in 1.. {
            let unknown = timeout(2 * POLL, self.unknown()).await;
            match unknown.unwrap_or_else(|_| Err(Status::deadline_exceeded("there is no answer"))) {
                Ok(unknown) => {
                    unknown
                        .symmetric_difference(&known)
                        .for_each(|name| self.touch_application(name));
                    (known, failures) = (unknown, 0);
                }
                Err(status) => {
                    tracing::warn!(error = status.message(), "cannot use Skerry");
                    failures += 1;
                    self.queues
                        .values()
                        .filter(|_| failures == PATIENCE)
                        .for_each(|queue| queue.touch_where(|_| true));
                    match connect() {
                        Ok(mut all) => *self.skerry.lock() = all.swap_remove(turn % all.len()),
                        Err(error) => tracing::warn!(
                            error = format!("{error:#}"),
                            "cannot read the config file"
                        ),
                    }
                }
            }
            probes.set_ready(failures == 0).await;
            sleep(POLL).await;
        }
    }
}
