//! Renews the leases of this process's replicas in the database, and tells each replica which
//! shards it holds. A process has one replica for each service that it runs.
//!
//! A shard is one of 64 fixed parts of the applications, or of the clusters. A replica does a
//! shard's work only while it holds the lease on that shard.

use std::{io::ErrorKind, sync::Arc, time::Duration};

use futures::future::join_all;
use skerry_store::{
    Store,
    leases::{Leases, Replica, ReplicaMode},
};
use tokio::{
    net::TcpStream,
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::Peers;
use crate::{Component, Probes};

const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How long a silent replica keeps its shards.
const LEASE_DURATION: Duration = Duration::from_secs(8);
/// How long work goes on without a renewal. It stops a second before the leases run out.
const RENEW_DEADLINE: Duration = Duration::from_secs(7);
/// How long renewal pauses after the leases have lapsed, so that the calls that piled up meanwhile
/// are refused.
const PAUSE_AFTER_LAPSE: Duration = Duration::from_secs(1);

/// A replica whose row expires within this time has missed a renewal.
const OVERDUE_WITHIN: Duration = Duration::from_millis(5500);
/// How long the search for dead replicas may put off this process's own renewal.
const DEAD_REPLICA_TIMEOUT: Duration = Duration::from_millis(300);

/// The leases that one replica holds. It is `None` while they cannot be renewed.
pub(crate) type LeaseWatch = watch::Receiver<Option<Leases>>;

/// The task that renews the leases of all the replicas in this process.
pub(crate) struct Heartbeat {
    store: Store,
    peers: Peers,
    probes: Probes,
    replicas: Vec<LocalReplica>,
}

/// One service's replica in this process.
struct LocalReplica {
    component: Component,
    registration: Replica,
    leases: watch::Sender<Option<Leases>>,
}

/// A renewal that succeeded for every replica.
struct Renewal {
    /// When the attempt began. The leases are counted from then, which errs on the safe side.
    started: Instant,
    /// In the order of `Heartbeat::replicas`.
    leases: Vec<Leases>,
}

impl Heartbeat {
    pub fn new(store: Store, peers: Peers, probes: Probes) -> Self {
        Self {
            store,
            peers,
            probes,
            replicas: Vec::new(),
        }
    }

    /// Adds a replica of `component`, with a random id and the address, token and keys of
    /// `process`.
    pub fn register(&mut self, component: Component, process: &Replica) -> LeaseWatch {
        let registration = Replica {
            id: hex::encode(rand::random::<[u8; 8]>()),
            service: component.name().into(),
            ..process.clone()
        };
        let (leases, lease_watch) = watch::channel(None);
        self.replicas.push(LocalReplica {
            component,
            registration,
            leases,
        });
        lease_watch
    }

    /// Renews the leases at each interval, and at once when `mode` changes.
    pub async fn run(self: Arc<Self>, mut mode: watch::Receiver<ReplicaMode>) {
        let mut valid_until = Instant::now() + RENEW_DEADLINE;
        loop {
            let present_mode = *mode.borrow_and_update();
            let renewal = match timeout_at(valid_until, self.renew(present_mode)).await {
                // A process that was paused can find the renewal done although the deadline is
                // past.
                Ok(renewal) if Instant::now() < valid_until => renewal,
                _ => {
                    self.publish(Vec::new());
                    self.probes.set_ready(false).await;
                    sleep(PAUSE_AFTER_LAPSE).await;
                    valid_until = Instant::now() + RENEW_DEADLINE;
                    continue;
                }
            };
            valid_until = renewal.started + RENEW_DEADLINE;
            self.store.commit_until(valid_until.into_std());
            self.publish(renewal.leases);
            let is_leaving = *mode.borrow() == ReplicaMode::Leaving;
            self.probes.set_ready(!is_leaving).await;

            let next_renewal = renewal.started + RENEW_INTERVAL;
            _ = timeout_at(next_renewal, self.peers.refresh()).await;
            _ = timeout_at(next_renewal, mode.changed()).await;
            if *mode.borrow() == ReplicaMode::Working {
                _ = timeout(DEAD_REPLICA_TIMEOUT, self.remove_dead_replicas()).await;
            }
        }
    }

    /// Frees the shards of each replica of this process's services that has missed a renewal and
    /// whose port is closed, since its process has ended. A replica that is merely slow or cut off
    /// keeps its shards until its leases run out.
    async fn remove_dead_replicas(&self) -> skerry_store::Result<()> {
        for own in &self.replicas {
            if self.peers.working_addresses(own.component).len() < 2 {
                continue;
            }
            let service = own.component.name();
            let overdue = self
                .store
                .replicas_expiring_within(service, OVERDUE_WITHIN)
                .await?;
            for (id, address) in overdue {
                if id == own.registration.id {
                    continue;
                }
                let attempt = TcpStream::connect(&address).await;
                if attempt.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
                    && self
                        .store
                        .remove_overdue_replica(&id, OVERDUE_WITHIN)
                        .await?
                {
                    tracing::warn!(service, address, "a replica has died; taking over its work");
                }
            }
        }
        Ok(())
    }

    /// Tries to renew until it works.
    async fn renew(&self, mode: ReplicaMode) -> Renewal {
        loop {
            match self.try_renew(mode).await {
                Ok(renewal) => return renewal,
                Err(error) => tracing::warn!(%error, "cannot renew the leases"),
            }
            sleep(RETRY_DELAY).await;
        }
    }

    async fn try_renew(&self, mode: ReplicaMode) -> skerry_store::Result<Renewal> {
        let started = Instant::now();
        let mut leases = Vec::new();
        for replica in &self.replicas {
            let registration = Replica {
                duty: mode,
                ..replica.registration.clone()
            };
            leases.push(self.store.heartbeat(&registration, LEASE_DURATION).await?);
        }
        Ok(Renewal { started, leases })
    }

    /// Tells each replica its leases, if they have changed. An empty list says that all have
    /// lapsed.
    fn publish(&self, leases: Vec<Leases>) {
        let mut leases = leases.into_iter();
        for replica in &self.replicas {
            replica.leases.send_if_modified(|held| {
                let former = std::mem::replace(held, leases.next());
                former != *held
            });
        }
    }

    /// Gives up every lease, so that other replicas need not wait for them to run out.
    pub async fn resign(&self) {
        let resignations = self
            .replicas
            .iter()
            .map(|replica| self.store.remove_replica(&replica.registration.id));
        join_all(resignations).await;
    }
}
