//! Threads for the work on members. Listing a large fleet keeps them busy for a minute, and the replica's leases and
//! calls must not queue behind that.

use tokio::runtime::{Builder, Handle, Runtime};

pub(crate) struct Threads {
    pub handle: Handle,
    /// `None` only while it is being dropped.
    runtime: Option<Runtime>,
}

impl Threads {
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

impl Drop for Threads {
    /// An ordinary drop would block, which a task must not.
    fn drop(&mut self) {
        self.runtime
            .take()
            .into_iter()
            .for_each(Runtime::shutdown_background);
    }
}
