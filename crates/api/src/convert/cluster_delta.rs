//! Converts the envelope that three internal streams share: observations (Skerry's own objects in a
//! cluster), inventory (the nodes, pods and other objects that scheduling reads) and sync results
//! (what came of the reconciler's writes).
//!
//! Each message of those streams is a [`ClusterDelta`]: the changes to one cluster's entries, which
//! live only in the memory of the sending process. On the wire it is a `Frame`, which names the
//! cluster and the removed keys, beside a map of the new and changed entries. A delta's header
//! holds any facts about the cluster as a whole, and each stream converts its own.

use std::{collections::BTreeMap, fmt::Display, str::FromStr, sync::Arc, time::Duration};

use jiff::Timestamp;
use skerry_model::{Invalid, feed::ClusterDelta};

use super::{parse, time};
use crate::internal;

/// Splits a delta into its frame and the map of its new and changed entries.
pub(super) fn split_delta<Key: Display, Value, Header, Wire>(
    delta: &ClusterDelta<Key, Value, Header>,
    to_wire: impl Fn(&Value) -> Wire,
) -> (internal::Frame, BTreeMap<String, Wire>) {
    let mut removed = Vec::new();
    let mut present = Vec::new();
    for (key, value) in &delta.changes {
        match value {
            Some(value) => present.push((key.to_string(), to_wire(value))),
            None => removed.push(key.to_string()),
        }
    }
    let frame = internal::Frame {
        cluster: delta.cluster.to_string(),
        epoch: delta.epoch,
        reset: delta.reset,
        more: delta.more,
        removed,
        age_millis: Some(delta.age.as_millis() as u64),
        stream_millis: delta.stream_time.map(|time| time.as_millis() as u64),
    };
    (frame, present.into_iter().collect())
}

/// Builds a delta from its frame and the map of its new and changed entries. A frame's age is how
/// long ago the cluster last answered. If the frame has none, the age is worked out from
/// `seen_time`, the time of that answer.
pub(super) fn join_delta<Key: FromStr<Err: Display>, Value, Header, Wire>(
    frame: Option<internal::Frame>,
    seen_time: Option<crate::Timestamp>,
    header: Header,
    present: BTreeMap<String, Wire>,
    from_wire: impl Fn(Wire) -> Result<Value, Invalid>,
) -> Result<ClusterDelta<Key, Value, Header>, Invalid> {
    let frame = frame.unwrap_or_default();
    let age = match (frame.age_millis, seen_time) {
        (Some(millis), _) => Duration::from_millis(millis),
        // During an upgrade, a replica of release 0.1.0 sends only a time.
        (None, Some(_)) => Timestamp::now()
            .duration_since(time(seen_time))
            .try_into()
            .unwrap_or_default(),
        (None, None) => Duration::ZERO,
    };
    let cluster = parse("cluster", &frame.cluster)?;
    let mut changes = Vec::with_capacity(present.len() + frame.removed.len());
    for (key, wire) in present {
        changes.push((parse("key", &key)?, Some(Arc::new(from_wire(wire)?))));
    }
    for key in &frame.removed {
        changes.push((parse("removed", key)?, None));
    }
    Ok(ClusterDelta {
        cluster,
        epoch: frame.epoch,
        reset: frame.reset,
        more: frame.more,
        age,
        stream_time: frame.stream_millis.map(Duration::from_millis),
        header,
        changes,
    })
}
