//! The applications that wait for a look. Each is there at most once, at the highest priority that it was given.

use std::collections::{BTreeSet, HashMap, VecDeque};

use jiff::Timestamp;
use skerry_model::AppId;

/// The most pressing comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// A user has changed it.
    User,
    /// Its time has come, as for a failover.
    Timer,
    /// Its clusters have reported.
    Progress,
    /// The fleet has changed.
    Resync,
}

const PRIORITIES: [Priority; 4] = [
    Priority::User,
    Priority::Timer,
    Priority::Progress,
    Priority::Resync,
];
/// Each priority is sure of this many places in a batch, so that a flood at one stops no other.
const ASSURED_PLACES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub id: AppId,
    pub priority: Priority,
}

#[derive(Clone, Copy)]
struct Timer {
    time: Timestamp,
    priority: Priority,
}

#[derive(Default)]
pub(super) struct Queue {
    by_priority: [VecDeque<AppId>; PRIORITIES.len()],
    /// An entry in `by_priority` counts only while its application is here at that priority.
    queued: HashMap<AppId, Priority>,
    timers: HashMap<AppId, Timer>,
    timers_in_order: BTreeSet<(Timestamp, AppId)>,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.queued.len()
    }

    pub fn push(&mut self, id: AppId, priority: Priority) {
        if self
            .queued
            .get(&id)
            .is_none_or(|present| priority < *present)
        {
            self.queued.insert(id.clone(), priority);
            self.by_priority[priority as usize].push_back(id);
        }
    }

    /// Queues the application at a later time. It has one timer, so this replaces any other.
    pub fn set_timer(&mut self, id: AppId, time: Timestamp, priority: Priority) {
        self.clear_timer(&id);
        self.timers_in_order.insert((time, id.clone()));
        self.timers.insert(id, Timer { time, priority });
    }

    pub fn clear_timer(&mut self, id: &AppId) {
        if let Some(timer) = self.timers.remove(id) {
            self.timers_in_order.remove(&(timer.time, id.clone()));
        }
    }

    /// Waits for the first timer, and queues every application whose timer is then due.
    pub async fn next_timer(&mut self, now: Timestamp) {
        let Some(&(first, _)) = self.timers_in_order.first() else {
            return std::future::pending().await;
        };
        if first > now {
            tokio::time::sleep(first.duration_since(now).unsigned_abs()).await;
        }
        while self
            .timers_in_order
            .first()
            .is_some_and(|(time, _)| *time <= first.max(now))
        {
            if let Some((_, id)) = self.timers_in_order.pop_first()
                && let Some(timer) = self.timers.remove(&id)
            {
                self.push(id, timer.priority);
            }
        }
    }

    pub fn take(&mut self, limit: usize) -> Vec<Entry> {
        let mut taken = Vec::new();
        for places in [ASSURED_PLACES, limit] {
            for priority in PRIORITIES {
                let end = limit.min(taken.len() + places);
                while taken.len() < end
                    && let Some(id) = self.by_priority[priority as usize].pop_front()
                {
                    if self.queued.get(&id) == Some(&priority) {
                        self.queued.remove(&id);
                        taken.push(Entry { id, priority });
                    }
                }
            }
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(name: &str) -> AppId {
        format!("n/{name}").parse().unwrap()
    }

    fn entry(name: &str, priority: Priority) -> Entry {
        Entry {
            id: id(name),
            priority,
        }
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn an_edit_overtakes_a_resync_and_is_taken_once() {
        let mut queue = Queue::default();
        for name in ["a", "b", "c", "a"] {
            queue.push(id(name), Priority::Resync);
        }
        queue.push(id("c"), Priority::User);
        assert_eq!(
            queue.take(10),
            [
                entry("c", Priority::User),
                entry("a", Priority::Resync),
                entry("b", Priority::Resync)
            ]
        );
        assert_eq!(queue.len(), 0);
    }

    #[test]
    fn a_flood_of_edits_leaves_room_for_failovers_and_resyncs() {
        let mut queue = Queue::default();
        for (priority, prefix) in [
            (Priority::Resync, "r"),
            (Priority::Timer, "t"),
            (Priority::User, "u"),
        ] {
            for i in 0..100 {
                queue.push(id(&format!("{prefix}{i}")), priority);
            }
        }
        let taken = queue.take(50);
        let count = |priority| {
            taken
                .iter()
                .filter(|entry| entry.priority == priority)
                .count()
        };
        assert_eq!(
            [Priority::User, Priority::Timer, Priority::Resync].map(count),
            [34, 8, 8]
        );
        assert_eq!(queue.len(), 250);
    }

    #[tokio::test]
    async fn timers_that_are_due_fire_together_each_at_its_own_priority() {
        let mut queue = Queue::default();
        queue.set_timer(id("a"), at(2), Priority::Timer);
        queue.set_timer(id("b"), at(1), Priority::Resync);
        queue.set_timer(id("c"), at(1), Priority::Timer);
        queue.set_timer(id("c"), at(4), Priority::Timer);
        queue.next_timer(at(3)).await;
        assert_eq!(
            queue.take(10),
            [entry("a", Priority::Timer), entry("b", Priority::Resync)]
        );
    }
}
