//! Probes a member, and stores its health when that changes.

use std::time::Duration;

use futures::{Stream, stream};
use jiff::Timestamp;
use skerry_member::Member;
use skerry_model::{ClusterName, cluster::ClusterHealth, shard::Shard, text};
use skerry_runtime::{Fault, Term};

use crate::Watcher;

const INTERVAL: Duration = Duration::from_secs(5);
/// Failures in a row that make a cluster not ready.
const PATIENCE: u32 = 3;
/// Answers in a row that make it ready again. One that answers now and then must not put off a failover for ever.
const PROOF: u32 = 3;

pub(crate) struct Prober {
    pub watcher: Watcher,
    pub term: Term,
    pub member: Member,
    pub name: ClusterName,
    pub identity: String,
    pub stored: ClusterHealth,
}

/// The member answered, after this many failures.
pub(crate) struct Answered {
    pub failures: u32,
}

/// When a member last answered, and how often it had been silent for long enough to kill a watch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Contact {
    pub time: Timestamp,
    pub breaks: u32,
}

impl Prober {
    pub fn answers(self) -> impl Stream<Item = Answered> {
        stream::unfold((self, true, 0), async |(mut prober, first, mut streak)| {
            let mut failures = 0;
            loop {
                if !first || failures > 0 {
                    tokio::time::sleep(INTERVAL.mul_f64(0.9)).await;
                }
                let outcome = prober.probe(first || failures > 0 || !prober.stored.ready).await;
                let answered = outcome.is_ok();
                streak = if answered { PROOF.min(streak + 1) } else { 0 };
                let is_sure = if answered { prober.stored.ready || streak == PROOF } else { failures + 1 >= PATIENCE };
                if is_sure {
                    let stored = prober.store(outcome).await;
                    _ = stored
                        .inspect_err(|error| tracing::warn!(cluster = %prober.name, %error, "cannot store the health"));
                }
                if answered {
                    return Some((Answered { failures }, (prober, false, streak)));
                }
                failures += 1;
            }
        })
    }

    /// The Kubernetes version. An upgrade breaks connections, so it is asked for only after a break.
    async fn probe(&self, ask_version: bool) -> Result<String, String> {
        if self.member.identity().await.map_err(|error| error.to_string())? != self.identity {
            return Err(
                "another cluster now answers at this address; if it was rebuilt, remove it and add it again".into()
            );
        }
        if !ask_version {
            return Ok(self.stored.kubernetes_version.clone());
        }
        self.member.version().await.map_err(|error| error.to_string())
    }

    async fn store(&mut self, outcome: Result<String, String>) -> Result<(), Fault> {
        let mut health = ClusterHealth { ready: outcome.is_ok(), message: String::new(), ..self.stored.clone() };
        match outcome {
            Ok(version) => health.kubernetes_version = version,
            // The first reason stands, since errors that alternate would wake every follower each time.
            Err(_) if !self.stored.ready => return Ok(()),
            Err(message) => health.message = text::foreign(&message),
        }
        if health == self.stored {
            return Ok(());
        }
        if health.ready != self.stored.ready {
            health.since = Timestamp::now();
        }
        let Watcher { store, vault, .. } = &self.watcher;
        let mut tx = store.begin().await?;
        tx.fence(&self.term.leases, [Shard::from(&self.name)].into_iter().collect()).await?;
        if let Some(mut membership) = tx.lock_cluster(vault, &self.name).await?.filter(|m| m.identity == self.identity)
        {
            membership.cluster.health = health.clone();
            tx.put_cluster(vault, &membership).await?;
        }
        tx.commit().await?;
        tracing::info!(cluster = %self.name, ready = health.ready, reason = health.message, "health changed");
        self.stored = health;
        Ok(())
    }
}
