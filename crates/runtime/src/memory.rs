//! Keeps the calls in a process from together needing more memory than the Helm chart gives it.
//!
//! A call reserves what it will need before it parses a request or loads manifests, and waits its
//! turn if that is not free. Small and large calls have separate budgets, so an ordinary call never
//! waits behind a large one.

use std::{sync::Arc, time::Duration};

use axum::{body::Body, response::Response};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

/// A call that needs more than this is large.
const MAX_SMALL_CALL_BYTES: usize = 4 << 20;
/// What all small calls may reserve together.
const SMALL_BUDGET_BYTES: usize = 32 << 20;
/// What all large calls may reserve together. A call that needs more than this runs alone.
const LARGE_BUDGET_BYTES: usize = 96 << 20;
/// How long a client that is slow to read a large reply keeps other large calls waiting.
const MAX_REPLY_HOLD: Duration = Duration::from_secs(5);

static SMALL_BUDGET: Semaphore = Semaphore::const_new(SMALL_BUDGET_BYTES);
static LARGE_BUDGET: Semaphore = Semaphore::const_new(LARGE_BUDGET_BYTES);

/// What one call has reserved.
#[derive(Default)]
struct Reserved {
    small: Option<SemaphorePermit<'static>>,
    large: Option<SemaphorePermit<'static>>,
}

tokio::task_local! {
    static CURRENT_CALL: Arc<Mutex<Reserved>>;
}

/// Serves a call, and lets it reserve memory. A large reservation is held until the reply has been
/// sent.
pub(crate) async fn meter(call: impl Future<Output = Response>) -> Response {
    let reserved = Arc::<Mutex<Reserved>>::default();
    let response = CURRENT_CALL.scope(reserved.clone(), call).await;
    let Some(permit) = reserved.lock().large.take() else {
        return response;
    };
    // The reply's body owns `sending`, so `sent` completes when the body is dropped.
    let (sending, sent) = oneshot::channel::<()>();
    tokio::spawn(async move {
        _ = tokio::time::timeout(MAX_REPLY_HOLD, sent).await;
        drop(permit);
    });
    response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _dropped_with_the_body = &sending;
            frame
        }))
    })
}

/// Whether this task is serving a call. A service's own work reserves nothing, so that no call can
/// hold it up.
pub fn is_metered() -> bool {
    CURRENT_CALL.try_with(|_| ()).is_ok()
}

/// Waits until this call may use so many bytes.
///
/// Two calls must not each wait for what the other holds. So a call waits at most once for each
/// budget, the small one first, and after that takes more only if it is free.
pub async fn reserve(bytes: usize) {
    let Ok(call) = CURRENT_CALL.try_with(Arc::clone) else {
        return;
    };
    let is_large = bytes > MAX_SMALL_CALL_BYTES;
    let permits = bytes.min(LARGE_BUDGET_BYTES) as u32;
    {
        let mut reserved = call.lock();
        if let Some(held) = &mut reserved.large {
            return grow_if_free(held, &LARGE_BUDGET, permits);
        }
        if !is_large && let Some(held) = &mut reserved.small {
            return grow_if_free(held, &SMALL_BUDGET, permits);
        }
        // A call gives up its small reservation before it waits, or it would hold up small calls.
        reserved.small = None;
    }
    if is_large {
        let permit = LARGE_BUDGET.acquire_many(permits).await.ok();
        call.lock().large = permit;
    } else {
        let permit = SMALL_BUDGET.acquire_many(permits).await.ok();
        call.lock().small = permit;
    }
}

fn grow_if_free(held: &mut SemaphorePermit<'static>, budget: &'static Semaphore, permits: u32) {
    if let Ok(more) = budget.try_acquire_many(permits) {
        held.merge(more);
    }
}

/// Gives up what this call has reserved, since it is being forwarded to another process.
pub(crate) fn release() {
    _ = CURRENT_CALL.try_with(|call| *call.lock() = Reserved::default());
}

#[cfg(test)]
mod tests {
    use futures::poll;

    use super::*;

    async fn call(needs: &[usize]) -> Response {
        meter(async {
            for bytes in needs {
                reserve(*bytes).await;
            }
            Response::default()
        })
        .await
    }

    #[tokio::test]
    async fn large_calls_take_turns_until_their_replies_are_sent_and_small_ones_pass_them() {
        let unsent_reply = call(&[1024, 10 * LARGE_BUDGET_BYTES, LARGE_BUDGET_BYTES]).await;
        let mut second = Box::pin(call(&[MAX_SMALL_CALL_BYTES + 1]));
        assert!(poll!(&mut second).is_pending());
        assert!(poll!(Box::pin(call(&[MAX_SMALL_CALL_BYTES]))).is_ready());
        drop(unsent_reply);
        tokio::task::yield_now().await;
        assert!(poll!(&mut second).is_ready());
    }
}
