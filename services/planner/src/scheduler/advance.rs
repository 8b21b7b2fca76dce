//! Turns an application's target into its next placement, and assumes the reservations that follow
//! from it in the fleet cache.
//!
//! The *target* is the replica count that a decision gives each cluster. The *assignments* are what
//! each cluster must hold now, and approach the target in safe steps. A *placement* holds both. A
//! *reservation* is the room, or space for pods, that an application holds in a cluster. To
//! *assume* a reservation is to put it in the cache before it is stored, as kube-scheduler does
//! with a pod.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
};

use skerry_model::{
    plan::{contents::Contents, decision::Target, placement::Placement},
    spec::{policy::PolicySpec, trace::Trace},
};
use skerry_placement::PlacementInput;
use skerry_runtime::{span, telemetry};
use tracing::Span;

use super::{
    Scheduler, StoredApplication,
    cause::TargetChange,
    decide::{BatchContext, PlanResult},
};
use crate::fleet_cache::Claim;

impl Scheduler {
    /// Makes `target` the decision in force, advances the assignments toward it, and assumes the
    /// reservations that follow. `contents` is given if the application has just been placed.
    pub(super) fn advance(
        &mut self,
        stored: &Arc<StoredApplication>,
        target: Target,
        contents: Option<&Contents>,
        context: &BatchContext<'_>,
    ) -> PlanResult {
        let application = &stored.application;
        let before = stored.placement.as_ref();
        let mut span = Span::none();
        if stored.is_edited() {
            let parent = application.trace.parent_at(context.time);
            let generation = application.generation.0;
            span = span!(parent, "plan", application = %application.id, generation = generation);
        }
        let no_policy = PolicySpec::default();
        let input = PlacementInput {
            application,
            revision: &stored.revision,
            policy: stored.policy_spec().unwrap_or(&no_policy),
            present: before,
            last_decision: stored.last_decision,
            progress: self.trusted_progress(&application.id),
            fleet: &self.cache.fleet,
            rules: &context.rules.readable,
            frozen: self.cache.controls.frozen,
            now: context.time,
        };
        let no_target = Target::default();
        let previous = before.map_or(&no_target, |placement| &placement.decision.target);
        let mut next = input.next_placement(target, |target| {
            let change = TargetChange {
                previous,
                target,
                policy: input.policy,
                fleet: input.fleet,
                now: input.now,
            };
            change.cause()
        });
        if stored.is_edited() {
            next.trace = Trace {
                parent: telemetry::traceparent(&span).unwrap_or_default(),
                time: application.trace.time,
            };
        }
        PlanResult {
            stored: stored.clone(),
            priority: context.priorities[stored.id()],
            claims: self.assume_reservations(before, &next, contents),
            next: Arc::new(next),
            placed: None,
            span,
        }
    }

    fn assume_reservations(
        &mut self,
        before: Option<&Placement>,
        next: &Placement,
        contents: Option<&Contents>,
    ) -> Vec<Claim> {
        let fleet = &mut self.cache.fleet;
        let assume = AssertUnwindSafe(|| Claim::assume(fleet, before, next, contents));
        match catch_unwind(assume) {
            Ok(claims) => claims,
            // The panic may have come after some reservations were changed, and before others, so
            // these clusters' stored reservations must be read again.
            Err(panic) => {
                if let Some(before) = before {
                    self.cache
                        .invalidate_ledgers(&before.decision.target.clusters);
                }
                self.cache
                    .invalidate_ledgers(&next.decision.target.clusters);
                resume_unwind(panic)
            }
        }
    }
}
