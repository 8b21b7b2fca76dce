//! A local copy of another service's feed, as client-go's informer cache is. It does no I/O.
//!
//! A feed is a list-and-watch of one table in Skerry's database. It begins with a listing, which
//! may span several batches, and lists again whenever the watch cannot be resumed at its cursor.

use std::collections::BTreeMap;

use skerry_model::feed::{Batch, Cursor};

/// What a watch of a feed yields.
pub enum FeedEvent<K, V> {
    Batch(Batch<K, V>),
    /// The connection broke. The watch resumes by itself.
    Disconnected,
}

/// A key whose value has changed. The cache has its present value.
pub struct Change<K, V> {
    pub key: K,
    /// `None` if the key is new.
    pub former: Option<V>,
}

/// The items of a feed. A listing replaces them only once it is complete, so that a partial
/// listing never looks like deletions.
pub struct FeedCache<K, V> {
    pub items: BTreeMap<K, V>,
    /// `None` until the first listing is complete.
    pub cursor: Option<Cursor>,
    /// The watch is connected and has caught up.
    pub live: bool,
    /// The part of a listing that has arrived so far.
    listing: Option<BTreeMap<K, V>>,
}

impl<K, V> Default for FeedCache<K, V> {
    fn default() -> Self {
        Self {
            items: BTreeMap::new(),
            cursor: None,
            live: false,
            listing: None,
        }
    }
}

impl<K: Ord + Clone, V: PartialEq> FeedCache<K, V> {
    /// Prepares for a new watch, as when the caller now follows other applications or clusters. The
    /// items stand until its listing is complete, and then only the differences are reported.
    pub fn expect_new_watch(&mut self) {
        self.cursor = None;
        self.live = false;
        self.listing = None;
    }

    /// Applies one event, and returns the keys of `items` that changed. A batch with `reset` starts
    /// a listing, which is set aside until a batch with `synced` completes it.
    pub fn apply(&mut self, event: FeedEvent<K, V>) -> Vec<Change<K, V>> {
        let FeedEvent::Batch(Batch { position, changes }) = event else {
            self.live = false;
            return Vec::new();
        };
        self.live = position.synced;
        if position.reset {
            self.listing = Some(BTreeMap::new());
        }
        let Some(mut listing) = self.listing.take() else {
            self.cursor = Some(position.cursor);
            return apply_changes(&mut self.items, changes);
        };

        apply_changes(&mut listing, changes);
        if !position.synced {
            self.listing = Some(listing);
            return Vec::new();
        }
        self.cursor = Some(position.cursor);
        let former = std::mem::replace(&mut self.items, listing);
        differences(former, &self.items)
    }
}

/// Inserts or removes each key, and returns those whose value is now another.
fn apply_changes<K: Ord + Clone, V: PartialEq>(
    items: &mut BTreeMap<K, V>,
    changes: Vec<(K, Option<V>)>,
) -> Vec<Change<K, V>> {
    let mut changed = Vec::new();
    for (key, value) in changes {
        let former = match value {
            Some(value) => items.insert(key.clone(), value),
            None => items.remove(&key),
        };
        if former.as_ref() != items.get(&key) {
            changed.push(Change { key, former });
        }
    }
    changed
}

/// The keys that were added, followed by those that were changed or removed.
pub(super) fn differences<K: Ord + Clone, V: PartialEq>(
    former: BTreeMap<K, V>,
    present: &BTreeMap<K, V>,
) -> Vec<Change<K, V>> {
    let mut changed = Vec::new();
    for key in present.keys() {
        if !former.contains_key(key) {
            changed.push(Change {
                key: key.clone(),
                former: None,
            });
        }
    }
    for (key, value) in former {
        if present.get(&key) != Some(&value) {
            changed.push(Change {
                key,
                former: Some(value),
            });
        }
    }
    changed
}
