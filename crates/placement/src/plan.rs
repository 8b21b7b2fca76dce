//! Defines the input and the result of [`crate::place()`].
//!
//! A *target* has the chosen clusters, and each workload's replica count in them. *Room* is how
//! many replicas fit in a cluster.

use jiff::Timestamp;
use skerry_model::{
    AppId,
    plan::{contents::Contents, decision::Target, explanation::Explanation},
    spec::{policy::PolicySpec, profile::Profile},
};

/// Everything about one application that decides where it should run.
#[derive(Clone, Copy)]
pub struct PlaceInput<'a> {
    pub application: &'a AppId,
    /// Its workloads, and the other objects that limit where it can go.
    pub contents: &'a Contents,
    /// If it has no policy, the annotations on its workloads apply.
    pub policy: Option<&'a PolicySpec>,
    /// The predicates and priorities with which its pods are fitted to nodes.
    pub profile: &'a Profile,
    /// The target of its last decision, which is empty for a new application.
    pub previous: &'a Target,
    pub now: Timestamp,
}

/// Where an application should run, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub target: Target,
    pub explanation: Explanation,
    /// The time from which the same inputs would give another target.
    pub replan_time: Option<Timestamp>,
    /// Whether more room in some cluster would give another target.
    pub needs_room: bool,
}
