//! Divides a number of replicas among buckets, which stand for clusters or groups of clusters.
//!
//! These are plain arithmetic, and know nothing of policies or nodes. `incremental` and `skew`
//! build on Webster's method, which is in [`skerry_estimate::webster`].

pub(crate) mod incremental;
pub(crate) mod kubefed;
pub(crate) mod skew;
