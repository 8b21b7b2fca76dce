//! Limits a watch of a change feed to some namespaces, or to one key.
//!
//! A change feed is the log of the changes to one table. A watch resumes at a cursor, and lists
//! everything again if the cursor's epoch is not the feed's.

use skerry_model::{access::Scope, feed::Cursor, hash};

use crate::db::page;

/// The keys that a watch follows: those from `first` to `last`, inclusive, that are in one of
/// `namespaces`.
#[derive(Clone, Debug)]
pub struct KeyRange {
    pub(super) first: String,
    pub(super) last: String,
    /// A single `*` means all namespaces.
    pub(super) namespaces: Vec<String>,
    /// A hash of the namespaces, which is mixed into the epoch of each cursor that is given out. A
    /// cursor therefore resumes only a watch of the same namespaces.
    salt: u64,
}

impl KeyRange {
    pub fn all() -> Self {
        Self::within(&Scope::All)
    }

    pub fn within(scope: &Scope) -> Self {
        let (first, last) = page::key_bounds(scope);
        let namespaces = page::namespaces(scope);
        // A caller whose roles have changed gets another salt, so its cursor is refused and it
        // lists again.
        let salt = if namespaces == ["*"] {
            0
        } else {
            hash::stable(namespaces.iter().map(String::as_str))
        };
        Self {
            first,
            last,
            namespaces,
            salt,
        }
    }

    /// Narrows the range to one key.
    #[must_use]
    pub fn only(self, key: String) -> Self {
        Self {
            first: key.clone(),
            last: key,
            ..self
        }
    }

    pub(super) fn contains(&self, key: &str) -> bool {
        (self.first.as_str()..=self.last.as_str()).contains(&key)
            && self
                .namespaces
                .iter()
                .any(|namespace| namespace == "*" || key.split('/').next() == Some(namespace))
    }

    /// Adds the salt to a cursor, or takes it out again.
    pub(super) fn toggle_salt(&self, cursor: Cursor) -> Cursor {
        Cursor {
            epoch: cursor.epoch ^ self.salt,
            ..cursor
        }
    }
}
