//! How each of an application's revisions turned out, and which of them a rollback should go back to.

use serde::{Deserialize, Serialize};

use crate::RevisionNumber;

/// A revision's outcome only ever moves on to a later variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RevisionOutcome {
    /// It has been seen neither healthy nor in trouble.
    Unproven,
    /// It was `Degraded` or `Failed` in some cluster, and has never been healthy.
    Unhealthy,
    /// At some moment it was healthy in all of the application's clusters that Skerry could reach and write to.
    Healthy,
}

/// Consecutive revisions with one outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RevisionRange {
    pub first: RevisionNumber,
    pub last: RevisionNumber,
    pub outcome: RevisionOutcome,
}

/// Oldest first, with no gap between two streaks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrackRecord(pub Vec<RevisionRange>);

/// A stored revision, as far as the choice of a rollback depends on it.
#[derive(Clone, Copy, Debug)]
pub struct RollbackCandidate {
    pub number: RevisionNumber,
    pub restores: Option<RevisionNumber>,
}

impl TrackRecord {
    /// The record is part of a status, which is stored whole at each change.
    const STREAKS_KEPT: usize = 100;

    /// `None` for a revision from before the record begins, or one that status has not seen yet.
    pub fn outcome(&self, revision: RevisionNumber) -> Option<RevisionOutcome> {
        let streak = self
            .0
            .iter()
            .find(|streak| streak.first <= revision && revision <= streak.last)?;
        Some(streak.outcome)
    }

    /// Enters what is seen of the application's latest revision.
    pub fn observe(&mut self, revision: RevisionNumber, outcome: RevisionOutcome) {
        if let Some(newest) = self.0.last().copied() {
            if revision < newest.last || revision == newest.last && outcome <= newest.outcome {
                return;
            }
            let previous = RevisionNumber(revision.0 - 1);
            if revision == newest.last {
                self.0.pop();
                self.push(RevisionRange {
                    last: previous,
                    ..newest
                });
            } else {
                // These were replaced before status saw them.
                self.push(RevisionRange {
                    first: newest.last.next(),
                    last: previous,
                    outcome: RevisionOutcome::Unproven,
                });
            }
        }
        self.push(RevisionRange {
            first: revision,
            last: revision,
            outcome,
        });
        self.0
            .drain(..self.0.len().saturating_sub(Self::STREAKS_KEPT));
    }

    fn push(&mut self, streak: RevisionRange) {
        if streak.first > streak.last {
            return;
        }
        match self.0.last_mut() {
            Some(newest) if newest.outcome == streak.outcome => newest.last = streak.last,
            _ => self.0.push(streak),
        }
    }

    /// The revision that a rollback from `latest` goes to by default, if it is `latest`'s own source or `candidate`.
    /// Candidates are to be tried newest first, starting with `latest` itself.
    pub fn rollback_target(
        &self,
        latest: RevisionNumber,
        candidate: RollbackCandidate,
    ) -> Option<RevisionNumber> {
        let own = self.outcome(candidate.number);
        let was_healthy = own == Some(RevisionOutcome::Healthy);
        let healthy_source = candidate
            .restores
            .filter(|it| self.outcome(*it) == Some(RevisionOutcome::Healthy));
        if candidate.number == latest {
            // A rollback that is repeated must neither go further back nor return to what it left.
            return if was_healthy {
                candidate.restores
            } else {
                healthy_source
            };
        }
        if was_healthy || healthy_source.is_some() && own != Some(RevisionOutcome::Unhealthy) {
            return Some(candidate.number);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::{RevisionOutcome::*, *};

    /// Revisions from 1, each with its outcome and the revision that it restores.
    fn default_rollback(revisions: &[(Option<RevisionOutcome>, Option<i64>)]) -> Option<i64> {
        let mut record = TrackRecord::default();
        let mut candidates = Vec::new();
        for (number, (outcome, restores)) in (1..).map(RevisionNumber).zip(revisions) {
            if let Some(outcome) = outcome {
                record.observe(number, *outcome);
            }
            candidates.push(RollbackCandidate {
                number,
                restores: restores.map(RevisionNumber),
            });
        }
        let latest = RevisionNumber(revisions.len() as i64);
        candidates
            .into_iter()
            .rev()
            .find_map(|candidate| record.rollback_target(latest, candidate))
            .map(|it| it.0)
    }

    const GOOD: (Option<RevisionOutcome>, Option<i64>) = (Some(Healthy), None);
    const BAD: (Option<RevisionOutcome>, Option<i64>) = (Some(Unhealthy), None);
    const UNRECORDED: (Option<RevisionOutcome>, Option<i64>) = (None, None);

    #[test]
    fn a_rollback_goes_to_the_last_earlier_revision_that_was_healthy() {
        assert_eq!(default_rollback(&[GOOD, BAD, BAD]), Some(1));
        assert_eq!(
            default_rollback(&[GOOD, GOOD, (Some(Unproven), None), GOOD]),
            Some(2)
        );
        assert_eq!(
            default_rollback(&[GOOD, BAD, (Some(Unhealthy), Some(2))]),
            Some(1)
        );
    }

    #[test]
    fn a_repeated_rollback_names_the_same_revision_whatever_has_become_of_the_first() {
        for outcome in [None, Some(Unproven), Some(Unhealthy), Some(Healthy)] {
            assert_eq!(default_rollback(&[GOOD, BAD, (outcome, Some(1))]), Some(1));
            assert_eq!(default_rollback(&[GOOD, GOOD, (outcome, Some(1))]), Some(1));
        }
    }

    #[test]
    fn a_rollback_that_was_replaced_at_once_still_stands_for_its_source() {
        assert_eq!(
            default_rollback(&[GOOD, GOOD, (Some(Unproven), Some(1)), BAD]),
            Some(3)
        );
    }

    #[test]
    fn with_no_healthy_revision_on_record_there_is_no_default() {
        assert_eq!(default_rollback(&[GOOD]), None);
        assert_eq!(default_rollback(&[BAD, BAD]), None);
        assert_eq!(default_rollback(&[UNRECORDED, UNRECORDED, BAD]), None);
    }

    #[test]
    fn health_is_never_forgotten_and_a_long_healthy_run_takes_one_entry() {
        let mut record = TrackRecord::default();
        for number in (1..=1000).map(RevisionNumber) {
            for outcome in [Unproven, Unhealthy, Healthy, Unhealthy] {
                record.observe(number, outcome);
            }
        }
        assert_eq!(
            record.0,
            [RevisionRange {
                first: RevisionNumber(1),
                last: RevisionNumber(1000),
                outcome: Healthy
            }]
        );

        record.observe(RevisionNumber(1003), Unhealthy);
        let outcomes =
            [1000, 1001, 1003, 1004].map(|number| record.outcome(RevisionNumber(number)));
        assert_eq!(
            outcomes,
            [Some(Healthy), Some(Unproven), Some(Unhealthy), None]
        );
    }
}
