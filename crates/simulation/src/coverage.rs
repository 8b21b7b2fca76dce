//! Counts what happened in runs, so that a suite can tell that its checks had something to check.

use std::collections::BTreeMap;

use crate::faults::{CrashInHold, HoldStep};

/// Something that a good share of all runs must include.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub enum Occurrence {
    Failover,
    /// An application failed over although a planner had restarted during the cluster's outage.
    FailoverAcrossRestart,
    /// Every agent lost its link at once.
    AgentsCutOff,
    /// A planner replica learned that it had gained or lost shards.
    Handover,
    /// The database refused a write from a planner that no longer held the shard.
    FencedWrite,
    /// A commit waited for the other planner's lock on a ledger.
    WaitForLedger,
    /// A claim was refused, because its room had been taken or could not be checked.
    RefusedClaim,
    /// The cluster-watcher did not answer a question about room.
    UnansweredEstimate,
    /// A process crashed after this step of a hold.
    PlannerCrashWhenEstimated,
    PlannerCrashWhenLocked,
    PlannerCrashWhenGranted,
    PlannerCrashWhenAnswered,
    PlannerCrashWhenCommitted,
    WatcherCrashWhenEstimated,
    WatcherCrashWhenLocked,
    WatcherCrashWhenGranted,
    WatcherCrashWhenAnswered,
    WatcherCrashWhenCommitted,
    /// A commit was stored, and its planner was told that it had failed.
    UnacknowledgedCommit,
    /// A placement was stored with replicas that fit nowhere.
    LackOfRoom,
    /// A placement was stored from which the quota withholds something.
    OverQuota,
    Preemption,
    /// A placement was stored that keeps room for a failover.
    RoomKept,
    /// An edit was planned while another application's row could not be read.
    PlanBesideUnreadableRow,
    /// A rollout with stages was under way in a placement that was stored.
    StagedRollout,
    /// A check of a rollout was measured.
    Measurement,
    /// A placement was stored whose rollout waits for a window.
    ClosedWindow,
    /// Skerry removed ready replicas from a cluster.
    ReadyReplicasRemoved,
    /// A placement was stored in which replicas wait for their traffic to leave.
    Withdrawal,
    /// Replicas went although the consumer of the weights had not acknowledged.
    AckTimeout,
    Diversion,
    HookRun,
    JobRun,
    StatefulSetCreated,
    /// An autoscaler changed a workload's count.
    Autoscaled,
    DriftRepaired,
    FailedApply,
    ClusterJoined,
    ReadyStatus,
}

impl Occurrence {
    pub(crate) fn crash_in_hold(crash: CrashInHold) -> Self {
        match (crash.is_of_cluster_watcher, crash.after) {
            (false, HoldStep::Estimated) => Self::PlannerCrashWhenEstimated,
            (false, HoldStep::Locked) => Self::PlannerCrashWhenLocked,
            (false, HoldStep::Granted) => Self::PlannerCrashWhenGranted,
            (false, HoldStep::Answered) => Self::PlannerCrashWhenAnswered,
            (false, HoldStep::Committed) => Self::PlannerCrashWhenCommitted,
            (true, HoldStep::Estimated) => Self::WatcherCrashWhenEstimated,
            (true, HoldStep::Locked) => Self::WatcherCrashWhenLocked,
            (true, HoldStep::Granted) => Self::WatcherCrashWhenGranted,
            (true, HoldStep::Answered) => Self::WatcherCrashWhenAnswered,
            (true, HoldStep::Committed) => Self::WatcherCrashWhenCommitted,
        }
    }
}

/// How often each [`Occurrence`] happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage(BTreeMap<Occurrence, u64>);

impl Coverage {
    pub fn count(&self, occurrence: Occurrence) -> u64 {
        self.0.get(&occurrence).copied().unwrap_or(0)
    }

    pub fn add(&mut self, other: &Self) {
        for (occurrence, count) in &other.0 {
            *self.0.entry(*occurrence).or_default() += count;
        }
    }

    pub(crate) fn record(&mut self, occurrence: Occurrence) {
        *self.0.entry(occurrence).or_default() += 1;
    }
}
