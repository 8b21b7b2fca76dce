//! Waits for a change to take effect, and prints its progress to standard error.

mod application;
mod drain;
mod status_watch;

pub use application::{until_gone, until_ready};
pub use drain::until_empty;
pub use status_watch::StatusWatch;
