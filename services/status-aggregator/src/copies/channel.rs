//! Carries queries for an application's copies, which are its objects in each cluster, from the
//! gRPC handlers to the aggregator's loop, whose caches hold the answers.

use std::sync::Arc;

use skerry_api::v1;
use skerry_runtime::ServiceError;
use tokio::sync::{Mutex, mpsc, oneshot};

use super::query::CopiesQuery;

const MAX_QUEUED_REQUESTS: usize = 16;

/// A query, and where its answer goes.
pub(crate) struct CopiesRequest {
    pub query: CopiesQuery,
    pub reply: oneshot::Sender<Result<v1::ListCopiesResponse, ServiceError>>,
}

/// The end of the channel that the gRPC handlers hold.
#[derive(Clone)]
pub(crate) struct CopiesClient(mpsc::Sender<CopiesRequest>);

/// The end of the channel that the loop holds. The loop starts again whenever this replica gains or
/// loses a shard, or fixed part of all applications, and each run of it holds the lock until it
/// ends.
pub(crate) type CopiesRequests = Arc<Mutex<mpsc::Receiver<CopiesRequest>>>;

pub(crate) fn channel() -> (CopiesClient, CopiesRequests) {
    let (sender, receiver) = mpsc::channel(MAX_QUEUED_REQUESTS);
    (CopiesClient(sender), Arc::new(Mutex::new(receiver)))
}

impl CopiesClient {
    /// Sends the query to the loop, and waits for the answer.
    pub async fn list(&self, query: CopiesQuery) -> Result<v1::ListCopiesResponse, ServiceError> {
        let (reply, answer) = oneshot::channel();
        // A failed send drops `reply`, which makes the wait below fail.
        _ = self.0.send(CopiesRequest { query, reply }).await;
        answer.await.map_err(|_| handover_error())?
    }
}

/// The error for a query about an application whose shard is moving between replicas.
pub(crate) fn handover_error() -> ServiceError {
    ServiceError::Unavailable(
        "the application is passing to another status-aggregator; try again".into(),
    )
}
