//! Who is calling the API, what they may do, and the records that are kept of both.

mod caller;
mod grant;
mod manager;
mod records;

pub use caller::{Caller, Scope};
pub use grant::{BadGrant, Grant, Grants, Role};
pub use manager::Manager;
pub use records::{AuditEvent, Binding, Token};
