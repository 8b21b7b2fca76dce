//! Holds calls back while a member asks for that, or cannot be reached.

use std::{sync::LazyLock, time::Duration};

use http::{Response, StatusCode, header::RETRY_AFTER};
use parking_lot::Mutex;
use prometheus::{IntCounterVec, register_int_counter_vec};
use tokio::time::{Instant, sleep_until};

const LONGEST_ASKED: Duration = Duration::from_secs(60);
/// Short, since the health probe waits too.
const LONGEST_UNASKED: Duration = Duration::from_secs(2);

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!(
        "skerry_member_requests_total",
        "Requests to members, by what came of them.",
        &["result"]
    )
    .expect("the metric is valid")
});

#[derive(Default)]
pub(crate) struct Pace(Mutex<State>);

#[derive(Default)]
struct State {
    hold: Option<Instant>,
    /// Connections that failed in a row.
    failures: u32,
}

impl Pace {
    /// `None` is a request that got no answer.
    pub fn note<B>(&self, response: Option<&Response<B>>) {
        let mut state = self.0.lock();
        state.failures = if response.is_some() {
            0
        } else {
            state.failures.saturating_add(1)
        };
        let (result, pause) = match response {
            None => (
                "unreachable",
                LONGEST_UNASKED.min(Duration::from_millis(25) * (1 << state.failures.min(8))),
            ),
            Some(it) if it.status() == StatusCode::TOO_MANY_REQUESTS => {
                let seconds = it
                    .headers()
                    .get(RETRY_AFTER)
                    .and_then(|value| value.to_str().ok()?.parse().ok());
                (
                    "throttled",
                    LONGEST_ASKED.min(Duration::from_secs(seconds.unwrap_or(1))),
                )
            }
            Some(it) if it.status().is_server_error() => ("error", Duration::ZERO),
            Some(it) if matches!(it.status().as_u16(), ..400 | 404 | 409) => ("ok", Duration::ZERO),
            Some(_) => ("refused", Duration::ZERO),
        };
        state.hold = state
            .hold
            .max(Some(Instant::now() + pause).filter(|_| !pause.is_zero()));
        REQUESTS.with_label_values(&[result]).inc();
    }

    pub async fn wait(&self) {
        let hold = || self.0.lock().hold.filter(|time| *time > Instant::now());
        while let Some(time) = hold() {
            sleep_until(time).await;
        }
    }
}
