//! Shows in an application's status that the planner cannot plan it.

use super::{Health, State, Status};
use crate::plan::planning_failure::PlanningFailure;

impl PlanningFailure {
    /// The status to show for the application. `status` is the application's ordinary status, which
    /// is made from what its clusters were last told to hold. It is `None` if there is no such
    /// record that can be read.
    pub fn show_in(&self, status: Option<Status>) -> Status {
        // The failure is worse if it keeps a user's change from being carried out.
        let state = if self.is_edited {
            State::Failed
        } else {
            State::Degraded
        };
        let health = Health::new(
            state,
            format!("it cannot be planned, and stays as it is: {}", self.message),
        );
        let mut status = match status {
            // A later generation has been planned, so this failure is about to be cleared.
            Some(status) if status.uid == self.uid && status.generation > self.generation => {
                return status;
            }
            Some(status) if status.uid == self.uid => status,
            _ => Status::without_objects(self.application.clone(), health.clone()),
        };
        status.uid.clone_from(&self.uid);
        status.generation = self.generation;
        status.health = Health {
            state: health.state.max(status.health.state),
            ..health
        };
        status
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Generation;

    fn failure(generation: i64, is_edited: bool) -> PlanningFailure {
        let application = "shop/web".parse().unwrap();
        PlanningFailure {
            application,
            uid: "u".into(),
            generation: Generation(generation),
            is_edited,
            message: "why".into(),
        }
    }

    fn ready_at(generation: i64) -> Status {
        let status = Status::without_objects("shop/web".parse().unwrap(), Health::READY);
        Status {
            uid: "u".into(),
            generation: Generation(generation),
            ..status
        }
    }

    #[test]
    fn a_failure_to_plan_is_failed_after_a_change_and_otherwise_degraded() {
        let edited = failure(3, true).show_in(Some(ready_at(2)));
        assert_eq!(
            (edited.health.state, edited.generation),
            (State::Failed, Generation(3))
        );
        assert!(edited.health.message.ends_with("why"));
        assert_eq!(
            failure(2, false).show_in(Some(ready_at(2))).health.state,
            State::Degraded
        );
        assert_eq!(failure(1, true).show_in(None).uid, "u");
    }

    #[test]
    fn a_failure_is_not_held_against_a_later_generation() {
        assert_eq!(failure(2, true).show_in(Some(ready_at(3))), ready_at(3));
    }
}
