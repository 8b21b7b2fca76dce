//! The warnings that a change and its dry run both give, so that they word them in the same way.

pub(crate) const APPLICATION_PAUSED: &str = "it is paused, so changes wait for `skerry resume`";

pub(crate) const FLEET_FROZEN: &str = "the fleet is frozen, so changes wait for `skerry unfreeze`";
