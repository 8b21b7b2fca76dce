//! Gives each caller a quarter of a replica, so that one that floods it costs only itself.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::metrics::SHARED;

/// Bytes of large requests that one caller may have in a replica's memory, as they came.
const ROOM: usize = skerry_api::MESSAGE_BYTES;
/// The same for all callers together, so that there is always some for a second one.
static REPLICA_ROOM: LazyLock<Arc<Semaphore>> =
    LazyLock::new(|| Arc::new(Semaphore::new(ROOM + (8 << 20))));
/// The limit on calls bounds the requests up to this size.
const SMALL_REQUEST: usize = 32 << 10;
/// A caller's refusals that go to the audit table in one minute. The rest go only to the log.
const REFUSALS: u32 = 30;

pub(crate) struct Quotas {
    pub(super) max_calls: usize,
    max_watches: usize,
    watches: Arc<Semaphore>,
    shares: Mutex<HashMap<String, Weak<Share>>>,
    /// When the present minute began, and each caller's count in it.
    refusals: Mutex<(Instant, HashMap<String, u32>)>,
}

pub(super) struct Share {
    calls: Arc<Semaphore>,
    watches: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
}

/// The places of one open watch.
pub(super) struct Watching {
    _share: Arc<Share>,
    _places: [OwnedSemaphorePermit; 2],
}

/// Nothing was done, and the call can be made again.
pub(super) fn busy(why: &str) -> Status {
    let details = ErrorDetails::with_retry_info(Some(Duration::from_secs(1)));
    Status::with_error_details(
        Code::ResourceExhausted,
        format!("{why}; try again"),
        details,
    )
}

fn take(
    places: &Arc<Semaphore>,
    count: usize,
    otherwise: &str,
) -> Result<OwnedSemaphorePermit, Status> {
    places
        .clone()
        .try_acquire_many_owned(count as u32)
        .map_err(|_| busy(otherwise))
}

impl Quotas {
    pub fn new(max_calls: usize, max_watches: usize) -> Self {
        Self {
            max_calls,
            max_watches,
            watches: Semaphore::new(max_watches).into(),
            shares: Mutex::default(),
            refusals: Mutex::new((Instant::now(), HashMap::new())),
        }
    }

    pub(super) fn may_record_refusal(&self, caller: &str) -> bool {
        let mut refusals = self.refusals.lock();
        if refusals.0.elapsed() > Duration::from_secs(60) {
            *refusals = (Instant::now(), HashMap::new());
        }
        *refusals
            .1
            .entry(caller.into())
            .and_modify(|count| *count += 1)
            .or_insert(1)
            <= REFUSALS
    }

    pub(super) fn of(&self, caller: &str) -> Arc<Share> {
        let mut shares = self.shares.lock();
        shares
            .get(caller)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let sizes = [
                    self.max_calls.div_ceil(4),
                    self.max_watches.div_ceil(4),
                    ROOM,
                ];
                let [calls, watches, bytes] = sizes.map(|size| Arc::new(Semaphore::new(size)));
                let share = Arc::new(Share {
                    calls,
                    watches,
                    bytes,
                });
                shares.retain(|_, share| share.strong_count() > 0);
                shares.insert(caller.into(), Arc::downgrade(&share));
                share
            })
    }

    pub(super) fn watch(&self, share: &Arc<Share>) -> Result<Watching, Status> {
        let own = take(&share.watches, 1, "you have too many watches open")?;
        let places = [
            own,
            take(&self.watches, 1, "this replica has too many watches open")?,
        ];
        SHARED.watches.inc();
        Ok(Watching {
            _share: share.clone(),
            _places: places,
        })
    }
}

impl Share {
    pub fn call(&self) -> Result<OwnedSemaphorePermit, Status> {
        take(&self.calls, 1, "you have too many calls in hand")
    }
}

/// What one request takes of its caller's room, and of the replica's.
#[derive(Default)]
pub(super) struct Room {
    _own: Option<OwnedSemaphorePermit>,
    _shared: Option<OwnedSemaphorePermit>,
}

pub(super) fn room(share: Option<&Share>, bytes: usize) -> Result<Room, Status> {
    if bytes <= SMALL_REQUEST {
        return Ok(Room::default());
    }
    let own = share
        .map(|share| take(&share.bytes, bytes, "you have too many large calls in hand"))
        .transpose()?;
    let shared = take(
        &REPLICA_ROOM,
        bytes,
        "this replica has too many large calls in hand",
    )?;
    Ok(Room {
        _own: own,
        _shared: Some(shared),
    })
}

impl Drop for Watching {
    fn drop(&mut self) {
        SHARED.watches.dec();
    }
}
