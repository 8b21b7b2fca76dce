//! Gets tokens for member clusters, from an exec plugin or from the cluster's TokenRequest API, and
//! renews them before they expire.

mod plugins;
mod renewer;
mod token;

pub use plugins::Plugins;
pub(crate) use renewer::CredentialRenewer;
pub(crate) use token::renew_token;
