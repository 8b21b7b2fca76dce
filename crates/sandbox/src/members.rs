//! Starts several real member clusters, which share one etcd and one certificate authority.

use std::{fs, path::Path};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};
use tokio::net::TcpStream;

use crate::{
    Cluster, Process,
    cluster::{Options, SharedConfig},
    port, secret,
    tools::{ETCD, KUBERNETES},
};

/// A set of running clusters, and the etcd that stores their objects.
pub struct Members {
    pub clusters: Vec<Cluster>,
    etcd: Process,
}

impl Members {
    /// Starts clusters with no nodes. Their files and logs go in `home`.
    pub async fn start(home: &Path, names: &[&str]) -> Result<Self> {
        Self::launch(home, names, Options::default()).await
    }

    /// Starts clusters that use more memory and less CPU, for many tests to share.
    pub async fn start_for_heavy_use(home: &Path, names: &[&str]) -> Result<Self> {
        let options = Options {
            saves_cpu: true,
            ..Options::default()
        };
        Self::launch(home, names, options).await
    }

    /// Starts only the API servers, so no workload makes a pod.
    pub async fn start_without_controllers(home: &Path, names: &[&str]) -> Result<Self> {
        let options = Options {
            run_controllers: false,
            ..Options::default()
        };
        Self::launch(home, names, options).await
    }

    async fn launch(home: &Path, names: &[&str], options: Options) -> Result<Self> {
        fs::create_dir_all(home)?;
        let programs = KUBERNETES.locate()?;
        let etcd_program = ETCD.locate()?.join("etcd");
        let client_address = port::free()?;
        let peer_url = format!("http://{}", port::free()?);
        let shared = SharedConfig {
            home: home.into(),
            programs,
            etcd_url: format!("https://{client_address}"),
            authority_pem: write_certificates(home)?,
            options,
        };
        let mut etcd = options
            .launch(etcd_program, home.join("etcd.log"))
            .option("--data-dir", home.join("etcd"))
            .option("--listen-client-urls", &shared.etcd_url)
            .option("--advertise-client-urls", &shared.etcd_url)
            .option("--listen-peer-urls", &peer_url)
            .option("--initial-advertise-peer-urls", &peer_url)
            .option("--initial-cluster", format!("default={peer_url}"))
            .option("--cert-file", home.join("server.crt"))
            .option("--key-file", home.join("server.key"))
            .option("--trusted-ca-file", home.join("ca.crt"))
            .args(["--client-cert-auth", "--unsafe-no-fsync"])
            .start()?;
        etcd.until_ready(|| async { TcpStream::connect(client_address).await.is_ok() })
            .await?;
        let clusters =
            futures::future::try_join_all(names.iter().map(|name| Cluster::start(&shared, name)))
                .await?;
        Ok(Self { clusters, etcd })
    }

    pub async fn stop(&mut self) {
        futures::future::join_all(self.clusters.iter_mut().map(Cluster::stop)).await;
        self.etcd.stop().await;
    }
}

/// Writes a certificate for loopback, and returns the authority that signed it.
fn write_certificates(home: &Path) -> Result<String> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "Skerry sandbox");
    let authority = CertifiedIssuer::self_signed(authority, generate_key()?)?;
    let key = generate_key()?;
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
    secret::write(&home.join("ca.crt"), &authority.pem())?;
    secret::write(&home.join("server.crt"), &certificate.pem())?;
    secret::write(&home.join("server.key"), &key.serialize_pem())?;
    Ok(authority.pem())
}

/// An API server opens some 200 connections to etcd as it starts. With rcgen's default curve,
/// P-384, their handshakes would cost etcd seconds of CPU.
fn generate_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}
