//! Lets a caller put a check in front of every write, so that no path through its code can miss it.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::Member;
use crate::Error;

/// A check that runs before each write of a client.
pub trait WriteGuard: Send + Sync {
    /// An error fails the write, which is then not sent.
    fn before_write(&self) -> BoxFuture<'_, Result<(), Error>>;
}

impl Member {
    /// The same client, which asks `guard` before each apply, patch and delete. A dry run is no
    /// write.
    #[must_use]
    pub fn guarded_by(&self, guard: impl WriteGuard + 'static) -> Self {
        let mut member = self.clone();
        member.write_guard = Some(Arc::new(guard));
        member
    }

    pub(crate) async fn before_write(&self) -> Result<(), Error> {
        match &self.write_guard {
            Some(guard) => guard.before_write().await,
            None => Ok(()),
        }
    }
}
