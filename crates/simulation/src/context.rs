//! What all simulated parts share: the clock, the random numbers, the faults and the log.

use std::{fmt, ops::Range};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{
    clock::{Clock, Millis, SECOND},
    coverage::{Coverage, Occurrence},
    faults::{Faults, Process, Stream},
};

/// The share of queries that fail while the database is flaky.
const FLAKY_FAILURE_RATE: f64 = 0.3;

/// The state of a run that belongs to no single simulated part.
pub struct Context {
    pub clock: Clock,
    pub faults: Faults,
    pub coverage: Coverage,
    /// `None` if the run keeps no log.
    pub log: Option<Vec<String>>,
    /// The first invariant that was broken, which ends the run.
    pub violation: Option<String>,
    random: Xoshiro256PlusPlus,
}

impl Context {
    pub fn new(seed: u64) -> Self {
        Self {
            clock: Clock::new(),
            faults: Faults::default(),
            coverage: Coverage::default(),
            log: None,
            violation: None,
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    pub fn between(&mut self, range: Range<u64>) -> u64 {
        self.random.random_range(range)
    }

    /// A random index into a list of this length.
    pub fn index(&mut self, length: usize) -> usize {
        self.random.random_range(0..length)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len())]
    }

    /// A random moment, so many milliseconds from now.
    pub fn after(&mut self, delay: Range<Millis>) -> Millis {
        self.clock.elapsed + self.between(delay)
    }

    pub fn is_up(&self, process: Process) -> bool {
        self.faults.down_until[process as usize] <= self.clock.elapsed
    }

    pub fn is_database_up(&self) -> bool {
        self.faults.database_down_until <= self.clock.elapsed
    }

    /// Decides whether one query to the database fails.
    pub fn query_fails(&mut self) -> bool {
        let is_flaky = self.clock.elapsed < self.faults.database_flaky_until;
        !self.is_database_up() || is_flaky && self.chance(FLAKY_FAILURE_RATE)
    }

    /// Whether the process must now be told that it has lost its leases and taken them again.
    pub fn take_lost_leases(&mut self, process: Process) -> bool {
        std::mem::take(&mut self.faults.has_lost_leases[process as usize])
    }

    /// Whether the stream to `reader` is unbroken, and all that serves it is running.
    pub fn is_connected(&self, reader: Process, stream: Stream) -> bool {
        if self.clock.elapsed >= self.faults.disturbed_until {
            return true;
        }
        let is_served = match stream {
            Stream::OwnTables => self.is_database_up(),
            Stream::Clusters => self.is_database_up() && self.is_up(Process::ClusterWatcher),
            Stream::Inventories | Stream::Observations => self.is_up(Process::ClusterWatcher),
            Stream::DesiredStates | Stream::PlanningFailures => self.can_call_planner(),
            Stream::SyncResults => self.is_up(Process::Reconciler),
            Stream::Progress => self.is_database_up() && self.is_up(Process::StatusAggregator),
        };
        let faults = &self.faults.streams[reader as usize][stream as usize];
        is_served && faults.broken_until <= self.clock.elapsed
    }

    /// Whether some planner replica can answer a call from the database.
    pub fn can_call_planner(&self) -> bool {
        self.is_database_up()
            && (self.is_up(Process::FirstPlanner) || self.is_up(Process::SecondPlanner))
    }

    /// When a message that is sent now arrives at `reader`.
    pub fn arrival_time(&mut self, reader: Process, stream: Stream) -> Millis {
        let faults = self.faults.streams[reader as usize][stream as usize];
        if self.chance(0.1) {
            return self.after(1..SECOND / 2).max(faults.stalled_until);
        }
        self.clock.elapsed.max(faults.stalled_until)
    }

    pub fn record(&mut self, occurrence: Occurrence) {
        self.coverage.record(occurrence);
    }

    /// Adds a line to the log. The message is formatted only if there is a log.
    pub fn log(&mut self, message: fmt::Arguments<'_>) {
        if let Some(log) = &mut self.log {
            let seconds = self.clock.elapsed / SECOND;
            let millis = self.clock.elapsed % SECOND;
            log.push(format!("{seconds:4}.{millis:03} {message}"));
        }
    }

    /// Reports a broken invariant.
    pub fn fail(&mut self, message: String) {
        self.log(format_args!("VIOLATION: {message}"));
        self.violation.get_or_insert(message);
    }
}
