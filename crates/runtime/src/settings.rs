//! How a process is to serve, and why it may be unable to.

use std::{io, net::SocketAddr, path::PathBuf, time::Duration};

use crate::Component;

pub struct Settings {
    pub database_url: String,
    /// The most that this process opens. With none, it depends on the number of services.
    pub database_connections: Option<u32>,
    /// Makes its bearer an admin, with no need of the database.
    pub bootstrap_token: Option<String>,
    pub oidc: Option<OidcSettings>,
    /// They seal the data keys. The first is the present one.
    pub keys: Vec<String>,
    pub public: Listener,
    pub internal: Listener,
    /// Where other replicas reach the internal listener, if not at its own address.
    pub advertise: Option<String>,
    pub metrics_listen: Option<SocketAddr>,
    pub allow_plaintext: bool,
    /// The other sites whose pages may call the public API.
    pub origins: Vec<skerry_web::Origin>,
    /// Served beside the public API.
    pub pages: &'static [skerry_web::StaticFile],
    pub read_only: bool,
    /// How long calls are still taken after the signal to stop, while load balancers turn away.
    pub drain_delay: Duration,
    pub max_calls: usize,
    pub max_watches: usize,
    pub audit_retention: Duration,
}

pub struct Listener {
    pub address: SocketAddr,
    pub tls: Option<TlsFiles>,
}

#[derive(Clone)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Makes it mutual: the other side's certificate must chain to this.
    pub authority: Option<PathBuf>,
}

pub struct OidcSettings {
    pub issuer: String,
    pub audience: String,
    pub user_claim: String,
    pub groups_claim: String,
    pub authority: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "{0} is not a loopback address, so it needs TLS: give {1}, or on a trusted network, --allow-plaintext"
    )]
    Plaintext(SocketAddr, &'static str),
    #[error("other replicas cannot reach {0}; say where they can with --advertise")]
    Unreachable(SocketAddr),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("the {0} needs the encryption key; give --key-file")]
    NoKey(Component),
    #[error(transparent)]
    Store(#[from] skerry_store::Error),
    #[error("{0}")]
    Broken(String),
}

pub(crate) fn broken(error: impl std::fmt::Display) -> StartError {
    StartError::Broken(error.to_string())
}
