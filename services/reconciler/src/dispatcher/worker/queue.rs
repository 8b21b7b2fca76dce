//! The order in which one cluster's applications are synced. Each is queued at most once.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use skerry_model::{AppId, Serial};

/// How soon a sync should start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::dispatcher) enum Priority {
    /// A resync, an audit or a retry.
    Routine,
    /// A change that has just been made, to a desired state or in the cluster.
    Urgent,
}

/// An application's place in the queue. The greatest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// The serial numbers the application's assignment, which is what the cluster must hold of it.
    /// The newest goes first, since it is the likeliest not to have been applied.
    Routine(Serial),
    /// The earliest arrival goes first.
    Urgent(Reverse<u64>),
}

/// The applications that are waiting for a sync in one cluster.
#[derive(Default)]
pub(super) struct SyncQueue {
    in_order: BTreeSet<(Rank, AppId)>,
    ranks: HashMap<AppId, Rank>,
    /// How many pushes there have been, which numbers the next urgent arrival.
    arrivals: u64,
}

impl SyncQueue {
    pub fn len(&self) -> usize {
        self.ranks.len()
    }

    pub fn contains(&self, id: &AppId) -> bool {
        self.ranks.contains_key(id)
    }

    /// Queues an application. One that is queued already can move forward, but never back.
    pub fn push(&mut self, id: &AppId, serial: Serial, priority: Priority) {
        self.arrivals += 1;
        let mut rank = match priority {
            Priority::Routine => Rank::Routine(serial),
            Priority::Urgent => Rank::Urgent(Reverse(self.arrivals)),
        };
        if let Some(former) = self.remove(id) {
            rank = rank.max(former);
        }
        self.ranks.insert(id.clone(), rank);
        self.in_order.insert((rank, id.clone()));
    }

    /// Takes the first application that has at least the `lowest` priority and that may start.
    pub fn pop(&mut self, lowest: Priority, may_start: impl Fn(&AppId) -> bool) -> Option<AppId> {
        for (rank, id) in self.in_order.iter().rev() {
            if lowest == Priority::Urgent && matches!(rank, Rank::Routine(_)) {
                break;
            }
            if may_start(id) {
                let id = id.clone();
                self.remove(&id);
                return Some(id);
            }
        }
        None
    }

    fn remove(&mut self, id: &AppId) -> Option<Rank> {
        let rank = self.ranks.remove(id)?;
        self.in_order.remove(&(rank, id.clone()));
        Some(rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn app(id: &str) -> AppId {
        id.parse().unwrap()
    }

    #[test]
    fn changes_go_in_turn_and_ahead_of_a_resync_which_starts_with_the_newest() {
        let mut queue = SyncQueue::default();
        queue.push(&app("n/old"), Serial(1), Priority::Routine);
        queue.push(&app("n/first"), Serial(2), Priority::Routine);
        queue.push(&app("n/new"), Serial(3), Priority::Routine);
        queue.push(&app("n/first"), Serial(4), Priority::Urgent);
        queue.push(&app("n/second"), Serial(5), Priority::Urgent);
        queue.push(&app("n/first"), Serial(6), Priority::Urgent);

        let mut popped = Vec::new();
        while let Some(id) = queue.pop(Priority::Routine, |_| true) {
            popped.push(id);
        }
        assert_eq!(popped, ["n/first", "n/second", "n/new", "n/old"].map(app));
    }
}
