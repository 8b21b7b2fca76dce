//! Elects one of a hub's replicas by a Kubernetes Lease, with the rules and the timings of
//! client-go's `leaderelection`.
//!
//! Every write names the `resourceVersion` that was read, so two replicas cannot both win. Each
//! replica times the Lease on its own clock, so the nodes' clocks need not agree. The crates that
//! work with this version of kube do neither.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{Api, api::PostParams};
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// Another replica takes a Lease that it has seen unchanged for this long.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// The leader stops if it has not renewed the Lease for this long, and so before another starts.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);

/// This replica's part in the election.
pub(crate) struct Election {
    leases: Api<Lease>,
    name: String,
    /// This replica's name in the Lease.
    identity: String,
    /// The Lease's `resourceVersion` when it was last read, and when that was first seen.
    observed: (Option<String>, Instant),
    /// When this replica last began a write of the Lease that succeeded.
    renewed_at: Instant,
}

impl Election {
    pub fn new(leases: Api<Lease>, name: String, identity: String) -> Self {
        Self {
            leases,
            name,
            identity,
            observed: (None, Instant::now()),
            renewed_at: Instant::now(),
        }
    }

    /// Completes when this replica becomes the leader. Meanwhile it tells `on_attempt` whether the
    /// Lease can be used.
    pub async fn until_won(&mut self, on_attempt: impl AsyncFn(bool)) {
        loop {
            match self.attempt(Instant::now() + RENEW_DEADLINE).await {
                Some(true) => return,
                outcome => on_attempt(outcome.is_some()).await,
            }
            sleep(RETRY_PERIOD).await;
        }
    }

    /// Renews the Lease, and completes once this replica may no longer be the leader.
    pub async fn until_lost(&mut self) {
        loop {
            sleep(RETRY_PERIOD).await;
            let deadline = self.renewed_at + RENEW_DEADLINE;
            if Instant::now() >= deadline || self.attempt(deadline).await == Some(false) {
                return;
            }
        }
    }

    /// Lets another replica take over at once. If that fails, the Lease runs out by itself.
    pub async fn resign(self) {
        let release = async {
            let mut lease = self.leases.get(&self.name).await?;
            let holder = &mut lease.spec.get_or_insert_default().holder_identity;
            if holder.as_ref() == Some(&self.identity) {
                *holder = None;
                self.leases
                    .replace(&self.name, &PostParams::default(), &lease)
                    .await?;
            }
            kube::Result::<()>::Ok(())
        };
        _ = timeout(RETRY_PERIOD, release).await;
    }

    /// Returns whether this replica now holds the Lease, or `None` if that could not be learned.
    async fn attempt(&mut self, deadline: Instant) -> Option<bool> {
        let error = match timeout_at(deadline, self.acquire_or_renew()).await {
            Ok(Ok(is_leader)) => return Some(is_leader),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the API server does not answer".to_owned(),
        };
        tracing::warn!(lease = self.name, error, "cannot take or renew the Lease");
        None
    }

    async fn acquire_or_renew(&mut self) -> kube::Result<bool> {
        let started = Instant::now();
        let mut lease = self.leases.get_opt(&self.name).await?.unwrap_or_default();
        if self.observed.0 != lease.metadata.resource_version {
            self.observed = (lease.metadata.resource_version.clone(), Instant::now());
        }

        let now = MicroTime(Timestamp::now());
        let spec = lease.spec.get_or_insert_default();
        let holder = spec.holder_identity.take().unwrap_or_default();
        if holder != self.identity {
            if !holder.is_empty() && self.observed.1.elapsed() < LEASE_DURATION {
                return Ok(false);
            }
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count + 1));
        }
        spec.holder_identity = Some(self.identity.clone());
        spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
        spec.renew_time = Some(now);

        let options = PostParams::default();
        if lease.metadata.resource_version.is_some() {
            self.leases.replace(&self.name, &options, &lease).await?;
        } else {
            lease.metadata.name = Some(self.name.clone());
            self.leases.create(&options, &lease).await?;
        }
        self.renewed_at = started;
        Ok(true)
    }
}
