//! Combines the copies of one object in all the clusters into that object's status.
//!
//! A copy is the live object in one member cluster.

use skerry_model::{
    ClusterName, ObjectKey,
    observed::status::{Health, ObjectStatus, Replicas, State},
    spec::revision::RevisionObject,
    text,
};

use super::member::{InspectedCopy, runs_pods};
use crate::{
    status::{interpreter::Interpreter, merge::ObservedCopies},
    table,
};

/// What has been found of one object in the clusters that have been inspected so far.
#[derive(Default)]
pub(super) struct ObjectTally<'a> {
    /// The worst health so far. The caller decides which copies count for it.
    pub health: Health,
    /// The sum over the copies, plus the unplaced replicas, which fit in no cluster.
    replicas: Replicas,
    /// Reads the object's copies. There is none until a copy has been added.
    interpreter: Option<Interpreter<'a>>,
    /// The object has a replica count, or is a custom resource that runs pods.
    is_workload: bool,
    copies: Vec<(&'a ClusterName, InspectedCopy<'a>)>,
}

impl<'a> ObjectTally<'a> {
    /// Starts the tally of a workload with `count` replicas that the planner could not place.
    pub fn with_unplaced(count: u32) -> Self {
        let message = format!("{} unplaced", text::count(count, "replica"));
        Self {
            health: Health::new(State::Degraded, message),
            replicas: Replicas {
                desired: count.into(),
                unplaced: count.into(),
                ..Replicas::default()
            },
            ..Self::default()
        }
    }

    pub fn add_copy(
        &mut self,
        cluster: &'a ClusterName,
        entry: &RevisionObject,
        interpreter: Interpreter<'a>,
        copy: InspectedCopy<'a>,
    ) {
        self.replicas += copy.replicas.unwrap_or_default();
        self.interpreter = Some(interpreter);
        self.is_workload = runs_pods(entry);
        self.copies.push((cluster, copy));
    }

    pub fn into_status(self, key: &ObjectKey) -> ObjectStatus {
        let merged = self
            .interpreter
            .and_then(|interpreter| interpreter.merged_status(&self.observed_copies()));
        let has_count = match self.interpreter {
            Some(interpreter) => interpreter.has_count(),
            // No cluster has the object, so it is here for its unplaced replicas or because it is a
            // Job or a Pod that has ended. If its kind is custom, it is taken to have a count.
            None => table::of(key).class.is_none_or(|class| class.has_count()),
        };
        let clusters = self.copies.len();
        let unknown_clusters = self
            .copies
            .iter()
            .filter(|(_, copy)| copy.health.state == State::Unknown)
            .count();
        let copies = self
            .copies
            .into_iter()
            .map(|(cluster, copy)| copy.into_status(cluster))
            .collect();
        ObjectStatus {
            key: key.clone(),
            health: self.health,
            replicas: has_count.then_some(self.replicas),
            merged,
            copies,
            clusters: clusters as u32,
            unknown_clusters: unknown_clusters as u32,
            workload: self.is_workload,
        }
    }

    fn observed_copies(&self) -> ObservedCopies<'_> {
        let mut seen = Vec::new();
        for (cluster, copy) in &self.copies {
            if let Some(object) = &copy.object {
                seen.push((*cluster, object));
            }
        }
        ObservedCopies {
            complete: seen.len() == self.copies.len(),
            seen,
        }
    }
}
