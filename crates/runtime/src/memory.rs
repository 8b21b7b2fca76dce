//! Keeps the calls in a process from together needing more memory than the chart gives it.
//!
//! A call reserves what it will need before it parses a request or loads manifests, and waits its turn if that is not
//! free. Small and large calls have separate budgets, so an ordinary call never waits behind a large one.

use std::{sync::Arc, time::Duration};

use axum::{body::Body, response::Response};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

/// A call that needs more is large.
const SMALL_CALL: usize = 4 << 20;
const SMALL_BUDGET: usize = 32 << 20;
/// A call that needs more than all of this runs alone.
const LARGE_BUDGET: usize = 96 << 20;
/// How long a client that is slow to read a large reply keeps other large calls waiting.
const REPLY_TIME: Duration = Duration::from_secs(5);

static SMALL: Semaphore = Semaphore::const_new(SMALL_BUDGET);
static LARGE: Semaphore = Semaphore::const_new(LARGE_BUDGET);

/// What one call has reserved.
#[derive(Default)]
struct Reserved {
    small: Option<SemaphorePermit<'static>>,
    large: Option<SemaphorePermit<'static>>,
}

tokio::task_local! {
    static CALL: Arc<Mutex<Reserved>>;
}

/// Serves a call. What it reserves is released once its reply has been sent.
pub(crate) async fn meter(call: impl Future<Output = Response>) -> Response {
    let reserved = Arc::<Mutex<Reserved>>::default();
    let response = CALL.scope(reserved.clone(), call).await;
    let Some(permit) = reserved.lock().large.take() else {
        return response;
    };
    let (sending, sent) = oneshot::channel::<()>();
    tokio::spawn(async move {
        _ = tokio::time::timeout(REPLY_TIME, sent).await;
        drop(permit);
    });
    response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _dropped_with_the_body = &sending;
            frame
        }))
    })
}

/// Whether this task is serving a call. A service's own work reserves nothing, so that no call can hold it up.
pub fn is_metered() -> bool {
    CALL.try_with(|_| ()).is_ok()
}

/// Waits until this call may use so many bytes.
///
/// Two calls must not each wait for what the other holds. So a call waits at most once for each budget, the small one
/// first, and after that takes more only if it is free.
pub async fn reserve(bytes: usize) {
    let Ok(call) = CALL.try_with(Arc::clone) else {
        return;
    };
    let is_large = bytes > SMALL_CALL;
    let permits = bytes.min(LARGE_BUDGET) as u32;
    {
        let mut reserved = call.lock();
        if let Some(held) = &mut reserved.large {
            return grow(held, &LARGE, permits);
        }
        if !is_large && let Some(held) = &mut reserved.small {
            return grow(held, &SMALL, permits);
        }
        // It would otherwise hold up small calls while it waits.
        reserved.small = None;
    }
    if is_large {
        let permit = LARGE.acquire_many(permits).await.ok();
        call.lock().large = permit;
    } else {
        let permit = SMALL.acquire_many(permits).await.ok();
        call.lock().small = permit;
    }
}

fn grow(held: &mut SemaphorePermit<'static>, budget: &'static Semaphore, permits: u32) {
    if let Ok(more) = budget.try_acquire_many(permits) {
        held.merge(more);
    }
}

/// For a call that goes on in another process.
pub(crate) fn release() {
    _ = CALL.try_with(|call| *call.lock() = Reserved::default());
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
        let unsent_reply = call(&[1024, 10 * LARGE_BUDGET, LARGE_BUDGET]).await;
        let mut second = Box::pin(call(&[SMALL_CALL + 1]));
        assert!(poll!(&mut second).is_pending());
        assert!(poll!(Box::pin(call(&[SMALL_CALL]))).is_ready());
        drop(unsent_reply);
        tokio::task::yield_now().await;
        assert!(poll!(&mut second).is_ready());
    }
}
