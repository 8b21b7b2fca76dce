//! Deadlines by key, for a state machine. The loop that drives the state machine sleeps until the
//! first deadline.

use std::collections::{BTreeMap, BTreeSet};

/// At most one deadline for each key. `Time` is an `Instant` or a `Timestamp`.
pub struct Timers<Key, Time> {
    by_key: BTreeMap<Key, Time>,
    in_order: BTreeSet<(Time, Key)>,
}

impl<Key, Time> Default for Timers<Key, Time> {
    fn default() -> Self {
        Self {
            by_key: BTreeMap::new(),
            in_order: BTreeSet::new(),
        }
    }
}

impl<Key: Ord + Clone, Time: Ord + Copy> Timers<Key, Time> {
    /// Replaces any deadline that the key has.
    pub fn set(&mut self, key: Key, deadline: Time) {
        self.clear(&key);
        self.in_order.insert((deadline, key.clone()));
        self.by_key.insert(key, deadline);
    }

    pub fn clear(&mut self, key: &Key) {
        if let Some(deadline) = self.by_key.remove(key) {
            self.in_order.remove(&(deadline, key.clone()));
        }
    }

    pub fn get(&self, key: &Key) -> Option<Time> {
        self.by_key.get(key).copied()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let (deadline, _) = self.in_order.first()?;
        Some(*deadline)
    }

    /// Removes and returns the key with the earliest deadline, if that has come.
    pub fn pop_due(&mut self, now: Time) -> Option<Key> {
        if self.next_deadline()? > now {
            return None;
        }
        let (_, key) = self.in_order.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_due_once_at_its_latest_deadline() {
        let mut timers = Timers::default();
        timers.set("web", 10);
        timers.set("api", 20);
        timers.set("web", 30);
        assert_eq!(timers.pop_due(15), None);
        assert_eq!(timers.pop_due(40), Some("api"));
        assert_eq!(timers.pop_due(40), Some("web"));
        assert_eq!(timers.next_deadline(), None);
    }
}
