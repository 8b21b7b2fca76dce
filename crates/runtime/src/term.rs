//! Runs a service's work for as long as it can renew its leases.

use std::time::Duration;

use prometheus::{HistogramTimer, IntGauge};
use skerry_model::names::shard::Shards;
use skerry_store::{Store, leases::Leases};
use tokio::time::{Instant, sleep};

use crate::{
    Component, ServiceError, heartbeat::LeaseWatch, metrics::SHARED, probes::Liveness,
    service::Work, work_health::WorkHealth,
};

/// A stretch of time in which a replica is in good standing. Shards may come and go in it, and there may be none.
#[derive(Clone)]
pub struct ShardLease {
    pub shards: Shards,
    pub leases: Leases,
    /// On connections that calls do not use.
    pub store: Store,
    role: Component,
    held: LeaseWatch,
    pulse: Liveness,
    backlog: IntGauge,
    health: WorkHealth,
}

impl ShardLease {
    /// Waits until the shards change, and returns those that have stayed. Cancelling this loses nothing.
    pub async fn changed(&mut self) -> Shards {
        let is_other =
            |held: &Option<Leases>| held.as_ref().is_some_and(|leases| *leases != self.leases);
        let Some(leases) = self
            .held
            .wait_for(is_other)
            .await
            .ok()
            .and_then(|held| held.clone())
        else {
            return std::future::pending().await;
        };
        let kept = leases.kept_since(&self.leases);
        (self.shards, self.leases) = (leases.shards(), leases);
        self.announce();
        kept
    }

    /// Shows that the work is not stuck, and how much of it is waiting.
    pub fn report(&self, backlog: usize) {
        *self.pulse.lock() = Some(Instant::now());
        self.backlog.set(backlog as i64);
    }

    /// Logs and counts an error after which the work goes on, and tries again. `skerry doctor` names one that recurs.
    pub fn report_error(&self, error: &ServiceError) {
        tracing::warn!(service = self.role.name(), %error, "some work failed, and will be tried again");
        SHARED.errors.with_label_values(&[self.role.name()]).inc();
        self.health
            .record(self.role, error.to_string(), Instant::now());
    }

    /// Times one piece of work, until it is dropped.
    pub fn time(&self) -> HistogramTimer {
        SHARED
            .work
            .with_label_values(&[self.role.name()])
            .start_timer()
    }

    fn announce(&self) {
        let shards = self.shards.iter().count();
        SHARED
            .shards
            .with_label_values(&[self.role.name()])
            .set(shards as i64);
        tracing::info!(service = self.role.name(), shards, "working");
    }
}

pub(crate) async fn work(
    role: Component,
    work: Work,
    store: Store,
    mut held: LeaseWatch,
    pulse: Liveness,
    health: WorkHealth,
) {
    let label = [role.name()];
    let (backlog, restarts) = (
        SHARED.backlog.with_label_values(&label),
        SHARED.restarts.with_label_values(&label),
    );
    // A counter that first appears with its first error shows no increase.
    SHARED.errors.with_label_values(&label).reset();
    loop {
        *pulse.lock() = None;
        backlog.set(0);
        SHARED.shards.with_label_values(&label).set(0);
        let Some(leases) = held
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|held| held.clone())
        else {
            return;
        };
        let (store, pulse, backlog) = (store.clone(), pulse.clone(), backlog.clone());
        let term = ShardLease {
            shards: leases.shards(),
            leases,
            store,
            role,
            held: held.clone(),
            pulse,
            backlog,
            health: health.clone(),
        };
        term.announce();
        term.report(0);
        let outcome = tokio::select! {
            biased;
            _ = held.wait_for(Option::is_none) => Ok(()),
            outcome = work(term) => outcome,
        };
        if let Err(error) = outcome {
            restarts.inc();
            health.record(role, error.to_string(), Instant::now());
            tracing::warn!(service = role.name(), %error, "starting the work again");
            sleep(Duration::from_secs(1)).await;
        }
    }
}
