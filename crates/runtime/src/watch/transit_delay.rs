//! Measures how long the messages of a stream wait in buffers, so that a report on a cluster that
//! arrives late is not taken for a fresh one.

use std::time::Duration;

use tokio::time::Instant;

/// Measures how long messages wait in buffers, as they do while the receiver is busy or paused.
///
/// Both ends count the time since the opening of the stream. The gap between the two counts is
/// smallest for a message that did not wait, and any excess over that gap is delay.
pub(super) struct TransitDelay {
    opened: Instant,
    /// In seconds. It is negative if the sender's clock runs fast.
    least_gap: f64,
    /// The sender's count in the latest message.
    last_sent: Duration,
}

impl TransitDelay {
    /// How much faster one machine's clock may run than another's. Quartz is ten times better than
    /// this.
    const MAX_CLOCK_DRIFT: f64 = 0.001;

    pub fn new() -> Self {
        Self {
            opened: Instant::now(),
            least_gap: f64::INFINITY,
            last_sent: Duration::ZERO,
        }
    }

    /// Returns how long a message waited that arrives now, and that was sent when the sender's
    /// count was `sent`.
    pub fn delay(&mut self, sent: Duration) -> Duration {
        let gap = self.opened.elapsed().as_secs_f64() - sent.as_secs_f64();
        let drift = sent.saturating_sub(self.last_sent).as_secs_f64() * Self::MAX_CLOCK_DRIFT;
        self.least_gap = gap.min(self.least_gap + drift);
        self.last_sent = sent;
        Duration::from_secs_f64(gap - self.least_gap)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn time_in_a_buffer_is_delay_and_a_slow_clock_is_not() {
        let mut transit = TransitDelay::new();
        let mut sent = Duration::ZERO;
        for _ in 0..1000 {
            advance(Duration::from_secs(100)).await;
            sent += Duration::from_millis(99_990);
            assert_eq!(transit.delay(sent), Duration::ZERO);
        }
        advance(Duration::from_secs(60)).await;
        assert_eq!(transit.delay(sent + Duration::from_secs(5)).as_secs(), 54);
        assert_eq!(
            transit.delay(sent + Duration::from_secs(60)),
            Duration::ZERO
        );
    }
}
