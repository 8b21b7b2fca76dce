//! What a service gets from the runtime as it is built, and what it gives the runtime to run.

use futures::future::BoxFuture;
use skerry_store::{Keyring, Store};
use tonic::service::RoutesBuilder;

use crate::{Component, Peers, StartError, sharding::shard_lease::Work};

/// Builds a service, and adds its routes to the context.
pub type Build = Box<dyn FnOnce(&mut Context) -> Result<Service, StartError>>;

/// What the services in one process share.
pub struct Context {
    /// The database, on the pool of connections that serves calls.
    pub store: Store,
    pub peers: Peers,
    pub(super) keyring: Option<Keyring>,
    /// The public API. It is served on both listeners.
    pub public: RoutesBuilder,
    /// The API for other services. It is served only on the internal listener.
    pub internal: RoutesBuilder,
}

impl Context {
    /// The keys to stored secrets. It fails if the process was given no encryption key, which only
    /// the services that encrypt or decrypt need.
    pub fn keyring(&self, component: Component) -> Result<Keyring, StartError> {
        self.keyring.clone().ok_or(StartError::NoKey(component))
    }
}

/// The tasks of one service.
pub struct Service {
    /// Runs for as long as the process does.
    pub background: BoxFuture<'static, ()>,
    /// Does the work of the shards (fixed parts of the applications or clusters) that are leased to
    /// this process. It is dropped when the leases lapse, and started again if it ends.
    pub work: Work,
}
