//! Keeps the failover clocks of unreachable clusters.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use skerry_model::text;
use skerry_placement::fleet::ClusterSnapshot;
use skerry_runtime::ServiceError;
use skerry_store::Store;

use super::FleetCache;

/// A loop that has just started has heard of no cluster yet, and that does not mean that the fleet cannot be seen.
const STARTUP_GRACE: Duration = Duration::from_secs(3);

impl FleetCache {
    /// Decides which outages count toward a failover, and which are held.
    pub(super) fn update_outages(&mut self) {
        // A cluster's pace is set by how many applications it has, which its ledger tells.
        if !self.has_read_ledgers {
            return;
        }
        let is_blind = !self.inventories.is_any_fresh() && self.started.elapsed() > STARTUP_GRACE;
        let changed = self.fleet.update_failover_states(
            is_blind,
            &self.controls.confirmed_outages,
            Timestamp::now(),
        );
        self.on_clocks_changed(&changed);
        if !changed.is_empty()
            && let Some((_, hold)) = self.fleet.failover_holds().next()
        {
            let clusters = text::list_up_to(
                self.fleet
                    .failover_holds()
                    .map(|(cluster, _)| &cluster.name),
                10,
            );
            tracing::error!(clusters, reason = hold.reason(), "failover is stopped");
        }
    }

    /// Adds the time that has passed to the stored clocks, if this replica sees the fleet, and follows them.
    pub async fn advance_failover_clocks(&mut self, store: &Store) -> Result<(), ServiceError> {
        let outages = self.fleet.outages();
        if outages.is_empty() || !self.inventories.is_any_fresh() {
            return Ok(());
        }
        let clocks = store.advance_failover_clocks(&outages).await?;
        let changed = self.fleet.set_failover_clocks(
            &clocks,
            &self.controls.confirmed_outages,
            Timestamp::now(),
        );
        self.on_clocks_changed(&changed);
        Ok(())
    }

    fn on_clocks_changed(&mut self, sites: &[Arc<ClusterSnapshot>]) {
        self.events
            .outages
            .extend(sites.iter().map(|site| site.cluster.name.clone()));
    }
}
