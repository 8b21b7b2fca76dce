//! Certificates, read again whenever their files change. Connections that are open keep the ones that they began with.

use std::{error::Error, fs, path::Path, sync::Arc, time::Duration};

use rustls::{
    RootCertStore, ServerConfig,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::WebPkiClientVerifier,
};
use skerry_model::input::documents;
use tokio::{sync::watch, task::JoinSet};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::{StartError, TlsFiles, metrics::SHARED, settings::broken};

/// Replicas have no names of their own, so this is the one in every certificate for the internal listener.
const INTERNAL_NAME: &str = "skerry.internal";
const POLL: Duration = Duration::from_secs(2);

pub(crate) type Current = watch::Receiver<Tls>;

pub(crate) struct Tls {
    pub server: Arc<ServerConfig>,
    /// For calling other replicas, if it is mutual.
    pub client: Option<ClientTlsConfig>,
}

#[derive(PartialEq)]
struct Pems {
    certificate: Vec<u8>,
    key: Vec<u8>,
    authority: Option<Vec<u8>>,
}

fn read(files: &TlsFiles) -> Result<Pems, String> {
    let text = |path: &Path| {
        Ok::<_, Box<dyn Error>>(documents::decode(&fs::read(path)?)?.as_bytes().to_vec())
    };
    let read = |path: &Path| {
        text(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    Ok(Pems {
        certificate: read(&files.certificate)?,
        key: read(&files.key)?,
        authority: files.authority.as_deref().map(read).transpose()?,
    })
}

fn certificates(pem: &[u8], which: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| format!("{which} holds no PEM certificate"))
}

fn build(
    Pems {
        certificate,
        key,
        authority,
    }: &Pems,
) -> Result<Tls, Box<dyn Error>> {
    let chain = certificates(certificate, "the certificate file")?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let builder = match authority {
        None => builder.with_no_client_auth(),
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            certificates(pem, "the authority's file")?
                .into_iter()
                .try_for_each(|root| roots.add(root))?;
            // What every other replica would refuse is refused here, where the cause is plain.
            let (roots, (own, rest), now) =
                (Arc::new(roots), (&chain[0], &chain[1..]), UnixTime::now());
            let as_server =
                WebPkiServerVerifier::builder_with_provider(roots.clone(), provider.clone())
                    .build()?;
            as_server.verify_server_cert(own, rest, &INTERNAL_NAME.try_into()?, &[], now)?;
            let as_client = WebPkiClientVerifier::builder_with_provider(roots, provider).build()?;
            as_client.verify_client_cert(own, rest, now)?;
            builder.with_client_cert_verifier(as_client)
        }
    };
    let der = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| "the key file holds no PEM key that is not encrypted")?;
    let mut server = builder.with_single_cert(chain, der)?;
    server.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let client = authority.as_ref().map(|authority| {
        let config = ClientTlsConfig::new()
            .domain_name(INTERNAL_NAME)
            .ca_certificate(Certificate::from_pem(authority));
        config.identity(Identity::from_pem(certificate, key))
    });
    Ok(Tls {
        server: server.into(),
        client,
    })
}

pub(crate) fn follow(files: TlsFiles, tasks: &mut JoinSet<()>) -> Result<Current, StartError> {
    let name = format!(
        "{} with {}",
        files.certificate.display(),
        files.key.display()
    );
    let load = move |pems: &Result<Pems, String>| {
        build(pems.as_ref().map_err(Clone::clone)?)
            .map_err(|error| format!("cannot use {name}: {error}"))
    };
    let mut pems = read(&files);
    let (sender, current) = watch::channel(load(&pems).map_err(broken)?);
    tasks.spawn(async move {
        let mut has_failed = false;
        loop {
            tokio::time::sleep(POLL).await;
            // A certificate that is not valid yet may be in a moment.
            let is_new = std::mem::replace(&mut pems, read(&files)) != pems;
            match (is_new || has_failed).then(|| load(&pems)) {
                None => {}
                Some(Ok(tls)) => {
                    has_failed = false;
                    sender.send_replace(tls);
                    tracing::info!(file = %files.certificate.display(), "loaded a new certificate");
                }
                Some(Err(error)) => {
                    has_failed = true;
                    SHARED.reload_failures.inc();
                    is_new.then(|| tracing::warn!(error, "keeping the former certificate"));
                }
            }
        }
    });
    Ok(current)
}
