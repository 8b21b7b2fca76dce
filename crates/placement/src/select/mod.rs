//! Chooses the clusters for workloads that run together, and each workload's count in them.
//!
//! The caller states a [`Problem`] in numbers alone. Every chosen cluster gets at least one replica
//! of every workload. A set of clusters is judged by its violations, in the policy's order of
//! precedence. The set that the weights suggest is tried first, and is improved if it has any.

mod evaluate;
mod neighbors;
mod problem;
mod search;
mod split;

pub(crate) use evaluate::Choice;
pub(crate) use problem::{Candidate, Demand, Offer, Problem, Spread};
