//! Converts planning failures to and from protobuf. With them the planner tells the
//! status-aggregator which applications it cannot plan, and why.

use skerry_model::{
    AppId, Generation, Invalid, feed::Batch, plan::planning_failure::PlanningFailure,
};

use super::{parse, parse_position};
use crate::internal;

impl From<&PlanningFailure> for internal::PlanningFailure {
    fn from(failure: &PlanningFailure) -> Self {
        Self {
            application: failure.application.to_string(),
            uid: failure.uid.clone(),
            generation: failure.generation.0,
            edited: failure.is_edited,
            message: failure.message.clone(),
        }
    }
}

impl TryFrom<internal::WatchPlanningFailuresResponse> for Batch<AppId, PlanningFailure> {
    type Error = Invalid;

    /// A change to `None` means that the application no longer fails, or has been deleted.
    fn try_from(response: internal::WatchPlanningFailuresResponse) -> Result<Self, Invalid> {
        let mut changes = Vec::new();
        for wire in response.failures {
            let failure = PlanningFailure {
                application: parse("application", &wire.application)?,
                uid: wire.uid,
                generation: Generation(wire.generation),
                is_edited: wire.edited,
                message: wire.message,
            };
            changes.push((failure.application.clone(), Some(failure)));
        }
        for id in &response.removed {
            changes.push((parse("removed", id)?, None));
        }
        Ok(Self {
            position: parse_position(response.position)?,
            changes,
        })
    }
}
