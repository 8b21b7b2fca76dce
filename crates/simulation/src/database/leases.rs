//! The simulated leases by which two planner replicas share the applications' shards.

use skerry_model::names::shard::Shards;

use crate::{clock::Millis, faults::Process};

/// Which replica holds each shard. Every shard always has a holder, which may be down.
#[derive(Default)]
pub struct PlannerLeases {
    first: Lease,
    second: Lease,
}

/// One replica's shards, as the database has them.
#[derive(Default)]
pub struct Lease {
    pub shards: Shards,
    /// The shards that it has held without a break since it last read its leases. A write for any
    /// other is fenced, since the replica has no epoch for that shard or an old one.
    pub kept: Shards,
    /// When the replica notices that its shards have changed, if it has yet to.
    pub notice_time: Option<Millis>,
}

impl PlannerLeases {
    pub fn of(&mut self, planner: Process) -> &mut Lease {
        match planner {
            Process::FirstPlanner => &mut self.first,
            _ => &mut self.second,
        }
    }

    /// Gives these shards to a replica, in place of those that it had.
    pub fn assign(&mut self, planner: Process, shards: Shards, notice_time: Millis) {
        let lease = self.of(planner);
        if lease.shards != shards {
            lease.shards = shards;
            lease.kept = Shards(lease.kept.0 & shards.0);
            lease.notice_time = Some(notice_time);
        }
    }
}

impl Lease {
    /// Records that the replica has read its leases, and returns its shards.
    pub fn read(&mut self) -> Shards {
        self.kept = self.shards;
        self.notice_time = None;
        self.shards
    }

    pub fn allows_write(&self, shards: Shards) -> bool {
        shards.0 & !self.kept.0 == 0
    }
}
