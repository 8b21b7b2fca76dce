//! Reads the YAML and JSON that users send, within Skerry's limits, and reports what is wrong.

pub mod documents;
pub mod invalid;
pub mod size;
