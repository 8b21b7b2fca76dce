//! Limits each caller to a quarter of a replica's calls and watches, so that a caller who floods
//! the replica holds up nobody else. It also bounds the bytes of large requests, and the denials
//! that are audited.
//!
//! A replica is one process that runs one of Skerry's services.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use skerry_api::error_reason::ErrorReason;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;
use tonic_types::ErrorDetails;

use crate::telemetry::metrics::METRICS;

/// One caller may have the replica's limits on calls and watches, divided by this.
const CALLER_QUOTA_DIVISOR: usize = 4;
/// The bytes of large requests, as they came on the wire, that one caller may have in a replica.
const MAX_CALLER_REQUEST_BYTES: usize = skerry_api::MESSAGE_BYTES;
/// The same for all callers together. It is larger, so that one caller can never take it all.
const MAX_REPLICA_REQUEST_BYTES: usize = MAX_CALLER_REQUEST_BYTES + (8 << 20);
/// Requests up to this size are not counted, since the limit on calls bounds their memory.
const MAX_SMALL_REQUEST_BYTES: usize = 32 << 10;
/// How many of a caller's denials go to the audit table in one window. The rest are only logged.
const MAX_STORED_DENIALS: u32 = 30;
const DENIAL_WINDOW: Duration = Duration::from_secs(60);

static REPLICA_REQUEST_BYTES: LazyLock<Arc<Semaphore>> =
    LazyLock::new(|| Arc::new(Semaphore::new(MAX_REPLICA_REQUEST_BYTES)));

/// A replica's limits, and what each caller is using of them.
pub(crate) struct Quotas {
    pub(super) max_calls: usize,
    max_watches: usize,
    watches: Arc<Semaphore>,
    /// By name. A caller's entry lives for as long as one of their calls or watches does.
    callers: Mutex<HashMap<String, Weak<CallerQuota>>>,
    denials: Mutex<DenialWindow>,
}

/// What one caller may still start.
pub(super) struct CallerQuota {
    calls: Arc<Semaphore>,
    watches: Arc<Semaphore>,
    request_bytes: Arc<Semaphore>,
}

/// Counts each caller's denials since `start`.
struct DenialWindow {
    start: Instant,
    counts: HashMap<String, u32>,
}

impl DenialWindow {
    fn starting_now() -> Self {
        Self {
            start: Instant::now(),
            counts: HashMap::new(),
        }
    }
}

/// Counts one open watch against its caller and the replica, until it is dropped.
pub(super) struct WatchPermit {
    /// Keeps the caller's entry alive, so that their next watch is counted with this one.
    _quota: Arc<CallerQuota>,
    _of_caller: OwnedSemaphorePermit,
    _of_replica: OwnedSemaphorePermit,
}

impl Drop for WatchPermit {
    fn drop(&mut self) {
        METRICS.watches.dec();
    }
}

/// Counts a large request's bytes against its caller and the replica, until it is dropped.
#[derive(Default)]
pub(super) struct BytesPermit {
    _of_caller: Option<OwnedSemaphorePermit>,
    _of_replica: Option<OwnedSemaphorePermit>,
}

impl Quotas {
    pub fn new(max_calls: usize, max_watches: usize) -> Self {
        Self {
            max_calls,
            max_watches,
            watches: Arc::new(Semaphore::new(max_watches)),
            callers: Mutex::default(),
            denials: Mutex::new(DenialWindow::starting_now()),
        }
    }

    /// Counts a denial, and returns whether it may go to the audit table.
    pub(super) fn may_store_denial(&self, caller: &str) -> bool {
        let mut window = self.denials.lock();
        if window.start.elapsed() > DENIAL_WINDOW {
            *window = DenialWindow::starting_now();
        }
        let count = window.counts.entry(caller.into()).or_default();
        *count += 1;
        *count <= MAX_STORED_DENIALS
    }

