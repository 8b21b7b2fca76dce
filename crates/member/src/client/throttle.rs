//! Holds calls back while a member cluster has asked for that with HTTP 429, or does not answer. It
//! also counts every request by its result.

use std::{sync::LazyLock, time::Duration};

use http::{Response, StatusCode, header::RETRY_AFTER};
use parking_lot::Mutex;
use prometheus::{IntCounterVec, register_int_counter_vec};
use tokio::time::{Instant, sleep_until};

/// The longest `Retry-After` that is obeyed.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
/// This is doubled for each request in a row that has got no answer.
const UNREACHABLE_BASE_DELAY: Duration = Duration::from_millis(25);
/// This is short, since the health probe waits too.
const MAX_UNREACHABLE_DELAY: Duration = Duration::from_secs(2);

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!(
        "skerry_member_requests_total",
        "Requests to members, by what came of them.",
        &["result"]
    )
    .expect("the metric is valid")
});

/// Decides when the next call to one member may start.
#[derive(Default)]
pub(crate) struct Throttle(Mutex<ThrottleState>);

/// What the latest requests to the member have shown.
#[derive(Default)]
struct ThrottleState {
    /// No call starts before this.
    paused_until: Option<Instant>,
    /// How many requests in a row have got no answer.
    failures: u32,
}

impl ThrottleState {
    /// A longer pause that is already in force stands.
    fn pause_for(&mut self, delay: Duration) {
        self.paused_until = self.paused_until.max(Some(Instant::now() + delay));
    }
}

impl Throttle {
    pub fn record_response<B>(&self, response: &Response<B>) {
        let mut state = self.0.lock();
        state.failures = 0;
        if response.status() == StatusCode::TOO_MANY_REQUESTS {
            let delay = retry_after(response).unwrap_or(Duration::from_secs(1));
            state.pause_for(delay.min(MAX_RETRY_AFTER));
        }
        let result = match response.status().as_u16() {
            ..400 | 404 | 409 => "ok",
            429 => "throttled",
            500..600 => "error",
            _ => "refused",
        };
        REQUESTS.with_label_values(&[result]).inc();
    }

    /// Records a request that failed to connect, broke off or timed out.
    pub fn record_no_response(&self) {
        let mut state = self.0.lock();
        state.failures = state.failures.saturating_add(1);
        let delay = UNREACHABLE_BASE_DELAY * (1 << state.failures.min(8));
        state.pause_for(delay.min(MAX_UNREACHABLE_DELAY));
        REQUESTS.with_label_values(&["unreachable"]).inc();
    }

    /// Waits until a call may start. Another request's failure can extend the pause meanwhile.
    pub async fn wait(&self) {
        while let Some(end) = self.end_of_pause() {
            sleep_until(end).await;
        }
    }

    pub fn is_paused(&self) -> bool {
        self.end_of_pause().is_some()
    }

    fn end_of_pause(&self) -> Option<Instant> {
        self.0
            .lock()
            .paused_until
            .filter(|end| *end > Instant::now())
    }
}

fn retry_after<B>(response: &Response<B>) -> Option<Duration> {
    let header = response.headers().get(RETRY_AFTER)?;
    let seconds = header.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}
