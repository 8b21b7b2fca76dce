//! The simulated table of failover clocks. It follows the SQL of the store's
//! `advance_failover_clocks`.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use skerry_model::{
    ClusterName,
    plan::failover_clock::{FailoverClock, Outage},
};

/// For each cluster, how long planners have seen its latest outage.
#[derive(Default)]
pub struct FailoverClocks(BTreeMap<ClusterName, Row>);

/// One cluster's stored clock.
struct Row {
    clock: FailoverClock,
    /// Failover was stopped when the clock was last advanced.
    is_held: bool,
    /// When the clock was last advanced.
    checked: Timestamp,
}

impl FailoverClocks {
    /// Adds the time since the last call to each outage's clock, and returns those that run.
    pub fn advance(&mut self, outages: Vec<Outage>, now: Timestamp) -> Vec<FailoverClock> {
        let mut running = Vec::new();
        for outage in outages {
            let mut clock = FailoverClock {
                cluster: outage.cluster.clone(),
                lost_time: outage.lost_time,
                applications: outage.applications,
                counted: SignedDuration::ZERO,
            };
            if let Some(old) = self.0.get(&outage.cluster) {
                let gap = now.duration_since(old.checked);
                // A planner that still sees an earlier outage must not reset a running clock.
                if outage.lost_time < old.clock.lost_time && gap <= FailoverClock::LONGEST_STEP {
                    continue;
                }
                if outage.lost_time == old.clock.lost_time && !old.is_held && !outage.is_held {
                    clock.applications = old.clock.applications;
                    clock.counted = old.clock.counted + gap.min(FailoverClock::LONGEST_STEP);
                }
            }
            if !outage.is_held {
                running.push(clock.clone());
            }
            let row = Row {
                clock,
                is_held: outage.is_held,
                checked: now,
            };
            self.0.insert(outage.cluster, row);
        }
        running
    }
}
