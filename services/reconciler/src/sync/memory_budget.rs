//! Bounds the memory that writes of large objects take, in all clusters together.

use skerry_model::input::size::{Size, VALUE_BYTES};
use tokio::sync::{Semaphore, SemaphorePermit};

/// A write holds the manifest, the body that it sends, the live object, and copies to compare.
const COPIES_PER_WRITE: usize = 8;
/// A write that needs no more memory than this never waits.
const MAX_UNCOUNTED_BYTES: usize = 2 << 20;
/// The memory that all larger writes share. A write that needs more than all of it runs alone.
const BUDGET_BYTES: usize = 96 << 20;

static FREE_BYTES: Semaphore = Semaphore::const_new(BUDGET_BYTES);

/// Waits until there is memory to write this manifest. Dropping the permit gives the memory back.
pub(super) async fn reserve(json: &[u8]) -> Option<SemaphorePermit<'static>> {
    let values = Size::of_json(json, BUDGET_BYTES / VALUE_BYTES).values;
    let bytes = values * VALUE_BYTES * COPIES_PER_WRITE;
    if bytes <= MAX_UNCOUNTED_BYTES {
        return None;
    }
    FREE_BYTES
        .acquire_many(bytes.min(BUDGET_BYTES) as u32)
        .await
        .ok()
}
