//! Tracks the outages of unreachable clusters, and the stored clocks that count toward failover.
//!
//! A cluster's clock counts how long it has been unreachable. Failover is *held*, and the clock
//! stops, when most clusters are lost at once or when Skerry hears of none, since the fault is then
//! likely Skerry's own.

use std::{sync::Arc, time::Duration};

use skerry_model::{
    plan::failover_clock::{FailoverClock, Outage},
    text,
};
use skerry_placement::fleet::ClusterSnapshot;
use skerry_runtime::Now;

use super::FleetCache;

/// A cache that is younger than this may have heard from no cluster yet, and that does not mean
/// that the cluster-watchers are down.
const STARTUP_GRACE: Duration = Duration::from_secs(3);
const MAX_CLUSTERS_LOGGED: usize = 10;

impl FleetCache {
    /// Decides which outages count toward a failover, and for which failover is held.
    pub(super) fn update_outages(&mut self, now: Now) {
        // How fast a cluster's applications fail over depends on their number, which only the
        // cluster's ledger, the stored list of what each application reserves there, tells.
        if !self.has_read_ledgers {
            return;
        }
        let age = now.instant.saturating_duration_since(self.start_time);
        let is_blind = !self.sees_any_cluster(now) && age > STARTUP_GRACE;
        let confirmed = &self.controls.confirmed_outages;
        let changed = self
            .fleet
            .update_failover_states(is_blind, confirmed, now.timestamp);
        self.record_outage_changes(&changed);
        if !changed.is_empty()
            && let Some((_, hold)) = self.fleet.failover_holds().next()
        {
            let held = self.fleet.failover_holds();
            let names = held.map(|(cluster, _)| &cluster.name);
            let clusters = text::list_up_to(names, MAX_CLUSTERS_LOGGED);
            tracing::error!(clusters, reason = hold.reason(), "failover is stopped");
        }
    }

    /// The outages whose stored clocks should advance now. There are none while no cluster is
    /// heard from, since such time must not count toward a failover.
    pub fn outages_to_count(&self, now: Now) -> Vec<Outage> {
        let outages = self.fleet.outages();
        if outages.is_empty() || !self.sees_any_cluster(now) {
            return Vec::new();
        }
        outages
    }

    /// Adopts the stored clocks, which all replicas share and which outlast this cache.
    pub fn set_failover_clocks(&mut self, clocks: &[FailoverClock], now: Now) {
        let confirmed = &self.controls.confirmed_outages;
        let changed = self
            .fleet
            .set_failover_clocks(clocks, confirmed, now.timestamp);
        self.record_outage_changes(&changed);
    }

    fn record_outage_changes(&mut self, snapshots: &[Arc<ClusterSnapshot>]) {
        for snapshot in snapshots {
            self.changes.outages.insert(snapshot.cluster.name.clone());
        }
    }
}
