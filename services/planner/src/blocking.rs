//! Runs long computations, such as checking large manifests, off the threads that serve calls.

use skerry_runtime::ServiceError;

/// Runs `work` on tokio's blocking pool. If `work` panics, the call fails as unavailable.
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ServiceError> + Send + 'static,
) -> Result<T, ServiceError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| ServiceError::Unavailable(error.to_string()))?
}
