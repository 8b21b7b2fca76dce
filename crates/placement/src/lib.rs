//! The heart of Skerry: two pure functions, with no I/O, no clock and no randomness.
//!
//! [`place`] decides where an application should run. [`advance`] takes one safe step from what the clusters hold now
//! toward that decision.

mod advance;
mod divide;
mod place;
mod step;

pub use advance::{Situation, advance, awaits_progress, next_wake};
pub use place::{Request, place};
pub use step::Step;
