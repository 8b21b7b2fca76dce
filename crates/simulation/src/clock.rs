//! Virtual time. The clock jumps to the earliest time that some part of the simulation waits for.

use std::time::Duration;

use jiff::Timestamp;
use skerry_runtime::Now;
use tokio::time::Instant;

/// A length of virtual time, or a moment counted from the start of the run, in milliseconds.
pub type Millis = u64;

pub const SECOND: Millis = 1000;

/// A moment that no run reaches.
pub const NEVER: Millis = Millis::MAX / 2;

/// Steps fall on multiples of this, so that events that are close together share a step.
const RESOLUTION: Millis = 25;

/// The wall clock's time at the start of every run, which is the start of the year 2026.
const START: Timestamp = Timestamp::constant(1_767_225_600, 0);

/// The present virtual time, and the time of the next step.
pub struct Clock {
    pub elapsed: Millis,
    /// The present time, as the state machines take it.
    pub now: Now,
    start: Instant,
    next_step: Millis,
}

impl Clock {
    pub fn new() -> Self {
        // An `Instant` can only be made by reading the real clock. Only differences from it count.
        let start = Instant::now();
        Self {
            elapsed: 0,
            now: Now {
                instant: start,
                timestamp: START,
            },
            start,
            next_step: 0,
        }
    }

    /// Whether `time` has come. If it has not, there will be a step when it does.
    pub fn has_reached(&mut self, time: Millis) -> bool {
        if time <= self.elapsed {
            return true;
        }
        if time < self.next_step {
            self.next_step = time;
        }
        false
    }

    /// Asks for another step at once, because something has changed that others may react to.
    pub fn step_again(&mut self) {
        self.next_step = self.elapsed + 1;
    }

    /// Converts a state machine's deadline, rounding up so that it is never early.
    pub fn millis_at(&self, deadline: Instant) -> Millis {
        let since_start = deadline.saturating_duration_since(self.start);
        since_start.as_nanos().div_ceil(1_000_000) as Millis
    }

    /// Moves on to the next step, which is at most a second away.
    pub fn advance(&mut self) {
        let next = self.next_step.next_multiple_of(RESOLUTION);
        self.now = self.now + Duration::from_millis(next - self.elapsed);
        self.elapsed = next;
        self.next_step = next + SECOND;
    }
}
