//! A map that knows which of its keys have changed since any earlier revision.

use std::collections::BTreeMap;

/// The rows of a database table, or the entries of a cache, that a stream is served from.
pub struct Table<K, V> {
    /// It goes up by one with each change.
    pub revision: i64,
    rows: BTreeMap<K, Row<V>>,
}

/// One key's last change.
struct Row<V> {
    revision: i64,
    /// `None` if the key was deleted.
    value: Option<V>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self {
            revision: 0,
            rows: BTreeMap::new(),
        }
    }
}

impl<K: Ord + Clone, V> Table<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.rows.get(key)?.value.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let rows = self.rows.iter();
        rows.filter_map(|(key, row)| Some((key, row.value.as_ref()?)))
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.set(key, Some(value));
    }

    pub fn remove(&mut self, key: &K) {
        if self.get(key).is_some() {
            self.set(key.clone(), None);
        }
    }

    /// Sets a key's value, or with `None` deletes the key.
    pub fn set(&mut self, key: K, value: Option<V>) {
        self.revision += 1;
        let revision = self.revision;
        self.rows.insert(key, Row { revision, value });
    }

    /// Has every row sent again to the readers.
    pub fn touch_all(&mut self) {
        self.revision += 1;
        for row in self.rows.values_mut() {
            row.revision = self.revision;
        }
    }

    /// The keys that were changed or deleted after `revision`. With none, it lists all the rows.
    pub fn changes_since(&self, revision: Option<i64>) -> impl Iterator<Item = (&K, Option<&V>)> {
        self.rows
            .iter()
            .filter(move |(_, row)| match revision {
                Some(revision) => row.revision > revision,
                None => row.value.is_some(),
            })
            .map(|(key, row)| (key, row.value.as_ref()))
    }
}
