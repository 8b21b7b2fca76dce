//! The calls to a member cluster that carry out the dispatcher's actions.
//!
//! A sync makes the cluster hold what the planner has assigned to it of one application.
//!
//! `app_sync` runs one application's sync, and is the place to start reading. It uses `apply`,
//! `hooks`, `runs` and `prune` for its steps. Before any of its writes, `mark_guard` and
//! `clearance` check that the database has not lost work. `orphan_gc` runs apart from any sync.

mod app_sync;
mod apply;
mod clearance;
mod edit_role;
mod hooks;
mod manifests;
mod mark_guard;
mod memory_budget;
mod orphan_gc;
mod prune;
mod remove;
mod runs;
mod writer;

use std::sync::Arc;

pub(crate) use app_sync::sync_application;
pub(crate) use mark_guard::SharedMarkState;
pub(crate) use orphan_gc::collect_orphans;
use skerry_member::Member;
use skerry_model::ClusterName;
use skerry_runtime::{Peers, ServiceError, telemetry::metrics::IntCounter};

use self::{clearance::Clearance, manifests::ManifestCache};
use crate::connection::{ClientLimits, Connection};

/// What the calls to all members share, for the life of the process.
pub(crate) struct SyncContext {
    /// The value of the installation label on every object that this installation writes.
    pub installation: Arc<str>,
    pub peers: Peers,
    pub client_limits: ClientLimits,
    pub manifests: ManifestCache,
    pub clearance: Clearance,
    pub deleted_orphans: IntCounter,
}

impl SyncContext {
    /// The connection's client, which is built if this is its first use.
    pub async fn member<'a>(
        &self,
        connection: &'a Connection,
        cluster: &ClusterName,
    ) -> Result<&'a Member, ServiceError> {
        connection
            .member(&self.peers, &self.client_limits, cluster)
            .await
    }
}
