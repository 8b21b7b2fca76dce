//! Tells the serials that this database gave out from those that it lost in a restore.
//!
//! A serial is the version number of an assignment, which says what one member cluster must hold of
//! one application. Each object that Skerry writes carries its serial, and a lower serial never
//! overwrites a higher.
//!
//! After a restore, members hold objects that were written since the backup. Serials follow the
//! clock, so the next serial would be higher than those on the objects, and order alone would let
//! old manifests overwrite new ones.

use serde::{Deserialize, Serialize};

use crate::Serial;

/// The serials that one application's assignments have had.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SerialHistory {
    /// The application's first serial.
    pub first: Serial,
    /// The latest serials, oldest first. Any serial between `first` and these is taken to be one
    /// that this database gave out.
    pub recent: Vec<Serial>,
}

impl SerialHistory {
    /// How many entries `recent` keeps.
    const MAX_RECENT: usize = 32;

    /// Whether this database gave out the serial, as far as it remembers.
    pub fn knows(&self, serial: Serial) -> bool {
        let is_before_recent = self.recent.first().is_none_or(|oldest| serial < *oldest);
        serial >= self.first && (is_before_recent || self.recent.contains(&serial))
    }

    /// Records that `serial` was given out after `before`, which is 0 for a new application.
    pub fn extend(&mut self, before: Serial, serial: Serial) {
        if before == Serial::default() {
            self.first = serial;
        }
        if serial != before {
            self.recent.push(serial);
        }
        let excess = self.recent.len().saturating_sub(Self::MAX_RECENT);
        self.recent.drain(..excess);
    }

    /// Treats every serial up to this one as known, because a person has chosen what is to become
    /// of the work that was lost.
    pub fn trust_up_to(&mut self, serial: Serial) {
        self.first = Serial::default();
        self.recent = vec![serial];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_serial_from_between_the_backup_and_the_restore_is_not_known() {
        let mut history = SerialHistory::default();
        for (before, next) in [(0, 10), (10, 20), (20, 50)] {
            history.extend(Serial(before), Serial(next));
        }
        for known in [10, 20, 50] {
            assert!(history.knows(Serial(known)), "{known}");
        }
        for unknown in [5, 30, 60] {
            assert!(!history.knows(Serial(unknown)), "{unknown}");
        }

        for before in 50..100 {
            history.extend(Serial(before), Serial(before + 1));
        }
        assert!(history.knows(Serial(10)));
    }
}
