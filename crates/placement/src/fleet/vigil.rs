//! Decides from when an unreachable cluster's absence counts toward failover.
//!
//! When most of the fleet is gone at once, the fault is more likely Skerry's own than theirs. So the clock then stands
//! still, and starts from zero afterwards. It lives only in memory: a restart can delay a failover, and never hasten one.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use skerry_model::{ClusterName, cluster::Cluster};

use super::{Fleet, Site};

/// Clusters that are lost this close together are taken to have one cause.
const TOGETHER: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// With how many applications it had then, which sets the pace.
    Counted {
        since: Timestamp,
        applications: usize,
    },
    Held(Hold),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Majority,
    Blind,
}

impl Hold {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Majority => "more than half of the fleet is unreachable",
            Self::Blind => "Skerry cannot see the fleet",
        }
    }
}

impl Fleet {
    /// Brings each cluster's `absence` up to date, and returns those whose absence changed.
    pub fn keep_vigil(
        &mut self,
        blind: bool,
        confirmed: &BTreeMap<ClusterName, Timestamp>,
        now: Timestamp,
    ) -> Vec<Arc<Site>> {
        let mut losses = Vec::from_iter(self.clusters().filter(|it| !it.health.ready).map(|it| it.health.since));
        losses.sort_unstable();
        let near = |time: Timestamp| {
            let before = losses.partition_point(|it| time.duration_since(*it) > TOGETHER);
            losses.partition_point(|it| it.duration_since(time) <= TOGETHER) - before
        };
        let mut joins = Vec::from_iter(self.clusters().filter(|it| it.health.ready).map(|it| it.create_time));
        joins.sort_unstable();
        // Clusters that were added afterwards are no evidence that the lost ones are really down.
        let ready = |time: Timestamp| joins.partition_point(|it| *it <= time);
        // Judging each by its own time as well keeps a mass outage held once it is no longer recent.
        let is_collapsing = near(now) > ready(losses.get(losses.len() - near(now)).copied().unwrap_or(now));
        let mut changed = Vec::new();
        for site in self.sites.values_mut() {
            let (name, health, applications) = (&site.cluster.name, &site.cluster.health, site.reservations.len());
            let absence = match site.absence {
                _ if health.ready => None,
                Some(Absence::Counted { since, .. })
                    if since == health.since && confirmed.get(name) == Some(&since) =>
                {
                    site.absence
                }
                _ if confirmed.get(name) == Some(&health.since) => {
                    Some(Absence::Counted { since: health.since, applications })
                }
                _ if is_collapsing || near(health.since) > ready(health.since) => Some(Absence::Held(Hold::Majority)),
                _ if blind => Some(Absence::Held(Hold::Blind)),
                Some(Absence::Counted { since, .. }) if since >= health.since => site.absence,
                _ => Some(Absence::Counted { since: now.max(health.since), applications }),
            };
            if site.absence != absence {
                Arc::make_mut(site).absence = absence;
                changed.push(site.clone());
            }
        }
        changed
    }

    /// The unreachable clusters that are not failed over from, and why.
    pub fn holds(&self) -> impl Iterator<Item = (&Cluster, Hold)> {
        self.sites.values().filter_map(|site| match site.absence {
            Some(Absence::Held(hold)) => Some((&site.cluster, hold)),
            _ => None,
        })
    }
}
