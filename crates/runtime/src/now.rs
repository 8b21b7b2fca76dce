//! The present moment, as a value that a state machine is given instead of reading a clock.

use std::{ops::Add, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

/// One moment on both of a process's clocks. A simulation makes its own, and adds to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// For ages and timeouts, which must not jump when the wall clock is set.
    pub instant: Instant,
    /// For times that are stored or shown.
    pub timestamp: Timestamp,
}

impl Now {
    /// Reads the clocks. A state machine must not call this, and is given the result by the loop
    /// that drives it.
    pub fn read() -> Self {
        Self {
            instant: Instant::now(),
            timestamp: Timestamp::now(),
        }
    }
}

impl Add<Duration> for Now {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self {
            instant: self.instant + duration,
            timestamp: self.timestamp + duration,
        }
    }
}
