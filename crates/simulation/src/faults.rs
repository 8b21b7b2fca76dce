//! The faults that are in force in Skerry's own processes, its streams and its database. Each is
//! kept as the time at which it ends. A member's faults are kept with that member.

use strum::EnumCount;

use crate::clock::Millis;

/// One replica of one of Skerry's services.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount)]
pub enum Process {
    ClusterWatcher,
    FirstPlanner,
    SecondPlanner,
    Reconciler,
    StatusAggregator,
}

impl Process {
    pub const PLANNERS: [Self; 2] = [Self::FirstPlanner, Self::SecondPlanner];
    pub const ALL: [Self; Self::COUNT] = [
        Self::ClusterWatcher,
        Self::FirstPlanner,
        Self::SecondPlanner,
        Self::Reconciler,
        Self::StatusAggregator,
    ];

    /// The streams that the process reads.
    pub fn streams(self) -> &'static [Stream] {
        match self {
            Self::ClusterWatcher => &[Stream::Clusters, Stream::DesiredStates],
            Self::FirstPlanner | Self::SecondPlanner => &[
                Stream::OwnTables,
                Stream::Clusters,
                Stream::Inventories,
                Stream::Progress,
            ],
            Self::Reconciler => &[
                Stream::Clusters,
                Stream::DesiredStates,
                Stream::Observations,
            ],
            Self::StatusAggregator => &[
                Stream::Clusters,
                Stream::DesiredStates,
                Stream::PlanningFailures,
                Stream::Observations,
                Stream::SyncResults,
            ],
        }
    }
}

/// What a stream carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount)]
pub enum Stream {
    /// A planner's feeds of applications, settings and placements, straight from the database.
    OwnTables,
    Clusters,
    Inventories,
    Observations,
    DesiredStates,
    PlanningFailures,
    SyncResults,
    Progress,
}

/// The faults of one stream to one reader.
#[derive(Clone, Copy, Default)]
pub struct StreamFaults {
    /// The stream stays connected, and delivers nothing.
    pub stalled_until: Millis,
    pub broken_until: Millis,
}

/// The steps by which a planner stores a decision that takes room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldStep {
    /// The decision has been made, on the cluster-watcher's estimates.
    Estimated,
    /// The transaction has locked the ledgers.
    Locked,
    /// The cluster-watcher has checked the claims, and its reply is on its way.
    Granted,
    /// The planner has that reply.
    Answered,
    /// The transaction has ended, and the planner has yet to hear how.
    Committed,
}

impl HoldStep {
    pub const ALL: [Self; 5] = [
        Self::Estimated,
        Self::Locked,
        Self::Granted,
        Self::Answered,
        Self::Committed,
    ];
}

/// A crash that happens when some planner next completes a step of a hold.
#[derive(Clone, Copy, Debug)]
pub struct CrashInHold {
    pub after: HoldStep,
    /// Otherwise it is of that planner.
    pub is_of_cluster_watcher: bool,
}

/// When each fault ends. One that has never happened ended at 0.
#[derive(Default)]
pub struct Faults {
    pub database_down_until: Millis,
    /// Some queries fail, and some commits are stored but reported as failed.
    pub database_flaky_until: Millis,
    /// By process.
    pub down_until: [Millis; Process::COUNT],
    /// By process: it has lost its leases and taken them again, and has yet to notice.
    pub has_lost_leases: [bool; Process::COUNT],
    /// By reader, and then by stream.
    pub streams: [[StreamFaults; Stream::COUNT]; Process::COUNT],
    /// The end of the last fault that may keep a planner from planning or from seeing the fleet.
    pub planning_disturbed_until: Millis,
    /// The end of the last fault of any kind in this struct.
    pub disturbed_until: Millis,
    pub crash_in_hold: Option<CrashInHold>,
    /// When a planner was last stopped.
    pub last_planner_stop: Millis,
}
