//! The shape of a list-then-watch stream.

use std::{fmt, str::FromStr, time::Duration};

/// A place in a feed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// Changes when the database restarts or is restored, since revisions could then be used twice.
    pub epoch: u64,
    pub revision: i64,
    /// The feed's head when this reader began listing. Deletions up to there do not concern it.
    pub start: i64,
}

#[derive(Debug, thiserror::Error)]
#[error("this is not a cursor that a watch returned")]
pub struct BadCursor;

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}-{}", self.epoch, self.revision, self.start)
    }
}

impl FromStr for Cursor {
    type Err = BadCursor;
    fn from_str(text: &str) -> Result<Self, BadCursor> {
        let parse = || {
            let [epoch, revision, start] = text.split('-').collect::<Vec<_>>().try_into().ok()?;
            Some(Self {
                epoch: u64::from_str_radix(epoch, 16).ok()?,
                revision: revision.parse().ok()?,
                start: start.parse().ok()?,
            })
        };
        parse().ok_or(BadCursor)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub cursor: Cursor,
    /// The reader must discard what it has: a listing starts here.
    pub reset: bool,
    /// The reader has caught up, so any listing is complete.
    pub synced: bool,
}

/// The present state of the keys that changed. `None` is a deletion.
#[derive(Clone, Debug)]
pub struct Batch<K, V> {
    pub position: Position,
    pub changes: Vec<(K, Option<V>)>,
}

impl<K, V> Batch<K, V> {
    /// What `present` makes of each value, and the names of the keys that are deleted or that it turns down.
    pub fn split<W>(
        &self,
        present: impl Fn(&V) -> Option<W>,
        name: impl Fn(&K) -> String,
    ) -> (Vec<W>, Vec<String>) {
        let (mut kept, mut removed) = (Vec::new(), Vec::new());
        for (key, value) in &self.changes {
            match value.as_ref().and_then(&present) {
                Some(wire) => kept.push(wire),
                None => removed.push(name(key)),
            }
        }
        (kept, removed)
    }
}

/// News of one cluster that is kept only in memory, by whichever replica holds the cluster's lease.
#[derive(Clone, Debug)]
pub struct ClusterDelta<K, V, H> {
    pub cluster: crate::ClusterName,
    /// The sender's lease epoch. News with a lower one is from a former holder.
    pub epoch: i64,
    /// This replaces all that is known of the cluster.
    pub reset: bool,
    /// The next bulletin continues this one.
    pub more: bool,
    /// How long before this was sent the cluster last answered. Two machines' clocks are never compared.
    pub age: Duration,
    /// How long the stream had been open when this was sent, if the sender says.
    pub stream_time: Option<Duration>,
    pub header: H,
    pub changes: Vec<(K, Option<std::sync::Arc<V>>)>,
}
