//! A reader is owed a set of keys and not a queue of events, so a slow one costs no more than one copy of the keys.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
    time::Duration,
};

use async_stream::stream;
use futures::Stream;
use parking_lot::Mutex;
use skerry_model::{ClusterName, feed::ClusterDelta, names::shard::Shards};
use tokio::{sync::Notify, time::Instant};

/// Entries in one message.
const CHUNK: usize = 256;

/// How long a header that is only renewed may wait, so that those of a large fleet go out together.
const RENEWALS: Duration = Duration::from_secs(1);

pub struct WatchCache<K, V, H>(Mutex<State<K, V, H>>);

struct State<K, V, H> {
    pages: BTreeMap<ClusterName, Contents<K, V, H>>,
    readers: Vec<Weak<Reader<K, V>>>,
    opened: u64,
}

struct Contents<K, V, H> {
    /// Tells this page from an earlier one for the same cluster, whose writer may not have stopped yet.
    id: u64,
    epoch: i64,
    /// Until there is one, readers go on with what a former page told them.
    header: Option<H>,
    /// When the cluster last answered.
    confirmed: Instant,
    entries: BTreeMap<K, Arc<V>>,
}

type Filter<K, V> = Box<dyn Fn(&K, &V) -> bool + Send + Sync>;

struct Reader<K, V> {
    clusters: Shards,
    wants: Filter<K, V>,
    /// By cluster; `None` is everything.
    owed: Mutex<BTreeMap<ClusterName, Option<BTreeSet<K>>>>,
    wake: Notify,
    opened: Instant,
}

impl<K, V, H> Default for WatchCache<K, V, H> {
    fn default() -> Self {
        Self(Mutex::new(State {
            pages: BTreeMap::new(),
            readers: Vec::new(),
            opened: 0,
        }))
    }
}

impl<K, V, H> WatchCache<K, V, H>
where
    K: Ord + Clone + Send + Sync + 'static,
    V: PartialEq + Send + Sync + 'static,
    H: Clone + Send + 'static,
{
    pub fn open(self: &Arc<Self>, cluster: ClusterName, epoch: i64) -> ClusterWriter<K, V, H> {
        let mut state = self.0.lock();
        state.opened += 1;
        let id = state.opened;
        let contents = Contents {
            id,
            epoch,
            header: None,
            confirmed: Instant::now(),
            entries: BTreeMap::new(),
        };
        state.pages.insert(cluster.clone(), contents);
        ClusterWriter {
            board: self.clone(),
            cluster,
            id,
        }
    }

    /// Every page in `clusters`, and then each change to them.
    pub fn read<F: Fn(&K, &V) -> bool + Send + Sync + 'static>(
        self: &Arc<Self>,
        clusters: Shards,
        wants: F,
    ) -> impl Stream<Item = ClusterDelta<K, V, H>> + Send + use<K, V, H, F> {
        let (board, mut state) = (self.clone(), self.0.lock());
        let owed = state
            .pages
            .keys()
            .filter(|name| clusters.has(*name))
            .map(|name| (name.clone(), None))
            .collect();
        let reader = Arc::new(Reader {
            clusters,
            wants: Box::new(wants),
            owed: Mutex::new(owed),
            wake: Notify::new(),
            opened: Instant::now(),
        });
        state.readers.retain(|reader| reader.strong_count() > 0);
        state.readers.push(Arc::downgrade(&reader));
        stream! {
            loop {
                let due = Vec::from_iter(reader.owed.lock().keys().cloned());
                for mut rest in due.into_iter().filter_map(|cluster| board.settle(&reader, cluster)) {
                    while rest.changes.len() > CHUNK {
                        let changes = rest.changes.split_off(rest.changes.len() - CHUNK);
                        let (cluster, header, reset) = (rest.cluster.clone(), rest.header.clone(), std::mem::take(&mut rest.reset));
                        yield ClusterDelta { cluster, reset, more: true, header, changes, ..rest };
                    }
                    yield rest;
                }
                _ = tokio::time::timeout(RENEWALS, reader.wake.notified()).await;
            }
        }
    }

    /// All that a reader is owed of one cluster, as of one moment.
    fn settle(&self, reader: &Reader<K, V>, cluster: ClusterName) -> Option<ClusterDelta<K, V, H>> {
        let state = self.0.lock();
        let keys = reader.owed.lock().remove(&cluster)?;
        let page = state.pages.get(&cluster)?;
        let wanted = |key: &K| {
            page.entries
                .get(key)
                .filter(|value| (reader.wants)(key, value))
                .cloned()
        };
        let changes = match &keys {
            Some(keys) => keys.iter().map(|key| (key.clone(), wanted(key))).collect(),
            None => page
                .entries
                .keys()
                .filter_map(|key| Some((key.clone(), Some(wanted(key)?))))
                .collect(),
        };
        Some(ClusterDelta {
            cluster,
            epoch: page.epoch,
            reset: keys.is_none(),
            more: false,
            age: page.confirmed.elapsed(),
            stream_time: Some(reader.opened.elapsed()),
            header: page.header.clone()?,
            changes,
        })
    }
}

/// The right to write one cluster's news. Dropping it takes the news down.
pub struct ClusterWriter<K, V, H> {
    board: Arc<WatchCache<K, V, H>>,
    cluster: ClusterName,
    id: u64,
}

