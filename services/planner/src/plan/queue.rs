//! The applications that wait for a look. Each is there at most once, and a user's change goes before a sweep.

use std::collections::{BTreeSet, HashMap, VecDeque};

use jiff::Timestamp;
use skerry_model::AppId;

#[derive(Default)]
pub(super) struct Queue {
    urgent: VecDeque<AppId>,
    routine: VecDeque<AppId>,
    /// Whether each waiting application is urgent. An entry in a lane that this does not confirm is spent.
    waiting: HashMap<AppId, bool>,
    alarms: BTreeSet<(Timestamp, AppId)>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn push(&mut self, id: AppId, urgent: bool) {
        if self.waiting.get(&id) < Some(&urgent) {
            self.waiting.insert(id.clone(), urgent);
            if urgent { &mut self.urgent } else { &mut self.routine }.push_back(id);
        }
    }

    pub fn push_at(&mut self, id: AppId, time: Timestamp) {
        self.alarms.insert((time, id));
    }

    /// Waits for the first alarm, and queues every application whose alarm is then due.
    pub async fn alarm(&mut self, now: Timestamp) {
        let Some(&(time, _)) = self.alarms.first() else { return std::future::pending().await };
        if time > now {
            tokio::time::sleep(time.duration_since(now).unsigned_abs()).await;
        }
        while self.alarms.first().is_some_and(|(due, _)| *due <= time.max(now)) {
            self.alarms.pop_first().into_iter().for_each(|(_, id)| self.push(id, true));
        }
    }

    pub fn take(&mut self, most: usize) -> Vec<AppId> {
        let lanes = std::iter::from_fn(|| self.urgent.pop_front().or_else(|| self.routine.pop_front()));
        lanes.filter(|id| self.waiting.remove(id).is_some()).take(most).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_overtakes_a_sweep_and_is_taken_once() {
        let [a, b, c] = ["n/a", "n/b", "n/c"].map(|id| id.parse::<AppId>().unwrap());
        let mut queue = Queue::default();
        [&a, &b, &c, &a].into_iter().for_each(|id| queue.push(id.clone(), false));
        queue.push(c.clone(), true);
        assert_eq!(queue.take(10), [c, a, b]);
        assert!(queue.is_empty());
    }

    #[tokio::test]
    async fn alarms_that_are_due_ring_together() {
        let ([a, b, c], mut queue) = (["n/a", "n/b", "n/c"].map(|id| id.parse::<AppId>().unwrap()), Queue::default());
        let at = |second| Timestamp::from_second(second).unwrap();
        [(&a, 2), (&b, 1), (&c, 4)].into_iter().for_each(|(id, second)| queue.push_at(id.clone(), at(second)));
        queue.alarm(at(3)).await;
        assert_eq!(queue.take(10), [b, a]);
    }
}
