//! What a service gives the runtime, and what it gets.

use std::fmt;

use futures::{Stream, StreamExt, future::BoxFuture};
use skerry_store::{Store, Vault};
use tokio_util::sync::CancellationToken;
use tonic::service::RoutesBuilder;

use crate::{Fault, Peers, Replies, StartError, Term};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    ClusterWatcher,
    Planner,
    Reconciler,
    StatusAggregator,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::ClusterWatcher, Self::Planner, Self::Reconciler, Self::StatusAggregator];

    pub fn name(self) -> &'static str {
        match self {
            Self::ClusterWatcher => "cluster-watcher",
            Self::Planner => "planner",
            Self::Reconciler => "reconciler",
            Self::StatusAggregator => "status-aggregator",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

pub struct Context {
    pub store: Store,
    pub peers: Peers,
    pub(crate) vault: Option<Vault>,
    /// The public API. It is served on both listeners.
    pub public: RoutesBuilder,
    /// The API for other services. It is served only on the internal listener.
    pub internal: RoutesBuilder,
}

impl Context {
    /// Only the services that seal or unseal need the operator's key.
    pub fn vault(&self, role: Role) -> Result<Vault, StartError> {
        self.vault.clone().ok_or(StartError::NoKey(role))
    }
}

pub struct Service {
    /// Runs for as long as the process does.
    pub background: BoxFuture<'static, ()>,
    /// Does the work of the shards that are held. It is dropped when the leases lapse, and started again if it ends.
    pub work: Work,
}

pub(crate) type Work = Box<dyn Fn(Term) -> BoxFuture<'static, Result<(), Fault>> + Send + Sync>;

/// Ends a reply stream on shutdown, in a way that tells the client to resume elsewhere.
pub(crate) fn until<T: Send + 'static>(
    shutdown: CancellationToken,
    stream: impl Stream<Item = Result<T, Fault>> + Send + 'static,
) -> Replies<T> {
    let goodbye = futures::stream::once(async { Err(Fault::Unavailable("this replica is shutting down".into())) });
    stream.take_until(shutdown.cancelled_owned()).chain(goodbye).map(|item| item.map_err(Into::into)).boxed()
}