impl<K: Ord + Clone, V: PartialEq, H> ClusterWriter<K, V, H> {
    fn edit(&self, edit: impl FnOnce(&mut Contents<K, V, H>, &[Arc<Reader<K, V>>])) {
        let state = &mut *self.board.0.lock();
        let readers = state
            .readers
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|reader| reader.clusters.has(&self.cluster));
        if let Some(page) = state
            .pages
            .get_mut(&self.cluster)
            .filter(|page| page.id == self.id)
        {
            edit(page, &Vec::from_iter(readers));
        }
    }

    /// The first header shows the page to readers.
    pub fn set_header(&self, header: H) {
        self.set_header_as_of(header, Instant::now());
    }

    /// The same, for a cluster that last answered at `confirmed`.
    pub fn set_header_as_of(&self, header: H, confirmed: Instant) {
        self.put_header(header, confirmed, true);
    }

    /// For a header that only says that the last one still holds.
    pub fn renew_header(&self, header: H, confirmed: Instant) {
        self.put_header(header, confirmed, false);
    }

    fn put_header(&self, header: H, confirmed: Instant, is_news: bool) {
        self.edit(|page, readers| {
            page.confirmed = confirmed;
            let first = page.header.replace(header).is_none();
            for reader in readers {
                let mut owed = reader.owed.lock();
                owed.entry(self.cluster.clone())
                    .or_insert(Some(BTreeSet::new()))
                    .take_if(|_| first);
                if is_news || first {
                    reader.wake.notify_one();
                }
            }
        });
    }

    pub fn set(&self, key: K, value: Option<V>) {
        self.edit(|page, readers| self.put(page, readers, key, value));
    }

    pub fn for_each(&self, mut look: impl FnMut(&V)) {
        self.edit(|page, _| page.entries.values().for_each(|value| look(value)));
    }

    /// Changes an entry, if there is one.
    pub fn update(&self, key: K, change: impl FnOnce(&V) -> V) {
        self.edit(|page, readers| {
            if let Some(value) = page.entries.get(&key).map(|value| change(value)) {
                self.put(page, readers, key, Some(value));
            }
        });
    }

    /// Replaces, in one step, all the entries whose keys are `within` some part.
    pub fn replace(&self, within: impl Fn(&K) -> bool, entries: BTreeMap<K, V>) {
        self.edit(|page, readers| {
            let gone = Vec::from_iter(
                page.entries
                    .keys()
                    .filter(|key| within(key) && !entries.contains_key(key))
                    .cloned(),
            );
            gone.into_iter()
                .for_each(|key| self.put(page, readers, key, None));
            // Nothing is owed of a hidden page. A map that is built in one go takes half the room.
            if page.header.is_none() {
                return page.entries.append(
                    &mut entries
                        .into_iter()
                        .map(|(key, it)| (key, Arc::new(it)))
                        .collect(),
                );
            }
            entries
                .into_iter()
                .for_each(|(key, value)| self.put(page, readers, key, Some(value)));
        });
    }

    fn put(
        &self,
        page: &mut Contents<K, V, H>,
        readers: &[Arc<Reader<K, V>>],
        key: K,
        value: Option<V>,
    ) {
        let former = page.entries.get(&key).map(Arc::as_ref);
        if former == value.as_ref() {
            return;
        }
        // The first header makes everything owed.
        let readers = if page.header.is_some() { readers } else { &[] };
        for reader in readers.iter().filter(|reader| {
            former
                .into_iter()
                .chain(&value)
                .any(|v| (reader.wants)(&key, v))
        }) {
            let mut owed = reader.owed.lock();
            owed.entry(self.cluster.clone())
                .or_insert(Some(BTreeSet::new()))
                .as_mut()
                .map(|keys| keys.insert(key.clone()));
            reader.wake.notify_one();
        }
        match value {
            Some(value) => page.entries.insert(key, Arc::new(value)),
            None => page.entries.remove(&key),
        };
    }
}

impl<K, V, H> Drop for ClusterWriter<K, V, H> {
    fn drop(&mut self) {
        let mut state = self.board.0.lock();
        if state
            .pages
            .get(&self.cluster)
            .is_some_and(|page| page.id == self.id)
        {
            state.pages.remove(&self.cluster);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::*;

    #[tokio::test]
    async fn a_slow_reader_gets_only_the_latest_of_what_it_wants() {
        let board = Arc::new(WatchCache::<u32, u32, ()>::default());
        let mut reader = Box::pin(board.read(Shards::ALL, |key, _| key % 2 == 0));
        let mut next = || {
            reader
                .next()
                .now_or_never()
                .flatten()
                .map(|news| (news.reset, news.more, news.changes))
        };
        let page = board.open("a".parse().unwrap(), 1);
        page.set(0, Some(1));
        assert_eq!(next(), None, "a page with no header is hidden");
        page.set_header(());
        assert_eq!(next(), Some((true, false, vec![(0, Some(Arc::new(1)))])));

        (0..1000).for_each(|value| {
            [1, 2]
                .into_iter()
                .for_each(|key| page.set(key, Some(value)))
        });
        page.set(0, None);
        assert_eq!(
            next(),
            Some((false, false, vec![(0, None), (2, Some(Arc::new(999)))]))
        );
        assert_eq!(next(), None);

        page.replace(|_| true, (0..600).map(|key| (key, 0)).collect());
        let sizes =
            [next(), next()].map(|news| news.map(|(_, more, changes)| (more, changes.len())));
        assert_eq!(sizes, [Some((true, 256)), Some((false, 44))]);
    }

    #[tokio::test]
    async fn renewed_headers_arrive_unasked_and_only_the_latest() {
        let board = Arc::new(WatchCache::<u32, u32, u32>::default());
        let (mut reader, page) = (
            Box::pin(board.read(Shards::ALL, |_, _| true)),
            board.open("a".parse().unwrap(), 1),
        );
        page.set_header(1);
        assert_eq!(reader.next().await.unwrap().header, 1);
        assert!(reader.next().now_or_never().is_none());
        [2, 3]
            .into_iter()
            .for_each(|header| page.renew_header(header, Instant::now()));
        assert_eq!(reader.next().await.unwrap().header, 3);
    }
}
