//! Conversions between wire types and domain types. Going out is `From`; coming in is `TryFrom`, and validates.

mod access;
mod application;
mod cluster;
mod live;
mod operation;
mod orders;
mod placement;
mod plan;
mod planning_failure;
mod policy;
mod restore;
mod rollout;
mod setting;
mod status;

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

pub use access::parse_grants;
pub use application::etag as application_etag;
pub use cluster::etag as cluster_etag;
pub use live::{InventoryDelta, ObservationDelta, SyncResultDelta};
pub use policy::etag as policy_etag;
pub use setting::{etag as setting_etag, parse_profile};
use skerry_model::{Invalid, ObjectKey, SmallMap, feed::Position};
pub use status::{ProgressByCluster, parse_state, status};

use crate::{Timestamp, v1};

pub fn parse<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<T, Invalid> {
    text.parse().map_err(|error| Invalid::at(field, error))
}

/// Parses a field for which empty means unset.
pub fn parse_optional<T: FromStr<Err: Display>>(
    field: &str,
    text: &str,
) -> Result<Option<T>, Invalid> {
    (!text.is_empty()).then(|| parse(field, text)).transpose()
}

fn parse_all<T: FromStr<Err: Display>, C: FromIterator<T>>(
    field: &str,
    texts: &[String],
) -> Result<C, Invalid> {
    texts.iter().map(|text| parse(field, text)).collect()
}

/// Parses a map's keys and converts its values.
fn parse_map<K: FromStr<Err: Display> + Ord, W, V, M: FromIterator<(K, V)>>(
    field: &str,
    map: BTreeMap<String, W>,
    value: impl Fn(W) -> Result<V, Invalid>,
) -> Result<M, Invalid> {
    map.into_iter()
        .map(|(key, wire)| Ok((parse(field, &key)?, value(wire)?)))
        .collect()
}

/// For a map that is held for each application in each cluster, and so must have no spare room.
fn parse_small_map<W, V>(
    field: &str,
    map: BTreeMap<String, W>,
    value: impl Fn(W) -> Result<V, Invalid>,
) -> Result<SmallMap<ObjectKey, V>, Invalid> {
    let mut parsed = SmallMap::with_capacity(map.len());
    for (key, wire) in map {
        parsed.insert(parse(field, &key)?, value(wire)?);
    }
    Ok(parsed)
}

fn convert_all<W, T: TryFrom<W, Error = Invalid>>(wire: Vec<W>) -> Result<Vec<T>, Invalid> {
    wire.into_iter().map(T::try_from).collect()
}

fn texts<T: Display>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

fn text_map<'a, K: Display + 'a, V: 'a, W>(
    map: impl IntoIterator<Item = (&'a K, &'a V)>,
    value: impl Fn(&V) -> W,
) -> BTreeMap<String, W> {
    map.into_iter()
        .map(|(key, domain)| (key.to_string(), value(domain)))
        .collect()
}

pub fn to_timestamp(time: jiff::Timestamp) -> Option<Timestamp> {
    Some(Timestamp {
        seconds: time.as_second(),
        nanos: time.subsec_nanosecond(),
    })
}

/// A time that a request may leave out.
pub fn parse_time(
    field: &str,
    stamp: Option<Timestamp>,
) -> Result<Option<jiff::Timestamp>, Invalid> {
    // Postgres has no year 0.
    const YEAR_ONE: i64 = -62_135_596_800;
    let read = |it: Timestamp| {
        jiff::Timestamp::new(it.seconds, it.nanos)
            .ok()
            .filter(|it| it.as_second() > YEAR_ONE)
    };
    stamp
        .map(|stamp| {
            read(stamp).ok_or_else(|| Invalid::at(field, "expected a time in the years 1 to 9999"))
        })
        .transpose()
}

/// An unset or impossible time is the start of 1970.
pub fn time(stamp: Option<Timestamp>) -> jiff::Timestamp {
    stamp
        .and_then(|stamp| jiff::Timestamp::new(stamp.seconds, stamp.nanos).ok())
        .unwrap_or_default()
}

impl From<&ObjectKey> for v1::ObjectKey {
    fn from(key: &ObjectKey) -> Self {
        Self {
            group: key.group().into(),
            kind: key.kind().into(),
            namespace: key.namespace().into(),
            name: key.name().into(),
        }
    }
}

impl From<Position> for v1::WatchPosition {
    fn from(
        Position {
            cursor,
            reset,
            synced,
        }: Position,
    ) -> Self {
        Self {
            cursor: cursor.to_string(),
            reset,
            synced,
        }
    }
}

fn position(wire: Option<v1::WatchPosition>) -> Result<Position, Invalid> {
    let v1::WatchPosition {
        cursor,
        reset,
        synced,
    } = wire.unwrap_or_default();
    Ok(Position {
        cursor: parse("position.cursor", &cursor)?,
        reset,
        synced,
    })
}
