//! Limits the calls that one process has in flight, over all its member clusters.
//!
//! A large rollout makes thousands of calls ready at once. Sending them all would open a connection
//! for each, and a freeze could not stop them. Calls that wait here have not been sent yet.

use std::{pin::Pin, sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::Member;

const MAX_CALLS: usize = 256;
/// A call that takes longer than this goes on, but no longer counts against the limit. So members
/// that are slow, or do not answer, cannot keep the calls to the others waiting.
const MAX_COUNTED_TIME: Duration = Duration::from_millis(250);

/// The limit that several clients share. Its clones are the same limit.
#[derive(Clone)]
pub struct CallLimit(Arc<Semaphore>);

impl Default for CallLimit {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_CALLS)))
    }
}

impl CallLimit {
    /// Waits until one more call may start. Calls start in the order in which they came.
    pub(super) async fn acquire(&self) -> CallPermit {
        let permit = self.0.clone().acquire_owned().await;
        CallPermit(permit.expect("the semaphore is never closed"))
    }
}

/// The permission to start one call.
pub(super) struct CallPermit(OwnedSemaphorePermit);

impl CallPermit {
    /// Runs the call to its end, and gives the permit back early if the call is slow.
    pub async fn run<F: Future>(self, mut call: Pin<&mut F>) -> F::Output {
        if let Ok(answer) = timeout(MAX_COUNTED_TIME, &mut call).await {
            return answer;
        }
        drop(self.0);
        call.await
    }
}

impl Member {
    /// The same member, whose calls count against this limit in place of a limit of its own.
    #[must_use]
    pub fn with_call_limit(mut self, limit: &CallLimit) -> Self {
        self.call_limit = limit.clone();
        self
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Makes one call more than the limit allows, and returns how long the last one waited.
    async fn wait_of_the_call_past_the_limit(call_time: Duration) -> Duration {
        let limit = CallLimit::default();
        let started = Instant::now();
        let calls = (0..=MAX_CALLS).map(async |_| {
            let permit = limit.acquire().await;
            let waited = started.elapsed();
            permit.run(pin!(sleep(call_time))).await;
            assert_eq!(started.elapsed(), waited + call_time);
            waited
        });
        let waits = join_all(calls).await;
        assert_eq!(waits[MAX_CALLS - 1], Duration::ZERO);
        waits[MAX_CALLS]
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_past_the_limit_waits_for_an_earlier_one_to_end() {
        let call_time = Duration::from_millis(20);
        assert_eq!(wait_of_the_call_past_the_limit(call_time).await, call_time);
    }

    #[tokio::test(start_paused = true)]
    async fn slow_calls_go_on_without_holding_up_the_others() {
        let waited = wait_of_the_call_past_the_limit(Duration::from_secs(30)).await;
        assert_eq!(waited, MAX_COUNTED_TIME);
    }
}
