//! Loads a listener's certificates, and loads them again whenever their files change. A connection
//! that is open keeps the certificates that it began with.

use std::{error::Error, fs, path::Path, sync::Arc, time::Duration};

use rustls::{
    RootCertStore, ServerConfig,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use skerry_model::input::documents;
use tokio::{sync::watch, task::JoinSet};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::{StartError, TlsFiles, telemetry::metrics::METRICS};

/// The name in every certificate for the internal listener, since replicas have no names of their
/// own.
const INTERNAL_NAME: &str = "skerry.internal";
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The configuration from the last files that could be loaded.
pub(crate) type TlsWatch = watch::Receiver<TlsConfig>;

/// What a listener's certificate files are loaded into.
pub(crate) struct TlsConfig {
    pub server: Arc<ServerConfig>,
    /// For calling other replicas. It is `None` unless the TLS is mutual.
    pub client: Option<ClientTlsConfig>,
}

/// The contents of the [`TlsFiles`].
#[derive(PartialEq)]
struct Pems {
    certificate: Vec<u8>,
    key: Vec<u8>,
    authority: Option<Vec<u8>>,
}

/// Loads the files, and spawns a task that loads them again when they change.
pub(super) fn load_and_watch(
    files: TlsFiles,
    tasks: &mut JoinSet<()>,
) -> Result<TlsWatch, StartError> {
    let pems = read_files(&files);
    let config = load(&files, &pems).map_err(StartError::other)?;
    let (sender, receiver) = watch::channel(config);
    tasks.spawn(reload_on_change(files, pems, sender));
    Ok(receiver)
}

async fn reload_on_change(
    files: TlsFiles,
    mut last_read: Result<Pems, String>,
    sender: watch::Sender<TlsConfig>,
) {
    let mut has_failed = false;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let pems = read_files(&files);
        let has_changed = pems != last_read;
        last_read = pems;
        // Files that failed are tried again unchanged, since a certificate that is not valid yet
        // may be in a moment.
        if !has_changed && !has_failed {
            continue;
        }
        match load(&files, &last_read) {
            Ok(config) => {
                has_failed = false;
                sender.send_replace(config);
                tracing::info!(file = %files.certificate.display(), "loaded a new certificate");
            }
            Err(error) => {
                has_failed = true;
                METRICS.certificate_reload_failures.inc();
                if has_changed {
                    tracing::warn!(error, "keeping the former certificate");
                }
            }
        }
    }
}

fn read_files(files: &TlsFiles) -> Result<Pems, String> {
    Ok(Pems {
        certificate: read_file(&files.certificate)?,
        key: read_file(&files.key)?,
        authority: files.authority.as_deref().map(read_file).transpose()?,
    })
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    read_as_utf8(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn read_as_utf8(path: &Path) -> Result<Vec<u8>, Box<dyn Error>> {
    let bytes = fs::read(path)?;
    Ok(documents::decode(&bytes)?.as_bytes().to_vec())
}

/// Builds the configuration from what was read of `files`, and names them in any error.
fn load(files: &TlsFiles, pems: &Result<Pems, String>) -> Result<TlsConfig, String> {
    let pems = pems.as_ref().map_err(String::clone)?;
    build_config(pems).map_err(|error| {
        let certificate = files.certificate.display();
        let key = files.key.display();
        format!("cannot use {certificate} with {key}: {error}")
    })
}

fn build_config(pems: &Pems) -> Result<TlsConfig, Box<dyn Error>> {
    let chain = parse_certificates(&pems.certificate, "the certificate file")?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let builder = match &pems.authority {
        None => builder.with_no_client_auth(),
        Some(authority) => {
            builder.with_client_cert_verifier(replica_verifier(authority, &chain, provider)?)
        }
    };
    let key = PrivateKeyDer::from_pem_slice(&pems.key)
        .map_err(|_| "the key file holds no PEM key that is not encrypted")?;
    let mut server = builder.with_single_cert(chain, key)?;
    server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];

    let client = pems.authority.as_ref().map(|authority| {
        ClientTlsConfig::new()
            .domain_name(INTERNAL_NAME)
            .ca_certificate(Certificate::from_pem(authority))
            .identity(Identity::from_pem(&pems.certificate, &pems.key))
    });
    Ok(TlsConfig {
        server: Arc::new(server),
        client,
    })
}

/// Builds the verifier of other replicas' certificates.
///
/// It fails if `own_chain` would not pass as both a server and a client. Every other replica would
/// refuse such a certificate, but only here is the cause plain.
fn replica_verifier(
    authority: &[u8],
    own_chain: &[CertificateDer<'static>],
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, Box<dyn Error>> {
    let mut roots = RootCertStore::empty();
    for root in parse_certificates(authority, "the authority's file")? {
        roots.add(root)?;
    }
    let roots = Arc::new(roots);
    let leaf = &own_chain[0];
    let intermediates = &own_chain[1..];
    let now = UnixTime::now();

    let server_verifier =
        WebPkiServerVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
    server_verifier.verify_server_cert(
        leaf,
        intermediates,
        &INTERNAL_NAME.try_into()?,
        &[],
        now,
    )?;
    let client_verifier = WebPkiClientVerifier::builder_with_provider(roots, provider).build()?;
    client_verifier.verify_client_cert(leaf, intermediates, now)?;
    Ok(client_verifier)
}

/// Returns at least one certificate. `file` names the file in the error.
fn parse_certificates(pem: &[u8], file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    match parsed {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(format!("{file} holds no PEM certificate")),
    }
}
