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
use skerry_api::client::{
    Bearer, Client, {self},
};
use skerry_model::names::shard::Shard;
use skerry_store::{
    Store,
    leases::{Replica, ReplicaMode},
};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

use crate::{Component, ReplyStream, ServiceError, telemetry, tls};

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
    tls: Mutex<Option<tls::Current>>,
    turn: AtomicUsize,
}

impl Peers {
    pub(crate) fn new(
        store: Store,
        bearer: Bearer,
        tls: Option<tls::Current>,
        shutdown: CancellationToken,
    ) -> Self {
        let (replicas, channels, turn) = Default::default();
        Self(Arc::new(Inner {
            store,
            bearer,
            shutdown,
            replicas,
            read: Instant::now().into(),
            channels,
            tls: tls.into(),
            turn,
        }))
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
            self.0
                .channels
                .lock()
                .retain(|address, _| alive.iter().any(|replica| replica.address == *address));
            self.0
                .replicas
                .send_if_modified(|known| std::mem::replace(known, alive) != *known);
        }
    }

    pub(crate) async fn knows(&self, token_hash: &[u8]) -> bool {
        let known = || {
            self.0
                .replicas
                .borrow()
                .iter()
                .any(|replica| replica.token_hash == token_hash)
        };
        if !known() {
            self.refresh().await;
        }
        known()
    }

    /// Of a service's working replicas.
    pub(crate) fn addresses(&self, role: Component) -> BTreeSet<String> {
        self.on_duty(role, &[ReplicaMode::Working])
    }

    fn on_duty(&self, role: Component, duties: &[ReplicaMode]) -> BTreeSet<String> {
        let replicas = self.0.replicas.borrow();
        let found = replicas
            .iter()
            .filter(|replica| replica.service == role.name() && duties.contains(&replica.duty));
        found.map(|replica| replica.address.clone()).collect()
    }

    pub(crate) fn changes(&self) -> watch::Receiver<Vec<Replica>> {
        self.0.replicas.subscribe()
    }

    pub(crate) fn at(&self, address: &str) -> Result<Client, ServiceError> {
        let (mut channels, mut tls) = (self.0.channels.lock(), self.0.tls.lock());
        let tls = tls.as_mut().map(tls::Current::borrow_and_update);
        if tls.as_ref().is_some_and(|tls| tls.has_changed()) {
            channels.clear();
        }
        if !channels.contains_key(address) {
            let endpoint = client::endpoint(address, tls.and_then(|tls| tls.client.clone()));
            let endpoint = endpoint
                .map_err(|_| ServiceError::Unavailable(format!("{address} is not an address")))?;
            channels.insert(address.into(), endpoint.connect_lazy());
        }
        let traceparent = telemetry::traceparent(&tracing::Span::current())
            .and_then(|parent| parent.parse().ok());
        Ok(Client {
            channel: channels[address].clone(),
            bearer: Bearer {
                traceparent,
                ..self.0.bearer.clone()
            },
        })
    }

    /// The addresses of a service's replicas that have one of these duties, starting from each in turn.
    pub(crate) async fn in_turn(
        &self,
        role: Component,
        duties: &[ReplicaMode],
    ) -> Result<Vec<String>, ServiceError> {
        if self.on_duty(role, duties).is_empty() {
            self.refresh().await;
        }
        let mut addresses = Vec::from_iter(self.on_duty(role, duties));
        let turn = self
            .0
            .turn
            .fetch_add(1, Ordering::Relaxed)
            .checked_rem(addresses.len());
        addresses.rotate_left(
            turn.ok_or_else(|| ServiceError::Unavailable(format!("no {role} is running")))?,
        );
        Ok(addresses)
    }

    /// A client for one of a service's working replicas.
    pub async fn any(&self, role: Component) -> Result<Client, ServiceError> {
        self.at(&self.in_turn(role, &[ReplicaMode::Working]).await?[0])
    }

    /// A client for each of a service's working replicas.
    pub fn each(&self, role: Component) -> Vec<Client> {
        self.addresses(role)
            .iter()
            .filter_map(|address| self.at(address).ok())
            .collect()
    }

    /// A client for the replica that holds a shard.
    pub async fn holder(
        &self,
        role: Component,
        store: &Store,
        shard: Shard,
    ) -> Result<Client, ServiceError> {
        let address = store.holders(role.name()).await?.remove(&shard);
        self.at(&address.ok_or_else(|| {
            ServiceError::Unavailable(format!("no {role} has this in hand; try again"))
        })?)
    }

    /// Makes a stream the reply to a call. It ends when this process shuts down.
    pub fn replies<T: Send + 'static>(
        &self,
        stream: impl Stream<Item = Result<T, ServiceError>> + Send + 'static,
    ) -> ReplyStream<T> {
        crate::service::until(self.0.shutdown.clone(), stream)
    }
}
