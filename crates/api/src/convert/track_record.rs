//! Converts an application's track record: which of its revisions have been healthy. The
//! status-aggregator keeps it, and the planner asks for it to choose a revision to roll back to.
//!
//! The record is a list of ranges, each of consecutive revisions with the same outcome. On the
//! wire, the ranges are called `streaks`.

use skerry_model::{
    RevisionNumber,
    observed::{
        status::Status,
        track_record::{RevisionOutcome, RevisionRange, TrackRecord},
    },
};

use crate::{internal, v1};

impl From<RevisionOutcome> for v1::RevisionOutcome {
    fn from(outcome: RevisionOutcome) -> Self {
        match outcome {
            RevisionOutcome::Unproven => Self::Unproven,
            RevisionOutcome::Unhealthy => Self::Unhealthy,
            RevisionOutcome::Healthy => Self::Healthy,
        }
    }
}

impl From<&Status> for internal::TrackRecord {
    fn from(status: &Status) -> Self {
        let ranges = status
            .track_record
            .0
            .iter()
            .map(|range| internal::RevisionRange {
                first: range.first.0,
                last: range.last.0,
                outcome: v1::RevisionOutcome::from(range.outcome).into(),
            });
        Self {
            uid: status.uid.clone(),
            streaks: ranges.collect(),
        }
    }
}

impl From<internal::TrackRecord> for TrackRecord {
    fn from(wire: internal::TrackRecord) -> Self {
        let ranges = wire.streaks.into_iter().map(|range| RevisionRange {
            first: RevisionNumber(range.first),
            last: RevisionNumber(range.last),
            outcome: match range.outcome() {
                v1::RevisionOutcome::Healthy => RevisionOutcome::Healthy,
                v1::RevisionOutcome::Unhealthy => RevisionOutcome::Unhealthy,
                v1::RevisionOutcome::Unproven | v1::RevisionOutcome::Unspecified => {
                    RevisionOutcome::Unproven
                }
            },
        });
        Self(ranges.collect())
    }
}
