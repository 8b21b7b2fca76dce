//! Runs a service's work for as long as its replica can renew its leases, and tells the work which
//! shards it holds.
//!
//! A replica is one process that runs one of Skerry's services. A shard is one of 64 fixed parts of
//! the applications, or of the clusters. The database leases each shard of a service to one replica
//! at a time.

use std::time::Duration;

use futures::future::BoxFuture;
use prometheus::{HistogramTimer, IntGauge};
use skerry_model::names::shard::Shards;
use skerry_store::{Store, leases::Leases};
use tokio::time::{Instant, sleep};

use super::heartbeat::LeaseWatch;
use crate::{
    Component, ServiceError,
    telemetry::{metrics::METRICS, probes::Liveness, work_health::WorkHealth},
};

/// How long work that has ended with an error waits to be started again.
const RESTART_DELAY: Duration = Duration::from_secs(1);

/// Starts a service's work loop.
pub(crate) type Work =
    Box<dyn Fn(ShardLease) -> BoxFuture<'static, Result<(), ServiceError>> + Send + Sync>;

/// What a service's work is given for one unbroken period in which its replica renews its leases.
/// Shards may come and go in that period, and there may be none.
#[derive(Clone)]
pub struct ShardLease {
    /// The shards that are held, as of the last call of `changed`.
    pub shards: Shards,
    /// The leases on those shards, with which a transaction checks that no other replica has taken
    /// them over.
    pub leases: Leases,
    /// The database, on a pool of connections that calls do not use.
    pub store: Store,
    component: Component,
    lease_watch: LeaseWatch,
    liveness: Liveness,
    backlog: IntGauge,
    health: WorkHealth,
}

impl ShardLease {
    /// Waits until the shards change, and returns those that have been held throughout. Cancelling
    /// this loses nothing.
    pub async fn changed(&mut self) -> Shards {
        let Some(leases) = wait_for_leases(&mut self.lease_watch, Some(&self.leases)).await else {
            // The heartbeat is gone, so the shards will never change again.
            return std::future::pending().await;
        };
        let kept = leases.kept_since(&self.leases);
        self.shards = leases.shards();
        self.leases = leases;
        self.report_shards();
        kept
    }

    /// Tells the liveness probe that the work is not stuck, and exports how much of it is waiting.
    pub fn report_backlog(&self, backlog: usize) {
        *self.liveness.lock() = Some(Instant::now());
        self.backlog.set(backlog as i64);
    }

    /// Logs and counts an error that the work will retry by itself. `skerry doctor` names an error
    /// that recurs.
    pub fn report_error(&self, error: &ServiceError) {
        let service = self.component.name();
        tracing::warn!(service, %error, "some work failed, and will be tried again");
        METRICS.work_errors.with_label_values(&[service]).inc();
        self.health
            .record(self.component, error.to_string(), Instant::now());
    }

    /// Times one piece of work, until the timer is dropped.
    pub fn start_work_timer(&self) -> HistogramTimer {
        let service = self.component.name();
        METRICS
            .work_duration
            .with_label_values(&[service])
            .start_timer()
    }

    fn report_shards(&self) {
        let service = self.component.name();
        let shards = self.shards.iter().count();
        METRICS
            .shards
            .with_label_values(&[service])
            .set(shards as i64);
        tracing::info!(service, shards, "working");
    }
}

/// Waits until the replica has leases other than `known`. Returns `None` if the heartbeat is gone.
async fn wait_for_leases(watch: &mut LeaseWatch, known: Option<&Leases>) -> Option<Leases> {
    let is_new = |held: &Option<Leases>| held.is_some() && held.as_ref() != known;
    let held = watch.wait_for(is_new).await.ok()?;
    held.clone()
}

/// The task that starts, stops and restarts one service's work.
pub(crate) struct WorkRunner {
    pub component: Component,
    pub store: Store,
    pub lease_watch: LeaseWatch,
    pub liveness: Liveness,
    pub health: WorkHealth,
}

impl WorkRunner {
    /// Starts `work` whenever the replica has leases, and drops it when they lapse.
    pub async fn run(mut self, work: Work) {
        let service = self.component.name();
        let backlog = METRICS.backlog.with_label_values(&[service]);
        let restarts = METRICS.work_restarts.with_label_values(&[service]);
        // Export a zero now. Prometheus sees no increase in a counter that first appears as 1.
        METRICS.work_errors.with_label_values(&[service]).reset();
        loop {
            *self.liveness.lock() = None;
            backlog.set(0);
            METRICS.shards.with_label_values(&[service]).set(0);
            let Some(leases) = wait_for_leases(&mut self.lease_watch, None).await else {
                return;
            };
            let lease = ShardLease {
                shards: leases.shards(),
                leases,
                store: self.store.clone(),
                component: self.component,
                lease_watch: self.lease_watch.clone(),
                liveness: self.liveness.clone(),
                backlog: backlog.clone(),
                health: self.health.clone(),
            };
            lease.report_shards();
            lease.report_backlog(0);
            let outcome = tokio::select! {
                biased;
                _ = self.lease_watch.wait_for(Option::is_none) => Ok(()),
                outcome = work(lease) => outcome,
            };
            if let Err(error) = outcome {
                restarts.inc();
                self.health
                    .record(self.component, error.to_string(), Instant::now());
                tracing::warn!(service, %error, "starting the work again");
                sleep(RESTART_DELAY).await;
            }
        }
    }
}
