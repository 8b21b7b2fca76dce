//! The background loop that checks the member clusters for work that the database has lost, as it
//! has after a restore from a backup, and suspends the applications that differ. Nothing is written
//! for a suspended application until it is settled which side is right.
//!
//! A timeline is the database's history from one start or restore of Postgres to the next, and its
//! epoch identifies it. Each member is checked once in each timeline. The reconciler writes nothing
//! until the first pass has ended. A member that does not answer holds up no other, and is checked
//! when it returns.

mod members;
mod pass;
mod suspend;

use std::{convert::Infallible, time::Duration};

use skerry_model::{ClusterName, names::shard::Shard, spec::cluster::Cluster};
use skerry_runtime::{
    Peers, ServiceError, ShardLease,
    telemetry::metrics::{GaugeGuard, Gauges},
    watch::{self, Reflector},
};
use skerry_store::Tx;
use tokio::time::{MissedTickBehavior, interval};

/// Only the planner replica that holds this shard checks the members.
const LEADER_SHARD: Shard = Shard(0);
/// How often the checker looks for members to check.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The gauge that `run` keeps at the number of applications that differ.
pub(crate) fn differences_gauge() -> Gauges<1> {
    Gauges::named([(
        "skerry_restore_differences",
        "Applications that differ from a restored database.",
    )])
}

/// Checks the members whenever this replica holds the leader's shard.
pub(crate) async fn run(peers: Peers, gauge: Gauges<1>, mut lease: ShardLease) -> Infallible {
    loop {
        if !lease.shards.has(LEADER_SHARD) {
            lease.changed().await;
            continue;
        }
        let checker = Checker {
            peers: peers.clone(),
            lease: lease.clone(),
        };
        let shard_lost = async { while lease.changed().await.has(LEADER_SHARD) {} };
        tokio::select! {
            () = shard_lost => {}
            never = checker.run(&gauge) => match never {},
        }
    }
}

/// Checks the members, for as long as this replica is the leader.
struct Checker {
    /// The cluster-watcher lists the clusters, and the reconciler reads them.
    peers: Peers,
    /// The lease on the leader's shard, with the database connections that go with it.
    lease: ShardLease,
}

/// The registered clusters, as the cluster-watcher lists them.
struct ClusterList {
    /// The timeline in which this listing began. `None` until the timeline has been read.
    epoch: Option<u64>,
    reflector: Reflector<ClusterName, Cluster>,
}

impl ClusterList {
    fn new(peers: &Peers, epoch: Option<u64>) -> Self {
        Self {
            epoch,
            reflector: Reflector::new(watch::clusters(peers)),
        }
    }

    fn has_synced(&self) -> bool {
        self.reflector.cache.cursor.is_some()
    }
}

impl Checker {
    async fn run(&self, gauge: &Gauges<1>) -> Infallible {
        let gauge = gauge.guard();
        let mut clusters = ClusterList::new(&self.peers, None);
        let mut last_error = String::new();
        let mut ticks = interval(CHECK_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let had_synced = clusters.has_synced();
            tokio::select! {
                _ = ticks.tick() => {}
                _ = clusters.reflector.changed() => {
                    // The reconciler is waiting for the first pass, so that begins as soon as the
                    // clusters are listed. Any other change waits for the next tick.
                    let has_just_synced = !had_synced && clusters.has_synced();
                    if !has_just_synced {
                        continue;
                    }
                }
            }
            match self.check(&mut clusters, &gauge).await {
                Ok(()) => last_error.clear(),
                Err(error) if error.to_string() == last_error => {}
                Err(error) => {
                    last_error = error.to_string();
                    tracing::warn!(
                        error = last_error,
                        "cannot check the members for lost work; still trying"
                    );
                }
            }
        }
    }

    /// One round: updates the gauge, checks the members that need it, and forgets the differences
    /// that users have settled.
    async fn check(
        &self,
        clusters: &mut ClusterList,
        gauge: &GaugeGuard<1>,
    ) -> Result<(), ServiceError> {
        let store = &self.lease.store;
        let history = store.timelines().await?;
        gauge.set([store.suspensions().await?.len()]);
        let epoch = Some(history.present.epoch);
        if clusters.epoch != epoch {
            // A restore may have brought back clusters that had been removed, so list them again.
            *clusters = ClusterList::new(&self.peers, epoch);
        }
        if clusters.has_synced() {
            self.check_members(&history, &clusters.reflector.cache.items)
                .await?;
        }
        self.forget_settled_differences().await
    }

    /// Begins a transaction, or fails if this replica no longer holds the leader's shard.
    async fn begin_as_leader(&self) -> Result<Tx, ServiceError> {
        let mut tx = self.lease.store.begin().await?;
        tx.fence(&self.lease.leases, [LEADER_SHARD].into_iter().collect())
            .await?;
        Ok(tx)
    }
}
