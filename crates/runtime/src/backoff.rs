//! Delays between attempts, which double after each failure.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use crate::Now;

/// The longest delay after the first failure.
const FIRST_CEILING: Duration = Duration::from_millis(100);

/// The failures so far of one piece of work. Replace it with the default after a success.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Counts a failure, and returns how long to wait.
    ///
    /// The ceiling starts at 100 ms and doubles with each failure, but is never above this call's
    /// `longest`. The delay is between half of the ceiling and all of it.
    ///
    /// The jitter is a hash of `key` and `now`. So work that fails together is spread out, and a
    /// simulation on virtual time still repeats exactly.
    pub fn next_delay(&mut self, longest: Duration, key: impl Hash, now: Now) -> Duration {
        let growth = 2_u32.saturating_pow(self.failures);
        let ceiling = FIRST_CEILING.saturating_mul(growth).min(longest);

        let mut hasher = DefaultHasher::new();
        (key, now.timestamp, self.failures).hash(&mut hasher);
        let jitter = hasher.finish() as f64 / u64::MAX as f64;

        self.failures = self.failures.saturating_add(1);
        ceiling - (ceiling / 2).mul_f64(jitter)
    }

    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays(key: &str, now: Now) -> Vec<Duration> {
        let mut backoff = Backoff::default();
        let mut delays = Vec::new();
        for _ in 0..20 {
            delays.push(backoff.next_delay(Duration::from_secs(30), key, now));
        }
        delays
    }

    #[test]
    fn delays_grow_to_the_limit_and_differ_only_by_key_and_time() {
        let now = Now::read();
        let web = delays("web", now);
        assert!((50..=100).contains(&web[0].as_millis()));
        assert!((15..=30).contains(&web[19].as_secs()));
        assert_eq!(web, delays("web", now));
        assert_ne!(web, delays("api", now));
    }

    #[test]
    fn each_call_has_its_own_limit() {
        let now = Now::read();
        let mut backoff = Backoff::default();
        let limits = [1, 1, 1, 1, 1, 1, 60, 60, 2, 60, 60, 1];
        for (failures, seconds) in limits.into_iter().enumerate() {
            let longest = Duration::from_secs(seconds);
            let ceiling = Duration::from_millis(100 << failures).min(longest);
            let delay = backoff.next_delay(longest, "web", now);
            assert!(
                (ceiling / 2..=ceiling).contains(&delay),
                "{delay:?} after {failures} failures"
            );
        }
    }
}
