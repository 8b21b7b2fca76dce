//! Names Skerry's four services.

use std::fmt;

/// One of Skerry's services. A process runs one or more of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Component {
    /// Reads the member clusters.
    ClusterWatcher,
    /// Decides where applications run.
    Planner,
    /// Writes to the member clusters.
    Reconciler,
    /// Merges what the member clusters report into one status for each application.
    StatusAggregator,
}

impl Component {
    pub const ALL: [Self; 4] = [
        Self::ClusterWatcher,
        Self::Planner,
        Self::Reconciler,
        Self::StatusAggregator,
    ];

    /// The service's name in flags, in metrics and in the database.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClusterWatcher => "cluster-watcher",
            Self::Planner => "planner",
            Self::Reconciler => "reconciler",
            Self::StatusAggregator => "status-aggregator",
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
