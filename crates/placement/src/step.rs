//! Records a target as the decision in force, and advances toward it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use skerry_model::{
    ClusterName, DecisionNumber,
    application::{Application, Revision},
    assignment::{Assignments, Placement},
    decision::{Cause, Decision, Target},
    policy::PolicySpec,
    status::Progress,
};

use crate::{Situation, advance};

pub struct Step<'a> {
    pub application: &'a Application,
    pub revision: &'a Revision,
    pub policy: &'a PolicySpec,
    pub present: Option<&'a Placement>,
    /// The newest entry in the history of this name, which may be an earlier application's.
    pub last_decision: DecisionNumber,
    pub progress: &'a BTreeMap<ClusterName, Progress>,
    pub is_member: &'a dyn Fn(&ClusterName) -> bool,
    pub now: Timestamp,
}

impl Step<'_> {
    /// The next placement, which equals the present one if there is nothing to do. `blame` gives the cause of a
    /// decision that no edit of the application accounts for.
    pub fn toward(&self, target: Target, blame: impl FnOnce(&Target) -> Cause) -> Placement {
        let Self { application, revision, present, progress, is_member, now, .. } = *self;
        let deleting = application.delete_time.is_some();
        let target = if deleting { Target::default() } else { target };
        let assignments = advance(&Situation {
            target: Some(&target).filter(|_| !deleting),
            revision,
            present: present.map_or(&Assignments::default(), |present| &present.assignments),
            progress,
            is_member,
            move_delay: self.policy.move_delay().0,
            now,
        });
        let standing = present.filter(|present| {
            (present.deleting, present.decision.revision) == (deleting, revision.number)
                && present.decision.target.places_like(&target)
        });
        let decision = match standing {
            Some(present) => Decision { target, ..present.decision.clone() },
            None => Decision {
                number: self.last_decision.next(),
                parent: present.map(|present| present.decision.number),
                generation: application.generation,
                revision: revision.number,
                cause: application
                    .cause_since(present.map(|p| p.generation).unwrap_or_default())
                    .unwrap_or_else(|| blame(&target)),
                time: now,
                target,
            },
        };
        let next = Placement {
            application: application.id.clone(),
            uid: application.uid.clone(),
            generation: application.generation,
            deleting,
            decision,
            assignments,
            update_time: present.map_or(now, |present| present.update_time),
        };
        if present == Some(&next) { next } else { Placement { update_time: now, ..next } }
    }
}
