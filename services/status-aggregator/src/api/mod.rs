//! The status-aggregator's gRPC services: the public `StatusService`, and the internal
//! `ProgressService`. Any replica can answer, because statuses are read from the database.

mod progress_service;
mod status_service;

use skerry_model::observed::status::Status;
use skerry_runtime::Peers;
use skerry_store::{Store, feed::Feed};

use crate::copies::CopiesClient;

/// Implements both gRPC services.
#[derive(Clone)]
pub(crate) struct StatusApi {
    pub store: Store,
    /// Clients for the other services, and for the other replicas of this one.
    pub peers: Peers,
    /// The changes to the stored statuses, from which watches are served.
    pub statuses: Feed<Status>,
    /// Asks this replica's aggregator for an application's objects in its clusters.
    pub copies: CopiesClient,
}
