//! An application's track record: whether each of its revisions turned out healthy, and so which
//! revision a rollback goes back to. A revision is one numbered version of the manifests.

use serde::{Deserialize, Serialize};

use crate::RevisionNumber;

/// How a revision turned out. A revision's outcome only ever moves on to a later variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RevisionOutcome {
    /// It has been seen neither healthy nor unhealthy.
    Unproven,
    /// It was `Degraded` or `Failed` in some cluster, and has never been healthy.
    Unhealthy,
    /// At some moment it was healthy in all of the application's clusters that Skerry could connect
    /// and write to.
    Healthy,
}

/// Consecutive revisions with one outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RevisionRange {
    pub first: RevisionNumber,
    pub last: RevisionNumber,
    pub outcome: RevisionOutcome,
}

/// The outcomes of an application's revisions, oldest first, with no gap between two ranges.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrackRecord(pub Vec<RevisionRange>);

/// A stored revision, as far as the choice of a rollback depends on it.
#[derive(Clone, Copy, Debug)]
pub struct RollbackCandidate {
    pub number: RevisionNumber,
    /// The earlier revision that it copies, if a rollback made it.
    pub restores: Option<RevisionNumber>,
}

impl TrackRecord {
    /// The record is part of a status, which is stored whole at each change, so it is kept short.
    const MAX_RANGES: usize = 100;

    /// How a revision turned out. It is `None` for a revision from before the record begins, and
    /// for one that status has not seen yet.
    pub fn outcome(&self, revision: RevisionNumber) -> Option<RevisionOutcome> {
        let range = self
            .0
            .iter()
            .find(|range| range.first <= revision && revision <= range.last)?;
        Some(range.outcome)
    }

    /// Records what is seen of the application's latest revision.
    pub fn observe(&mut self, revision: RevisionNumber, outcome: RevisionOutcome) {
        if let Some(newest) = self.0.last().copied() {
            let is_recorded = revision == newest.last && outcome <= newest.outcome;
            if revision < newest.last || is_recorded {
                return;
            }
            let previous = RevisionNumber(revision.0 - 1);
            if revision == newest.last {
                // The revision's outcome has changed, so it leaves the range that it was in.
                self.0.pop();
                self.push(RevisionRange {
                    last: previous,
                    ..newest
                });
            } else {
                // Any revisions in between were replaced before status saw them.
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
        let excess = self.0.len().saturating_sub(Self::MAX_RANGES);
        self.0.drain(..excess);
    }

    /// Appends a range, unless it is empty. It joins the newest range if that has the same outcome.
    fn push(&mut self, range: RevisionRange) {
        if range.first > range.last {
            return;
        }
        match self.0.last_mut() {
            Some(newest) if newest.outcome == range.outcome => newest.last = range.last,
            _ => self.0.push(range),
        }
    }

    /// The revision that a rollback from `latest` goes to by default, or `None` if `candidate` does
    /// not tell which that is.
    ///
    /// The caller tries the candidates newest first, starting with `latest` itself, and takes the
    /// first answer that is `Some`.
    pub fn rollback_target(
        &self,
        latest: RevisionNumber,
        candidate: RollbackCandidate,
    ) -> Option<RevisionNumber> {
        let outcome = self.outcome(candidate.number);
        let was_healthy = outcome == Some(RevisionOutcome::Healthy);
        let source_was_healthy = candidate
            .restores
            .is_some_and(|source| self.outcome(source) == Some(RevisionOutcome::Healthy));
        if candidate.number == latest {
            // If the latest revision is itself a rollback, repeating it goes to the same source. It
            // must neither go further back nor return to the revision that it left.
            if was_healthy || source_was_healthy {
                return candidate.restores;
            }
            return None;
        }
        let was_unhealthy = outcome == Some(RevisionOutcome::Unhealthy);
        if was_healthy || (source_was_healthy && !was_unhealthy) {
            return Some(candidate.number);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::{
        RevisionOutcome::{Healthy, Unhealthy, Unproven},
        *,
    };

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
            .map(|revision| revision.0)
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
