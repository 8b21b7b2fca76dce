//! Tells the serials that this database gave out from those that it has lost.
//!
//! After a restore, members hold objects that were written since the backup. Serials follow the clock, so the next one
//! would be higher than theirs, and order alone would let old manifests overwrite new ones.

use serde::{Deserialize, Serialize};

use crate::Serial;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SerialHistory {
    /// The application's first serial.
    pub first: Serial,
    /// Its latest, oldest first. Any between `first` and these is taken on trust.
    pub recent: Vec<Serial>,
}

impl SerialHistory {
    const KEPT: usize = 32;

    pub fn knows(&self, serial: Serial) -> bool {
        serial >= self.first
            && (self.recent.first().is_none_or(|oldest| serial < *oldest)
                || self.recent.contains(&serial))
    }

    /// Notes that `serial` was given out after `before`, which is 0 for a new application.
    pub fn extend(&mut self, before: Serial, serial: Serial) {
        if before == Serial::default() {
            self.first = serial;
        }
        self.recent.extend((serial != before).then_some(serial));
        self.recent
            .drain(..self.recent.len().saturating_sub(Self::KEPT));
    }

    /// Takes every serial up to this one as known, because a person has chosen what is to become of lost work.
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
        let mut lineage = SerialHistory::default();
        [(0, 10), (10, 20), (20, 50)]
            .into_iter()
            .for_each(|(before, next)| lineage.extend(Serial(before), Serial(next)));
        assert_eq!(
            [5, 10, 20, 30, 50, 60].map(|it| lineage.knows(Serial(it))),
            [false, true, true, false, true, false]
        );
        (50..100).for_each(|before| lineage.extend(Serial(before), Serial(before + 1)));
        assert!(lineage.knows(Serial(10)));
    }
}
