//! The simulated streams between services. Each is ordered, and may be late, broken or relisted.
//!
//! As in the real services, a reader is sent the present value of each key that has changed, so it
//! may never see a value that was soon replaced.

mod deltas;
mod feed;
mod table;

pub use deltas::{DeltaWatch, Publications};
pub use feed::FeedWatch;
pub use table::Table;
