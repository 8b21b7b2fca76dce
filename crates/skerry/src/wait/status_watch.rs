//! Watches one application's status, and opens the watch again whenever it breaks.

use std::time::Duration;

use anyhow::{Result, anyhow};
use skerry_api::{resource, v1};
use skerry_model::AppId;
use tokio::time::timeout;
use tonic::Streaming;

use crate::api_client::ApiClient;

/// A status that is not kept current turns `Unknown` without any event. So a watch that is quiet
/// for this long is opened again, which reads the status afresh.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause before a watch is opened again.
const RECONNECT_DELAY: Duration = Duration::from_millis(100);
/// How long the services may take to publish a status for an application's latest generation.
const CURRENT_STATUS_TIMEOUT: Duration = Duration::from_secs(15);

/// A watch on the status of one application.
pub struct StatusWatch<'a> {
    api: &'a ApiClient,
    id: &'a AppId,
    /// The open stream. It is `None` before the first read, and after the stream broke.
    stream: Option<Streaming<v1::WatchStatusesResponse>>,
}

impl<'a> StatusWatch<'a> {
    pub fn new(api: &'a ApiClient, id: &'a AppId) -> Self {
        Self {
            api,
            id,
            stream: None,
        }
    }

    /// Waits for the next status, which may equal the last. Returns `None` if the application has
    /// no status.
    pub async fn next(&mut self) -> Result<Option<v1::Status>> {
        loop {
            let mut stream = match self.stream.take() {
                Some(stream) => stream,
                None => self.open_stream().await?,
            };
            let Ok(Ok(Some(mut batch))) = timeout(IDLE_TIMEOUT, stream.message()).await else {
                tokio::time::sleep(RECONNECT_DELAY).await;
                continue;
            };
            self.stream = Some(stream);
            let is_full_list = batch.position.is_some_and(|position| position.reset);
            if is_full_list || !batch.statuses.is_empty() || !batch.removed.is_empty() {
                return Ok(batch.statuses.pop());
            }
        }
    }

    async fn open_stream(&self) -> Result<Streaming<v1::WatchStatusesResponse>> {
        let request = v1::WatchStatusesRequest {
            parent: resource::application(self.id),
            detail: true,
            ..Default::default()
        };
        self.api
            .call(async |client| client.statuses().watch_statuses(request.clone()).await)
            .await
    }

    /// Waits for a status that has observed the generation of `application`. An older status could
    /// call the application ready because of a spec that has since been replaced.
    pub async fn current(&mut self, application: &v1::Application) -> Result<v1::Status> {
        let first_current = async {
            loop {
                if let Some(status) = self.next().await?
                    && status.uid == application.uid
                    && status.generation >= application.generation
                {
                    return anyhow::Ok(status);
                }
            }
        };
        match timeout(CURRENT_STATUS_TIMEOUT, first_current).await {
            Ok(result) => result,
            Err(_) => Err(anyhow!(
                "there is no status for the last change to {} yet; are all four services up?",
                self.id.name
            )),
        }
    }
}
