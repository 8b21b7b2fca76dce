//! Divides a count among seats.

pub(crate) mod kubefed;
pub(crate) mod nearest;
pub(crate) mod skew;
pub(crate) mod webster;
