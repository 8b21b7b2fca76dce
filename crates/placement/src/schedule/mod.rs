//! Schedules the workloads of one application, in one [`SchedulingCycle`].
//!
//! A cycle filters the clusters (`prepare`), takes a sample if very many pass (`sample`), and sorts
//! the workloads into groups that go to the same clusters (`run`). For each group in turn
//! (`group`), it:
//!
//! 1. works out what each cluster can offer each workload (`offer`);
//! 2. ranks the clusters (`rank`), and rules out those that cannot take the group (`refusal`);
//! 3. states the choice as a problem for the `select` module (`problem`);
//! 4. solves it, and checks that the workloads fit on the nodes together (`shared_room`);
//! 5. enters the counts in the target (`record`).
//!
//! `autoscale`, `data` and `jobs` hold the special rules for autoscaled workloads, for custom
//! resources that may hold data, and for Jobs.
//!
//! An *offer* says how many replicas a cluster can take. The *target* is the result: the chosen
//! clusters, and each workload's replica count in them.

mod autoscale;
mod cycle;
mod data;
mod group;
mod jobs;
mod offer;
mod policy_hash;
mod prepare;
mod problem;
mod rank;
mod record;
mod refusal;
mod run;
mod sample;
mod shared_room;
mod strategy;
mod stuck_pods;
mod workload_policy;

pub(crate) use autoscale::autoscaled_replicas;
pub(crate) use cycle::{CandidateCluster, ExcludedCluster, SchedulingCycle};
pub(crate) use data::is_movable;
pub(crate) use group::GroupOutcome;
pub(crate) use rank::Rank;
pub(crate) use workload_policy::{WorkloadPolicy, divided_job_work};
