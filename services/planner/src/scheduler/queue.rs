//! The scheduling queue: the applications that wait to be planned, now or at a later time.

use std::collections::{HashMap, VecDeque};

use jiff::Timestamp;
use skerry_model::AppId;
use skerry_runtime::Timers;

/// Why an application is queued. The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// A user has changed it.
    User,
    /// Something is due at this time, such as a failover.
    Timer,
    /// Its clusters have reported progress.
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
/// A batch first takes up to this many applications of each priority, so that a flood at one
/// priority starves no other.
const MIN_PER_PRIORITY: usize = 8;

/// An application that was taken from the queue, with the priority that it had there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub id: AppId,
    pub priority: Priority,
}

/// A priority queue that holds each application at most once, at the most urgent priority that it
/// was given. Each may also have one timer, which queues it later.
#[derive(Default)]
pub(super) struct Queue {
    /// For each priority, the applications in the order in which they were pushed.
    by_priority: [VecDeque<AppId>; PRIORITIES.len()],
    /// An id in `by_priority` counts only while its application is here at that priority.
    queued: HashMap<AppId, Priority>,
    timers: Timers<AppId, Timestamp>,
    /// The priority at which each timer queues its application.
    timer_priorities: HashMap<AppId, Priority>,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.queued.len()
    }

    pub fn push(&mut self, id: AppId, priority: Priority) {
        let present = self.queued.get(&id);
        if present.is_none_or(|present| priority < *present) {
            self.queued.insert(id.clone(), priority);
            self.by_priority[priority as usize].push_back(id);
        }
    }

    /// Queues the application at a later time. This replaces any timer that it has.
    pub fn set_timer(&mut self, id: AppId, time: Timestamp, priority: Priority) {
        self.timers.set(id.clone(), time);
        self.timer_priorities.insert(id, priority);
    }

    pub fn clear_timer(&mut self, id: &AppId) {
        if self.timer_priorities.remove(id).is_some() {
            self.timers.clear(id);
        }
    }

    /// When the earliest timer is due.
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.next_deadline()
    }

    /// Queues every application whose timer is due.
    pub fn fire_timers(&mut self, now: Timestamp) {
        while let Some(id) = self.timers.pop_due(now) {
            if let Some(priority) = self.timer_priorities.remove(&id) {
                self.push(id, priority);
            }
        }
    }

    /// Takes up to `limit` applications: first a few of each priority, and then the most urgent.
    pub fn take(&mut self, limit: usize) -> Vec<Entry> {
        let mut taken = Vec::new();
        for priority in PRIORITIES {
            let total = limit.min(taken.len() + MIN_PER_PRIORITY);
            self.fill(&mut taken, total, priority);
        }
        for priority in PRIORITIES {
            self.fill(&mut taken, limit, priority);
        }
        taken
    }

    /// Moves applications of one priority into `taken`, until that holds `total`.
    fn fill(&mut self, taken: &mut Vec<Entry>, total: usize, priority: Priority) {
        while taken.len() < total
            && let Some(id) = self.by_priority[priority as usize].pop_front()
        {
            if self.queued.get(&id) == Some(&priority) {
                self.queued.remove(&id);
                taken.push(Entry { id, priority });
            }
        }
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
        assert_eq!(count(Priority::User), 34);
        assert_eq!(count(Priority::Timer), 8);
        assert_eq!(count(Priority::Resync), 8);
        assert_eq!(queue.len(), 250);
    }

    #[test]
    fn timers_that_are_due_fire_together_each_at_its_own_priority() {
        let mut queue = Queue::default();
        queue.set_timer(id("a"), at(2), Priority::Timer);
        queue.set_timer(id("b"), at(1), Priority::Resync);
        queue.set_timer(id("c"), at(1), Priority::Timer);
        queue.set_timer(id("c"), at(4), Priority::Timer);
        queue.fire_timers(at(3));
        assert_eq!(
            queue.take(10),
            [entry("a", Priority::Timer), entry("b", Priority::Resync)]
        );
    }
}
