//! Divides a count among seats.

pub(crate) mod webster;
