//! Keeps room in one cluster for the replicas that would come there after a failure elsewhere.
//!
//! A *reservation* lists the replicas that one application has been given in the cluster. Its
//! *standby* entries say how many a workload would run here after each failure. Failures that cannot
//! happen together share their room, and preemptible replicas may use it meanwhile.
//!
//! The cluster's scheduler knows nothing of that room. It may put a small pod on the only node that
//! a large standby pod fits on. So no particular node is set aside. Instead, other pods are let in
//! only while the standby pods would fit *wherever* the scheduler put them all.
//!
//! - `slots.rs` bounds what other pods can take from one workload.
//! - `table.rs` lists the pods that may still come to the cluster, and which would come together.
//! - `limit.rs` uses both to say how many replicas an application may add.

mod limit;
mod slots;
mod table;

pub(crate) use limit::StandbyLimit;
pub(crate) use table::{StandbyTable, is_protected, standby_replicas};
