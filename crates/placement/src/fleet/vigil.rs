//! Decides from when an unreachable cluster's absence counts toward failover.
//!
//! When most of the fleet is gone at once, the fault is more likely Skerry's own than theirs. So the clock then stands
//! still, and starts from zero afterwards. While Skerry cannot see the fleet it also stands still, but keeps its count.
//! The count is stored, so it outlasts a planner; one that has not read it yet can only be late, and never early.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use skerry_model::{
    ClusterName,
    cluster::Cluster,
    failover_clock::{FailoverClock, Outage},
};

use super::{ClusterSnapshot, Fleet};

/// Clusters that are lost this close together are taken to have one cause.
const TOGETHER: SignedDuration = SignedDuration::from_mins(15);
/// A stored clock is read with a varying delay. Following every such difference would plan its applications again.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailoverState {
    /// With how many applications it had then, which sets the pace.
    Counted {
        since: Timestamp,
        applications: usize,
    },
    Held(FailoverHold),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailoverHold {
    Majority,
    Blind,
}

impl FailoverHold {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Majority => "more than half of the fleet is unreachable",
            Self::Blind => "Skerry cannot see the fleet",
        }
    }
}

/// A cluster whose row cannot be read is not ready either, but nothing says that it is down.
fn is_unreachable(cluster: &Cluster) -> bool {
    !cluster.health.ready
        && cluster
            .unreadable
            .as_ref()
            .is_none_or(|unreadable| unreadable.in_part)
}

impl Fleet {
    /// Brings each cluster's `absence` up to date, and returns those whose absence changed.
    pub fn update_failover_states(
        &mut self,
        blind: bool,
        confirmed: &BTreeMap<ClusterName, Timestamp>,
        now: Timestamp,
    ) -> Vec<Arc<ClusterSnapshot>> {
        let mut losses = Vec::from_iter(
            self.clusters()
                .filter(|it| is_unreachable(it))
                .map(|it| it.health.since),
        );
        losses.sort_unstable();
        let near = |time: Timestamp| {
            let before = losses.partition_point(|it| time.duration_since(*it) > TOGETHER);
            losses.partition_point(|it| it.duration_since(time) <= TOGETHER) - before
        };
        let mut joins = Vec::from_iter(
            self.clusters()
                .filter(|it| it.health.ready)
                .map(|it| it.create_time),
        );
        joins.sort_unstable();
        // Clusters that were added afterwards are no evidence that the lost ones are really down.
        let ready = |time: Timestamp| joins.partition_point(|it| *it <= time);
        // Judging each by its own time as well keeps a mass outage held once it is no longer recent.
        let is_collapsing =
            near(now) > ready(losses.get(losses.len() - near(now)).copied().unwrap_or(now));
        let mut changed = Vec::new();
        for site in self.snapshots.values_mut() {
            let (name, health, applications) = (
                &site.cluster.name,
                &site.cluster.health,
                site.reservations.len(),
            );
            let absence = match site.failover_state {
                _ if !is_unreachable(&site.cluster) => None,
                Some(FailoverState::Counted { since, .. })
                    if since == health.since && confirmed.get(name) == Some(&since) =>
                {
                    site.failover_state
                }
                _ if confirmed.get(name) == Some(&health.since) => Some(FailoverState::Counted {
                    since: health.since,
                    applications,
                }),
                _ if is_collapsing || near(health.since) > ready(health.since) => {
                    Some(FailoverState::Held(FailoverHold::Majority))
                }
                _ if blind => Some(FailoverState::Held(FailoverHold::Blind)),
                Some(FailoverState::Counted { since, .. }) if since >= health.since => {
                    site.failover_state
                }
                _ => Some(FailoverState::Counted {
                    since: now.max(health.since),
                    applications,
                }),
            };
            if site.failover_state != absence {
                Arc::make_mut(site).failover_state = absence;
                changed.push(site.clone());
            }
        }
        changed
    }

    /// The outages whose stored clocks are to be advanced now.
    pub fn outages(&self) -> Vec<Outage> {
        let mut outages = Vec::new();
        for site in self.snapshots.values() {
            let is_held = match site.failover_state {
                None | Some(FailoverState::Held(FailoverHold::Blind)) => continue,
                Some(FailoverState::Held(FailoverHold::Majority)) => true,
                Some(FailoverState::Counted { .. }) => false,
            };
            outages.push(Outage {
                cluster: site.cluster.name.clone(),
                lost_time: site.cluster.health.since,
                applications: site.reservations.len(),
                is_held,
            });
        }
        outages
    }

    /// Sets each running clock by the stored one, and returns the clusters whose clocks changed.
    pub fn set_failover_clocks(
        &mut self,
        clocks: &[FailoverClock],
        confirmed: &BTreeMap<ClusterName, Timestamp>,
        now: Timestamp,
    ) -> Vec<Arc<ClusterSnapshot>> {
        let mut changed = Vec::new();
        for clock in clocks {
            let Some(site) = self.snapshots.get_mut(&clock.cluster) else {
                continue;
            };
            let Some(FailoverState::Counted {
                since,
                applications,
            }) = site.failover_state
            else {
                continue;
            };
            let lost_time = site.cluster.health.since;
            let is_same_outage = lost_time.as_microsecond() == clock.lost_time.as_microsecond();
            // An operator's word has the whole outage count.
            if !is_same_outage || confirmed.get(&clock.cluster) == Some(&lost_time) {
                continue;
            }
            let stored_since = now
                .saturating_sub(clock.counted)
                .unwrap_or(now)
                .max(lost_time);
            if stored_since.duration_since(since).abs() > CLOCK_TOLERANCE
                || applications != clock.applications
            {
                Arc::make_mut(site).failover_state = Some(FailoverState::Counted {
                    since: stored_since,
                    applications: clock.applications,
                });
                changed.push(site.clone());
            }
        }
        changed
    }

    /// The unreachable clusters that are not failed over from, and why.
    pub fn failover_holds(&self) -> impl Iterator<Item = (&Cluster, FailoverHold)> {
        self.snapshots
            .values()
            .filter_map(|site| match site.failover_state {
                Some(FailoverState::Held(hold)) => Some((&site.cluster, hold)),
                _ => None,
            })
    }
}
