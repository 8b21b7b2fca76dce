//! The order in which one cluster's applications are taken. Each is there at most once.

use std::collections::{BTreeSet, HashMap};

use skerry_model::{AppId, Serial};

/// The greatest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// A resync, an audit or a retry. The newest assignment is the likeliest not to have been applied.
    Routine(Serial),
    /// In order of arrival, so counting down.
    News(i64),
}

#[derive(Default)]
pub(crate) struct Queue {
    order: BTreeSet<(Rank, AppId)>,
    ranks: HashMap<AppId, Rank>,
    arrivals: i64,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.ranks.len()
    }

    pub fn holds(&self, id: &AppId) -> bool {
        self.ranks.contains_key(id)
    }

    pub fn push(&mut self, id: &AppId, serial: Serial, is_news: bool) {
        self.arrivals += 1;
        let rank = if is_news {
            Rank::News(-self.arrivals)
        } else {
            Rank::Routine(serial)
        };
        let rank = self.remove(id).map_or(rank, |former| former.max(rank));
        self.ranks.insert(id.clone(), rank);
        self.order.insert((rank, id.clone()));
    }

    fn remove(&mut self, id: &AppId) -> Option<Rank> {
        self.ranks
            .remove(id)
            .inspect(|rank| _ = self.order.remove(&(*rank, id.clone())))
    }

    /// Takes the first that is free to go.
    pub fn pop(&mut self, only_news: bool, is_free: impl Fn(&AppId) -> bool) -> Option<AppId> {
        let open = self
            .order
            .iter()
            .rev()
            .take_while(|(rank, _)| !only_news || matches!(rank, Rank::News(_)));
        let id = open.map(|(_, id)| id).find(|id| is_free(id))?.clone();
        self.remove(&id);
        Some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_go_in_turn_and_ahead_of_a_resync_which_starts_with_the_newest() {
        let [old, new, first, second] =
            ["n/old", "n/new", "n/first", "n/second"].map(|id| id.parse::<AppId>().unwrap());
        let mut queue = Queue::default();
        for (id, serial, is_news) in [
            (&old, 1, false),
            (&first, 2, false),
            (&new, 3, false),
            (&first, 4, true),
            (&second, 5, true),
            (&first, 6, true),
        ] {
            queue.push(id, Serial(serial), is_news);
        }
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(|| queue.pop(false, |_| true))),
            [first, second, new, old]
        );
    }
}
