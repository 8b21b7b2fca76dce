//! Keeps a database that was restored from a backup from undoing the work done since the backup.
//!
//! The database begins a new timeline, or stretch of its history, whenever it may have been
//! restored. The reconciler leaves a mark in each member cluster, which says how far in which
//! timeline the database had got when the member was last written to. A mark that the database's
//! own history does not contain shows lost work.
//!
//! - `checker` reads the marks, compares the members with the database, and suspends each
//!   application that differs.
//! - `clearance` tells the reconciler when and where it may write.
//! - `differences` shows users what differs, and lets them accept the database's version.
//! - `choices` holds the other ways to end a suspension: adopting what runs, and deleting.
//!
//! Nothing is written for a suspended application until it is settled which side is right.

pub(crate) mod checker;
pub(crate) mod choices;
mod clearance;
mod differences;

pub(crate) use clearance::Clearances;
pub(crate) use differences::Differences;
use skerry_model::feed::timeline::{Mark, TimelineHistory};
use skerry_store::planner::restores::MarkCheck;

/// Whether a member's mark is of work that the database has lost, and the member has not been
/// compared with the database since it got that mark. `check` is the member's last check, if any.
fn shows_lost_work(mark: Mark, history: &TimelineHistory, check: Option<&MarkCheck>) -> bool {
    !history.contains(mark) && check.is_none_or(|check| check.mark != Some(mark))
}
