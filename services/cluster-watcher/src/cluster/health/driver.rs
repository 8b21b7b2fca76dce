//! Does the I/O for the `HealthProber` state machine. It sends the probes to the member cluster,
//! and writes the cluster's health to the database.

use async_stream::stream;
use futures::Stream;
use skerry_member::Error;
use skerry_model::{names::shard::Shard, spec::cluster::ClusterHealth};
use skerry_runtime::{Now, ShardLease};
use skerry_store::Keyring;
use tokio::time::{Instant, sleep_until};

use super::{Action, Answer, Event, HealthProber, ProbeResult, late_probes::LateProbes};
use crate::cluster::retry_watch::WatchedCluster;

/// Carries out the actions of one cluster's prober.
pub(crate) struct ProberDriver {
    pub cluster: WatchedCluster,
    /// The UID of the cluster's `kube-system` namespace, as it was when the cluster was added.
    pub identity: String,
    /// This cluster-watcher's lease on the cluster. A write of the health fails once it is lost.
    pub lease: ShardLease,
    /// Needed because the health is stored in one row with the encrypted credential.
    pub keyring: Keyring,
    pub late_probes: LateProbes,
}

impl ProberDriver {
    /// Probes the cluster for as long as the stream is polled, and yields each time it answers.
    /// `stored` is the cluster's health as the database has it.
    pub fn into_answers(self, stored: ClusterHealth) -> impl Stream<Item = Answer> + Send {
        stream! {
            let mut prober = HealthProber::new(stored, Now::read());
            while let Some(deadline) = prober.next_deadline() {
                sleep_until(deadline).await;
                self.late_probes.record(&self.cluster.name, deadline, Instant::now());
                if let Some(answer) = self.on_timer(&mut prober).await {
                    yield answer;
                }
            }
        }
    }

    /// Carries out the prober's actions until it has none left. Returns the cluster's answer to the
    /// probe, if it gave one.
    async fn on_timer(&self, prober: &mut HealthProber) -> Option<Answer> {
        let mut event = Event::Timer;
        loop {
            event = match prober.handle(event, Now::read())? {
                Action::Probe { ask_version } => Event::Probed(self.probe(ask_version).await),
                Action::StoreHealth(health) => self.store_health(&health).await,
                Action::ReportAnswer(answer) => return Some(answer),
            };
        }
    }

    async fn probe(&self, ask_version: bool) -> ProbeResult {
        match self.try_probe(ask_version).await {
            Ok(result) => result,
            Err(Error::Throttled) => ProbeResult::Throttled,
            Err(Error::Deadline(_))
                if self.late_probes.excuses(&self.cluster.name, Instant::now()) =>
            {
                ProbeResult::Inconclusive
            }
            Err(error) => ProbeResult::Failed(error.to_string()),
        }
    }

    async fn try_probe(&self, ask_version: bool) -> Result<ProbeResult, Error> {
        let member = &self.cluster.member;
        if member.identity().await? != self.identity {
            return Ok(ProbeResult::OtherCluster);
        }
        let mut kubernetes_version = None;
        if ask_version {
            kubernetes_version = Some(member.version().await?);
        }
        Ok(ProbeResult::Answered {
            kubernetes_version,
            failed_watches: self.cluster.failed_watches(),
        })
    }

    /// Returns the event that tells the prober how the write went.
    async fn store_health(&self, health: &ClusterHealth) -> Event {
        let cluster = &self.cluster.name;
        if let Err(error) = self.try_store_health(health).await {
            tracing::warn!(%cluster, %error, "cannot store the health");
            return Event::StoreFailed;
        }
        tracing::info!(%cluster, ready = health.ready, reason = health.message, "health changed");
        Event::HealthStored
    }

    async fn try_store_health(&self, health: &ClusterHealth) -> skerry_store::Result<()> {
        let name = &self.cluster.name;
        let mut tx = self.lease.store.begin().await?;
        let shards = [Shard::from(name)].into_iter().collect();
        tx.fence(&self.lease.leases, shards).await?;
        // The cluster may have been removed, and another added under its name.
        if let Some(mut record) = tx.lock_cluster(&self.keyring, name).await?
            && record.identity == self.identity
        {
            record.cluster.health = health.clone();
            tx.put_cluster(&self.keyring, &record).await?;
        }
        tx.commit().await
    }
}
