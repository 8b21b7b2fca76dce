//! A separate tokio runtime for the tasks that work on member clusters. Listing or syncing a large
//! fleet keeps its threads busy for a minute, and the replica's lease renewals and gRPC calls must
//! not queue behind that.

use tokio::runtime::{Builder, Handle, Runtime};

/// Owns the runtime, and shuts it down when dropped.
pub struct MemberRuntime {
    /// Spawns tasks on the runtime.
    pub handle: Handle,
    /// `None` only while it is being dropped.
    runtime: Option<Runtime>,
}

impl MemberRuntime {
    /// Starts a worker thread for each core.
    pub fn start() -> std::io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .enable_all()
            .thread_name("skerry-members")
            .build()?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }
}

impl Drop for MemberRuntime {
    /// Dropping a `Runtime` blocks until its threads end, which an async task must not do.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
