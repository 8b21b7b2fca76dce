//! For how long an unreachable cluster has been seen to be so.

use jiff::{SignedDuration, Timestamp};

use crate::ClusterName;

/// An unreachable cluster, as one planner replica sees it now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub cluster: ClusterName,
    /// When the cluster's health last changed. It tells one outage from the next.
    pub lost_time: Timestamp,
    /// How many applications the cluster has.
    pub applications: usize,
    /// Failover is stopped, so the count stays at zero.
    pub is_held: bool,
}

/// What is stored of an outage. It is the same for every planner replica, and outlasts them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailoverClock {
    pub cluster: ClusterName,
    pub lost_time: Timestamp,
    /// How many applications the cluster had when the count began.
    pub applications: usize,
    /// Time in which no planner could see the fleet is not in this.
    pub counted: SignedDuration,
}

impl FailoverClock {
    /// Planners that see the fleet advance a clock every second. Of a longer gap, only this much counts.
    pub const LONGEST_STEP: SignedDuration = SignedDuration::from_secs(5);
}
