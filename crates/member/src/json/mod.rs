//! Turns a member cluster's JSON into objects, with bounds on the memory and the stack that this
//! takes.

mod decode;
mod scan;

pub use decode::Decoded;
pub(crate) use scan::ListSplitter;
