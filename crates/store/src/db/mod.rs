//! The machinery that every table's queries share: connections, transactions, migrations, errors,
//! JSON documents and pagination.

pub(crate) mod document;
pub(crate) mod error;
pub(crate) mod feed_bounds;
mod migrate;
pub mod page;
pub(crate) mod pool;
mod servers;
mod sqlstate;
pub(crate) mod standby;
pub mod stats;
pub(crate) mod store;
mod wakeups;

/// Formats each item, to make a `text[]` parameter of a query.
pub(crate) fn to_strings<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

/// Parses the values of a text column, such as application ids. Fails if any does not parse.
pub(crate) fn parse_all<T, C>(column: Vec<String>) -> error::Result<C>
where
    T: std::str::FromStr<Err: std::fmt::Display>,
    C: FromIterator<T>,
{
    column
        .iter()
        .map(|text| text.parse().map_err(error::unreadable))
        .collect()
}
