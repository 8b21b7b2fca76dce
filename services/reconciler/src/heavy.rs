//! Bounds the memory of the large objects that are being written, to all clusters together.

use skerry_model::size::{Size, VALUE_BYTES};
use tokio::sync::{Semaphore, SemaphorePermit};

/// A write holds the manifest, the body that it sends and the live object, and copies of them to compare.
const COPIES: usize = 8;
/// A write that needs no more than this never waits.
const LIGHT: usize = 2 << 20;
/// A write that needs more than all of this runs alone.
const BUDGET: usize = 96 << 20;

static FREE: Semaphore = Semaphore::const_new(BUDGET);

/// Waits until there is memory to write this manifest.
pub(crate) async fn reserve(json: &[u8]) -> Option<SemaphorePermit<'static>> {
    let bytes = Size::of_json(json, BUDGET / VALUE_BYTES).values * VALUE_BYTES * COPIES;
    if bytes <= LIGHT {
        return None;
    }
    FREE.acquire_many(bytes.min(BUDGET) as u32).await.ok()
}
