//! Keeps this process's replicas alive in the database, and tells each which shards it holds.

use std::{sync::Arc, time::Duration};

use skerry_store::{
    Store,
    leases::{Leases, Replica, ReplicaMode},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use crate::{Component, Peers, probes::Probes};

const EVERY: Duration = Duration::from_secs(2);
/// How long a silent replica keeps its shards.
const TTL: Duration = Duration::from_secs(8);
/// Work stops a second before a lease that could not be renewed runs out.
const TRUSTED_FOR: Duration = Duration::from_secs(7);
/// After a lapse, time for the calls that piled up meanwhile to be refused.
const QUARANTINE: Duration = Duration::from_secs(1);

/// `None` while the leases cannot be renewed.
pub(crate) type LeaseWatch = watch::Receiver<Option<Leases>>;

pub(crate) struct Heartbeat {
    store: Store,
    peers: Peers,
    probes: Probes,
    replicas: Vec<(Replica, watch::Sender<Option<Leases>>)>,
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

    pub fn enrol(&mut self, role: Component, process: &Replica) -> LeaseWatch {
        let (id, (sender, held)) = (hex::encode(rand::random::<[u8; 8]>()), watch::channel(None));
        self.replicas.push((
            Replica {
                id,
                service: role.name().into(),
                ..process.clone()
            },
            sender,
        ));
        held
    }

    pub async fn run(self: Arc<Self>, mut duty: watch::Receiver<ReplicaMode>) {
        let mut valid_until = Instant::now() + TRUSTED_FOR;
        loop {
            let present = *duty.borrow_and_update();
            let renewal = timeout_at(valid_until, self.renew(present)).await.ok();
            let Some((renewed, leases)) = renewal.filter(|_| Instant::now() < valid_until) else {
                self.publish(Vec::new());
                self.probes.set_ready(false).await;
                sleep(QUARANTINE).await;
                valid_until = Instant::now() + TRUSTED_FOR;
                continue;
            };
            valid_until = renewed + TRUSTED_FOR;
            self.store.commit_until(valid_until.into_std());
            self.publish(leases);
            let is_leaving = *duty.borrow() == ReplicaMode::Leaving;
            self.probes.set_ready(!is_leaving).await;
            _ = timeout_at(renewed + EVERY, self.peers.refresh()).await;
            _ = timeout_at(renewed + EVERY, duty.changed()).await;
        }
    }

    /// Tries until it works, and returns when that attempt began.
    async fn renew(&self, duty: ReplicaMode) -> (Instant, Vec<Leases>) {
        let attempt = async || {
            let (began, mut leases) = (Instant::now(), Vec::new());
            for (me, _) in &self.replicas {
                leases.push(
                    self.store
                        .heartbeat(
                            &Replica {
                                duty: duty,
                                ..me.clone()
                            },
                            TTL,
                        )
                        .await?,
                );
            }
            skerry_store::Result::Ok((began, leases))
        };
        loop {
            match attempt().await {
                Ok(renewed) => return renewed,
                Err(error) => tracing::warn!(%error, "cannot renew the leases"),
            }
            sleep(EVERY / 2).await;
        }
    }

    fn publish(&self, leases: Vec<Leases>) {
        let mut leases = leases.into_iter();
        for (_, held) in &self.replicas {
            held.send_if_modified(|held| std::mem::replace(held, leases.next()) != *held);
        }
    }

    pub async fn resign(&self) {
        futures::future::join_all(self.replicas.iter().map(|(me, _)| self.store.resign(me))).await;
    }
}
