//! The applications that wait for a look. Each is there at most once, in the most pressing lane that it was put in.

use std::collections::{BTreeSet, HashMap, VecDeque};

use jiff::Timestamp;
use skerry_model::AppId;

/// The most pressing comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    /// A user has changed it.
    Edit,
    /// Its time has come, as for a failover.
    Due,
    /// Its clusters have reported.
    Progress,
    /// The fleet has changed.
    Sweep,
}

const LANES: [Lane; 4] = [Lane::Edit, Lane::Due, Lane::Progress, Lane::Sweep];
/// Each lane is sure of this many places in a batch, so that a flood in one stops no other.
const ASSURED: usize = 8;

#[derive(Default)]
pub(super) struct Queue {
    lanes: [VecDeque<AppId>; LANES.len()],
    /// An entry in a lane is spent once its application is not here.
    waiting: HashMap<AppId, Lane>,
    alarms: BTreeSet<(Timestamp, AppId)>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn push(&mut self, id: AppId, lane: Lane) {
        if self.waiting.get(&id).is_none_or(|present| lane < *present) {
            self.waiting.insert(id.clone(), lane);
            self.lanes[lane as usize].push_back(id);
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
            self.alarms.pop_first().into_iter().for_each(|(_, id)| self.push(id, Lane::Due));
        }
    }

    pub fn take(&mut self, most: usize) -> Vec<AppId> {
        let mut taken = Vec::new();
        for (share, lane) in [ASSURED, most].into_iter().flat_map(|share| LANES.map(|lane| (share, lane))) {
            let entries = std::iter::from_fn(|| self.lanes[lane as usize].pop_front());
            let live = entries.filter(|id| self.waiting.remove(id).is_some());
            taken.extend(live.take(share.min(most - taken.len())));
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_overtakes_a_sweep_and_is_taken_once() {
        let [a, b, c] = ["n/a", "n/b", "n/c"].map(|id| id.parse::<AppId>().unwrap());
        let mut queue = Queue::default();
        [&a, &b, &c, &a].into_iter().for_each(|id| queue.push(id.clone(), Lane::Sweep));
        queue.push(c.clone(), Lane::Edit);
        assert_eq!(queue.take(10), [c, a, b]);
        assert!(queue.is_empty());
    }

    #[test]
    fn a_flood_of_edits_leaves_room_for_failovers_and_sweeps() {
        let mut queue = Queue::default();
        for (lane, namespace) in [(Lane::Sweep, "sweep"), (Lane::Due, "due"), (Lane::Edit, "edit")] {
            (0..100).for_each(|i| queue.push(format!("{namespace}/a{i}").parse().unwrap(), lane));
        }
        let taken = queue.take(50);
        let count = |namespace| taken.iter().filter(|id| id.namespace.as_str() == namespace).count();
        assert_eq!((["edit", "due", "sweep"].map(count), queue.len()), ([34, 8, 8], 250));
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
