//! Delays between attempts, which double after each failure.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::Now;

/// The shortest delay. Jitter lengthens each delay by up to as much again.
const FIRST_DELAY: Duration = Duration::from_millis(50);

/// The failures so far of one piece of work. Replace it with the default after a success.
#[derive(Default)]
pub struct Backoff {
    /// Boxed and made on the first failure, since a service holds a `Backoff` for each application.
    delays: Option<Box<ExponentialBackoff>>,
}

impl Backoff {
    /// Counts a failure, and returns how long to wait, which is at most `longest`.
    ///
    /// The jitter is seeded by `key` and `now`. So work that fails together is spread out, and a
    /// simulation on virtual time still repeats exactly.
    pub fn next_delay(&mut self, longest: Duration, key: impl Hash, now: Now) -> Duration {
        let delays = self.delays.get_or_insert_with(|| {
            let mut seed = DefaultHasher::new();
            key.hash(&mut seed);
            now.timestamp.hash(&mut seed);
            let builder = ExponentialBuilder::new()
                .with_min_delay(FIRST_DELAY)
                .with_max_delay(longest / 2)
                .without_max_times()
                .with_jitter()
                .with_jitter_seed(seed.finish());
            Box::new(builder.build())
        });
        delays.next().unwrap_or(longest).min(longest)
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
}
