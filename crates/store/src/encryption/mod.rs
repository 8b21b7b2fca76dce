//! Encryption at rest for manifests and cluster credentials. To seal a value is to encrypt and
//! authenticate it.

pub(crate) mod keyring;
pub mod rotation;
