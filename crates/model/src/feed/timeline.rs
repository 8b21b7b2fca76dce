//! Tells whether a member cluster has seen work that the database lost when it was restored from a
//! backup.
//!
//! The reconciler learns what to write from the feed of placements, a stream of changes that are
//! numbered by a rising revision. A [`Timeline`] is the database's history from one start or
//! restore of Postgres to the next, and its epoch identifies it.
//!
//! A database cannot tell a restore from a restart by itself, and a deletion leaves no object in
//! the member to compare with. So before the reconciler changes a member, it stores a [`Mark`] in
//! that member, which says how far it has read the feed. As with Postgres' own timelines, a mark
//! beyond the point at which its timeline ended belongs to a history that this database does not
//! have.

use std::{fmt, str::FromStr};

use jiff::Timestamp;

use super::Cursor;

/// A position in the feed of placements, stored in a member. No change from a later position has
/// been carried out in that member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    /// The timeline to which the position belongs.
    pub epoch: u64,
    pub revision: i64,
}

impl Mark {
    /// Whether `other` is at or before this position, in the same timeline.
    pub fn covers(self, other: Self) -> bool {
        self.epoch == other.epoch && self.revision >= other.revision
    }
}

impl From<Cursor> for Mark {
    fn from(cursor: Cursor) -> Self {
        Self {
            epoch: cursor.epoch,
            revision: cursor.revision,
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}", self.epoch, self.revision)
    }
}

/// The error for text that is not a [`Mark`].
#[derive(Debug, thiserror::Error)]
#[error("expected an epoch and a revision, such as 1f3a-52")]
pub struct BadMark;

impl FromStr for Mark {
    type Err = BadMark;

    fn from_str(text: &str) -> Result<Self, BadMark> {
        let (epoch, revision) = text.split_once('-').ok_or(BadMark)?;
        Ok(Self {
            epoch: u64::from_str_radix(epoch, 16).map_err(|_| BadMark)?,
            revision: revision.parse().map_err(|_| BadMark)?,
        })
    }
}

/// The part of the database's history between one start or restore of Postgres and the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeline {
    pub epoch: u64,
    /// The latest revision of the feed of placements when this timeline began.
    pub start: i64,
    pub began: Timestamp,
    pub phase: TimelinePhase,
}

/// How far the check of the members' marks has come in one timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimelinePhase {
    /// The members' marks have yet to be read.
    Unchecked,
    /// No member that has answered has seen lost work.
    Continuous,
    /// A member has seen lost work, and the fleet has yet to be compared with the database.
    Restored,
    /// The fleet has been compared, and the applications that differ are suspended: nothing is
    /// written for them until a person chooses whether the members or the database is right.
    Compared,
}

impl TimelinePhase {
    /// Whether the reconciler may change the members.
    pub fn allows_writes(self) -> bool {
        matches!(self, Self::Continuous | Self::Compared)
    }
}

/// All the timelines that the database remembers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimelineHistory {
    /// The timelines that have ended, oldest first.
    pub earlier: Vec<Timeline>,
    pub present: Timeline,
    /// The latest revision of the feed of placements.
    pub head: i64,
}

impl TimelineHistory {
    /// Whether the database has everything up to this mark.
    pub fn contains(&self, mark: Mark) -> bool {
        if mark.epoch == self.present.epoch {
            return mark.revision <= self.head;
        }
        let Some(index) = self
            .earlier
            .iter()
            .position(|timeline| timeline.epoch == mark.epoch)
        else {
            return false;
        };
        let successor = self.earlier.get(index + 1).unwrap_or(&self.present);
        mark.revision <= successor.start
    }

    /// Whether a cluster that joined the fleet at this time could have seen work from an earlier
    /// timeline than the present one.
    pub fn could_have_lost_work_in(&self, joined: Timestamp) -> bool {
        !self.earlier.is_empty() && joined < self.present.began
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timeline(epoch: u64, start: i64) -> Timeline {
        Timeline {
            epoch,
            start,
            began: Timestamp::default(),
            phase: TimelinePhase::Continuous,
        }
    }

    #[test]
    fn a_lost_mark_stays_lost_after_the_restored_database_has_passed_its_revision() {
        let history = TimelineHistory {
            earlier: vec![timeline(1, 0), timeline(2, 10)],
            present: timeline(3, 25),
            head: 900,
        };
        let contains = |epoch, revision| history.contains(Mark { epoch, revision });

        assert!(contains(1, 10) && contains(2, 25) && contains(3, 900));
        assert!(!contains(1, 11) && !contains(2, 26) && !contains(3, 901));
        assert!(!contains(4, 1), "its timeline began after the backup");
    }

    #[test]
    fn a_mark_is_read_as_it_was_written() {
        let mark = Mark {
            epoch: u64::MAX,
            revision: 52,
        };
        assert_eq!(mark.to_string().parse::<Mark>().unwrap(), mark);
        assert!("someone-else".parse::<Mark>().is_err());
    }
}