    pub(super) fn for_caller(&self, caller: &str) -> Arc<CallerQuota> {
        let mut callers = self.callers.lock();
        if let Some(quota) = callers.get(caller).and_then(Weak::upgrade) {
            return quota;
        }
        let max_calls = self.max_calls.div_ceil(CALLER_QUOTA_DIVISOR);
        let max_watches = self.max_watches.div_ceil(CALLER_QUOTA_DIVISOR);
        let quota = Arc::new(CallerQuota {
            calls: Arc::new(Semaphore::new(max_calls)),
            watches: Arc::new(Semaphore::new(max_watches)),
            request_bytes: Arc::new(Semaphore::new(MAX_CALLER_REQUEST_BYTES)),
        });
        callers.retain(|_, quota| quota.strong_count() > 0);
        callers.insert(caller.into(), Arc::downgrade(&quota));
        quota
    }

    pub(super) fn acquire_watch(&self, quota: &Arc<CallerQuota>) -> Result<WatchPermit, Status> {
        let Ok(of_caller) = quota.watches.clone().try_acquire_owned() else {
            return Err(over_quota("you have too many watches open"));
        };
        let Ok(of_replica) = self.watches.clone().try_acquire_owned() else {
            return Err(overloaded("this replica has too many watches open"));
        };
        METRICS.watches.inc();
        Ok(WatchPermit {
            _quota: quota.clone(),
            _of_caller: of_caller,
            _of_replica: of_replica,
        })
    }
}

impl CallerQuota {
    pub fn acquire_call(&self) -> Result<OwnedSemaphorePermit, Status> {
        let permit = self.calls.clone().try_acquire_owned();
        permit.map_err(|_| over_quota("you have too many calls in hand"))
    }
}

/// Counts a request's bytes. A forwarded call has no `quota`: the replica that forwarded it has
/// counted it against its caller.
pub(super) fn acquire_bytes(
    quota: Option<&CallerQuota>,
    bytes: usize,
) -> Result<BytesPermit, Status> {
    if bytes <= MAX_SMALL_REQUEST_BYTES {
        return Ok(BytesPermit::default());
    }
    let permits = bytes as u32;
    let mut of_caller = None;
    if let Some(quota) = quota {
        let Ok(permit) = quota.request_bytes.clone().try_acquire_many_owned(permits) else {
            return Err(over_quota("you have too many large calls in hand"));
        };
        of_caller = Some(permit);
    }
    let Ok(of_replica) = REPLICA_REQUEST_BYTES
        .clone()
        .try_acquire_many_owned(permits)
    else {
        return Err(overloaded("this replica has too many large calls in hand"));
    };
    Ok(BytesPermit {
        _of_caller: of_caller,
        _of_replica: Some(of_replica),
    })
}

/// The status of a call that finds the replica at its limit on concurrent calls.
pub(super) fn too_many_calls() -> Status {
    overloaded("this replica has too many calls in hand")
}

fn over_quota(cause: &str) -> Status {
    retry_later(ErrorReason::CallerQuotaExceeded, cause)
}

fn overloaded(cause: &str) -> Status {
    retry_later(ErrorReason::ReplicaOverloaded, cause)
}

/// Tells the client that nothing was done, and that it can make the call again in a second.
fn retry_later(reason: ErrorReason, cause: &str) -> Status {
    let details = ErrorDetails::with_retry_info(Some(Duration::from_secs(1)));
    reason.status_with_details(format!("{cause}; try again"), details)
}

#[cfg(test)]
mod tests {
    use tonic::Code;
    use tonic_types::StatusExt;

    use super::*;

    #[test]
    fn a_call_over_quota_is_told_why_and_when_to_try_again() {
        let quota = Quotas::new(4, 4).for_caller("alice");
        let _first = quota.acquire_call().unwrap();
        let status = quota.acquire_call().unwrap_err();
        assert_eq!(status.code(), Code::ResourceExhausted);
        assert_eq!(
            status.message(),
            "you have too many calls in hand; try again"
        );
        assert_eq!(
            ErrorReason::of(&status),
            Some(ErrorReason::CallerQuotaExceeded)
        );
        assert!(status.get_details_retry_info().is_some());
    }
}
