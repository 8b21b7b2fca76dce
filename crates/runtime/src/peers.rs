//! The live replicas of every service, as the database lists them.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::Stream;
use parking_lot::Mutex;
use skerry_api::client::{self, Bearer, Client};
use skerry_store::{Store, leases::Replica};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

use crate::{Fault, Replies, Role};

#[derive(Clone)]
pub struct Peers(Arc<Inner>);

struct Inner {
    store: Store,
    bearer: Bearer,
    shutdown: CancellationToken,
    replicas: watch::Sender<Vec<Replica>>,
    /// When the last reading began.
    read: tokio::sync::Mutex<Instant>,
    channels: Mutex<HashMap<String, Channel>>,
    turn: AtomicUsize,
}

impl Peers {
    pub(crate) fn new(store: Store, bearer: Bearer, shutdown: CancellationToken) -> Self {
        let (replicas, channels, turn) = Default::default();
        Self(Arc::new(Inner { store, bearer, shutdown, replicas, read: Instant::now().into(), channels, turn }))
    }

    /// Reads the list again. Callers that arrive together share one reading, and on an error the old list stands.
    pub(crate) async fn refresh(&self) {
        let asked = Instant::now();
        let mut read = self.0.read.lock().await;
        if *read > asked {
            return;
        }
        tokio::time::sleep_until(*read + Duration::from_millis(50)).await;
        *read = Instant::now();
        if let Ok(alive) = self.0.store.replicas().await {
            self.0.channels.lock().retain(|address, _| alive.iter().any(|replica| replica.address == *address));
            self.0.replicas.send_if_modified(|known| std::mem::replace(known, alive) != *known);
        }
    }

    pub(crate) async fn knows(&self, token_hash: &[u8]) -> bool {
        let known = || self.0.replicas.borrow().iter().any(|replica| replica.token_hash == token_hash);
        if !known() {
            self.refresh().await;
        }
        known()
    }

    pub(crate) fn addresses(&self, role: Role) -> BTreeSet<String> {
        let replicas = self.0.replicas.borrow();
        replicas
            .iter()
            .filter(|replica| replica.service == role.name())
            .map(|replica| replica.address.clone())
            .collect()
    }

    pub(crate) fn changes(&self) -> watch::Receiver<Vec<Replica>> {
        self.0.replicas.subscribe()
    }

    pub(crate) fn at(&self, address: &str) -> Result<Client, Fault> {
        let endpoint =
            client::endpoint(address).map_err(|_| Fault::Unavailable(format!("{address} is not an address")))?;
        let channel = self.0.channels.lock().entry(address.into()).or_insert_with(|| endpoint.connect_lazy()).clone();
        Ok(Client { channel, bearer: self.0.bearer.clone() })
    }

    /// A client for one of a service's replicas, each in turn.
    pub async fn any(&self, role: Role) -> Result<Client, Fault> {
        if self.addresses(role).is_empty() {
            self.refresh().await;
        }
        let addresses = self.addresses(role);
        let turn = self.0.turn.fetch_add(1, Ordering::Relaxed) % addresses.len().max(1);
        self.at(addresses.iter().nth(turn).ok_or_else(|| Fault::Unavailable(format!("no {role} is running")))?)
    }

    /// Makes a stream the reply to a call. It ends when this process shuts down.
    pub fn replies<T: Send + 'static>(
        &self,
        stream: impl Stream<Item = Result<T, Fault>> + Send + 'static,
    ) -> Replies<T> {
        crate::service::until(self.0.shutdown.clone(), stream)
    }
}
