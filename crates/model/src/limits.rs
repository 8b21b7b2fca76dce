//! The stated limits. Input past one of them is refused before any work is done.

/// Bytes of JSON in one application's manifests.
pub const APPLICATION_BYTES: usize = 32 << 20;
/// Objects in one application.
pub const APPLICATION_OBJECTS: usize = 5_000;
/// Levels of nesting in one manifest.
pub const NESTING: usize = 128;
/// Overrides in one policy.
pub const OVERRIDES: usize = 256;
/// Bytes of JSON in one policy's `ignoreDrift`, which every assignment carries.
pub const IGNORE_DRIFT_BYTES: usize = 16 << 10;
/// Replicas of one workload.
pub const REPLICAS: u32 = 1_000_000;
/// Clusters in the fleet.
pub const CLUSTERS: usize = 10_000;
/// Bytes in one policy, or in the description of one cluster.
pub const SETTINGS_BYTES: usize = 1 << 20;
/// Grants of one token or binding.
pub const GRANTS: usize = 64;
/// Bytes kept of a message that a member wrote.
pub const MESSAGE_BYTES: usize = 512;
