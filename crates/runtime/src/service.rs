//! What a service gives the runtime, and what it gets.

use std::fmt;

use futures::{Stream, StreamExt, future::BoxFuture};
use skerry_store::{Keyring, Store};
use tokio_util::sync::CancellationToken;
use tonic::service::RoutesBuilder;

use crate::{Peers, ReplyStream, ServiceError, ShardLease, StartError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Component {
    ClusterWatcher,
    Planner,
    Reconciler,
    StatusAggregator,
}

impl Component {
    pub const ALL: [Self; 4] = [
        Self::ClusterWatcher,
        Self::Planner,
        Self::Reconciler,
        Self::StatusAggregator,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ClusterWatcher => "cluster-watcher",
            Self::Planner => "planner",
            Self::Reconciler => "reconciler",
            Self::StatusAggregator => "status-aggregator",
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

pub struct Context {
    pub store: Store,
    pub peers: Peers,
    pub(crate) keyring: Option<Keyring>,
    /// The public API. It is served on both listeners.
    pub public: RoutesBuilder,
    /// The API for other services. It is served only on the internal listener.
    pub internal: RoutesBuilder,
}

impl Context {
    /// Only the services that seal or unseal need the operator's key.
    pub fn vault(&self, role: Component) -> Result<Keyring, StartError> {
        self.keyring.clone().ok_or(StartError::NoKey(role))
    }
}

pub struct Service {
    /// Runs for as long as the process does.
    pub background: BoxFuture<'static, ()>,
    /// Does the work of the shards that are held. It is dropped when the leases lapse, and started again if it ends.
    pub work: Work,
}

pub(crate) type Work =
    Box<dyn Fn(ShardLease) -> BoxFuture<'static, Result<(), ServiceError>> + Send + Sync>;

/// Ends a reply stream on shutdown, in a way that tells the client to resume elsewhere.
pub(crate) fn until<T: Send + 'static>(
    shutdown: CancellationToken,
    stream: impl Stream<Item = Result<T, ServiceError>> + Send + 'static,
) -> ReplyStream<T> {
    let goodbye = futures::stream::once(async {
        Err(ServiceError::Unavailable(
            "this replica is shutting down".into(),
        ))
    });
    stream
        .take_until(shutdown.cancelled_owned())
        .chain(goodbye)
        .map(|item| item.map_err(Into::into))
        .boxed()
}
