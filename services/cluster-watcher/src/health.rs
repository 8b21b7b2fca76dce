//! Probes a member, and stores its health when that changes.

use std::time::Duration;

use futures::{Stream, stream};
use jiff::Timestamp;
use skerry_member::Error;
use skerry_model::{cluster::ClusterHealth, shard::Shard, text};
use skerry_runtime::{ServiceError, ShardLease};
use tokio::time::Instant;

use crate::{Watcher, persist::WatchedCluster};

const INTERVAL: Duration = Duration::from_secs(5);
/// Failures in a row that make a cluster not ready.
const PATIENCE: u32 = 3;
/// Answers in a row that make it ready again. One that answers now and then must not put off a failover for ever.
const PROOF: u32 = 3;

pub(crate) struct Prober {
    pub watcher: Watcher,
    pub term: ShardLease,
    pub source: WatchedCluster,
    pub identity: String,
    pub stored: ClusterHealth,
}

/// The member answered, after this many failures.
pub(crate) struct Answered {
    pub failures: u32,
}

/// When a member last answered, and how often it had been silent for long enough to kill a watch.
#[derive(Clone, Copy)]
pub(crate) struct Contact {
    pub time: Instant,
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
                let outcome = prober
                    .probe(first || failures > 0 || !prober.stored.ready)
                    .await;
                // A member that is only busy is running its pods, and must not be failed over.
                if matches!(outcome, Err(Error::Throttled)) {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
                let answered = outcome.is_ok();
                streak = if answered { PROOF.min(streak + 1) } else { 0 };
                let is_sure = if answered {
                    prober.stored.ready || streak == PROOF
                } else {
                    failures + 1 >= PATIENCE
                };
                if is_sure {
                    let stored = prober.store(outcome).await;
                    _ = stored.inspect_err(
                        |error| tracing::warn!(cluster = %prober.source.cluster, %error, "cannot store the health"),
                    );
                }
                if answered {
                    return Some((Answered { failures }, (prober, false, streak)));
                }
                failures += 1;
            }
        })
    }

    /// The Kubernetes version. An upgrade breaks connections, so it is asked for only after a break.
    async fn probe(&self, ask_version: bool) -> Result<String, Error> {
        if self.source.member.identity().await? != self.identity {
            let why = "another cluster now answers at this address; if it was rebuilt, remove it and add it again";
            return Err(Error::Unreachable(why.into()));
        }
        if ask_version {
            self.source.member.version().await
        } else {
            Ok(self.stored.kubernetes_version.clone())
        }
    }

    async fn store(&mut self, outcome: Result<String, Error>) -> Result<(), ServiceError> {
        let mut health = ClusterHealth {
            ready: outcome.is_ok(),
            message: String::new(),
            ..self.stored.clone()
        };
        match outcome {
            Ok(version) => {
                (health.kubernetes_version, health.failed_watches) =
                    (version, self.source.failed_watches())
            }
            // The first reason stands, since errors that alternate would wake every follower each time.
            Err(_) if !self.stored.ready => return Ok(()),
            Err(error) => {
                (health.message, health.failed_watches) =
                    (text::sanitize(&error.to_string()), Default::default())
            }
        }
        if health == self.stored {
            return Ok(());
        }
        if health.ready != self.stored.ready {
            health.since = Timestamp::now();
        }
        let Watcher { store, vault, .. } = &self.watcher;
        let mut tx = store.begin().await?;
        tx.fence(
            &self.term.leases,
            [Shard::from(&self.source.cluster)].into_iter().collect(),
        )
        .await?;
        if let Some(mut membership) = tx
            .lock_cluster(vault, &self.source.cluster)
            .await?
            .filter(|m| m.identity == self.identity)
        {
            membership.cluster.health = health.clone();
            tx.put_cluster(vault, &membership).await?;
        }
        tx.commit().await?;
        tracing::info!(cluster = %self.source.cluster, ready = health.ready, reason = health.message, "health changed");
        self.stored = health;
        Ok(())
    }
}
