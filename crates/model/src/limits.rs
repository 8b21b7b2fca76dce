//! The limits that Skerry states to its users.
//!
//! Input past one of them is refused before any work is done. What is already stored is not checked
//! against them. A "value" is a scalar, list or mapping of a document, weighted by the memory that
//! it takes once parsed; [`crate::input::size`] does the counting.

/// Bytes of JSON in one application's manifests.
pub const APPLICATION_BYTES: usize = 32 << 20;
/// Objects in one application.
pub const APPLICATION_OBJECTS: usize = 5_000;
/// Values in one application's manifests. Parsed, they take up to 100 MiB.
pub const APPLICATION_VALUES: usize = 1_600_000;
/// Bytes of JSON in one manifest. An API server takes no larger request.
pub const OBJECT_BYTES: usize = 3 << 20;
/// Values in one manifest. The reconciler holds several copies of the object that it is writing.
pub const OBJECT_VALUES: usize = 250_000;
/// Bytes in the annotations of one manifest, as in Kubernetes.
pub const ANNOTATION_BYTES: usize = 256 << 10;
/// Bytes of the manifests that overrides make for one application, in all its clusters together.
pub const OVERRIDDEN_BYTES: usize = 32 << 20;
/// Levels of nesting in one manifest.
pub const NESTING: usize = 128;
/// Values in the files given to one command. It is higher than an application's limit because
/// objects exported from a cluster also have status and defaults, which are not applied.
pub const INPUT_VALUES: usize = 2 * APPLICATION_VALUES;
/// Values in one policy or profile. The limit is low because a policy's overrides are stored with
/// each revision of each application that uses the policy.
pub const SETTINGS_VALUES: usize = 50_000;
/// Overrides in one policy.
pub const OVERRIDES: usize = 256;
/// Bytes of JSON in one policy's `ignoreDrift`, which is repeated in the assignment (the
/// instructions) for every cluster.
pub const IGNORE_DRIFT_BYTES: usize = 16 << 10;
/// Replicas of one workload.
pub const REPLICAS: u32 = 1_000_000;
/// Clusters in the fleet.
pub const CLUSTERS: usize = 10_000;
/// Bytes in one policy, or in the description of one cluster.
pub const SETTINGS_BYTES: usize = 1 << 20;
/// Grants of one token or binding.
pub const GRANTS: usize = 64;
/// Bytes kept of a message that a member cluster wrote.
pub const MESSAGE_BYTES: usize = 512;
