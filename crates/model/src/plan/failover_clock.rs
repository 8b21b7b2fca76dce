//! Counts the time for which the planners have seen a cluster to be unreachable. An application
//! fails over from the cluster when the count passes the delay in its policy.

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
    /// Whether failover is on hold, so that the count stays at zero.
    pub is_held: bool,
}

/// The stored count for one outage. All planner replicas share it, and it survives their restarts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailoverClock {
    pub cluster: ClusterName,
    /// When the cluster's health last changed. It tells one outage from the next.
    pub lost_time: Timestamp,
    /// How many applications the cluster had when the count began.
    pub applications: usize,
    /// How long the outage has lasted, without any time in which no planner could see the fleet.
    pub counted: SignedDuration,
}

impl FailoverClock {
    /// The most that one update adds to the count. Planners that see the fleet update a clock every
    /// second, so a longer gap means that none was watching.
    pub const LONGEST_STEP: SignedDuration = SignedDuration::from_secs(5);
}
