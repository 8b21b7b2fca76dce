//! The settings of a process that serves, and the errors that keep it from starting.

use std::{io, net::SocketAddr, path::PathBuf, time::Duration};

use skerry_store::DatabaseSettings;

use crate::Component;

/// How a process serves. The flags of `skerry serve` fill it in.
pub struct Settings {
    pub database: DatabaseSettings,
    /// A Postgres standby, from which a read-only process answers reads.
    pub standby_url: Option<String>,
    /// The most connections that this process opens. With none, the number of services decides.
    pub database_connections: Option<u32>,
    /// A token whose bearer is an admin. It works without the database.
    pub bootstrap_token: Option<String>,
    pub oidc: Option<OidcSettings>,
    /// The operator's keys, which encrypt the data keys. The first is the present one.
    pub keys: Vec<String>,
    /// The listener for users.
    pub public: Listener,
    /// The listener for other replicas.
    pub internal: Listener,
    /// The address at which other replicas call the internal listener, if that is not its own.
    pub advertise: Option<String>,
    /// Where `/metrics`, `/readyz` and `/livez` are served.
    pub metrics_listen: Option<SocketAddr>,
    /// Lets a listener go without TLS on an address that is not a loopback one.
    pub allow_plaintext: bool,
    /// The other web origins whose pages may call the public API.
    pub origins: Vec<skerry_web::Origin>,
    /// The web pages that are served beside the public API.
    pub pages: &'static [skerry_web::StaticFile],
    /// The process does none of its services' background work. It serves reads and watches, and
    /// forwards their other calls.
    pub read_only: bool,
    /// How long calls are still taken after the signal to stop, while load balancers turn away.
    pub drain_delay: Duration,
    /// The most public calls that are served at once.
    pub max_calls: usize,
    /// The most public watches that are open at once.
    pub max_watches: usize,
    /// How long audit events are kept.
    pub audit_retention: Duration,
}

/// An address to listen on, and its TLS.
pub struct Listener {
    pub address: SocketAddr,
    pub tls: Option<TlsFiles>,
}

/// The PEM files of a listener.
#[derive(Clone)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Makes the TLS mutual: the other side's certificate must chain to this authority.
    pub authority: Option<PathBuf>,
}

/// The OpenID Connect provider whose ID tokens are accepted.
pub struct OidcSettings {
    pub issuer: String,
    /// The client id.
    pub audience: String,
    /// Only for a provider that has no public clients.
    pub client_secret: Option<String>,
    /// What a sign-in asks for. If this is empty, the provider's list of scopes decides.
    pub scopes: Vec<String>,
    /// The claim that holds the user's name.
    pub user_claim: String,
    /// The claim that holds the user's groups.
    pub groups_claim: String,
    /// The PEM file of the only authorities to trust for the provider's TLS.
    pub authority: Option<PathBuf>,
}

/// Why a process could not start, or had to stop.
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

impl StartError {
    /// Wraps an error that has no variant of its own.
    pub(crate) fn other(error: impl std::fmt::Display) -> Self {
        Self::Broken(error.to_string())
    }
}
