//! Several member clusters on one etcd.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::net::TcpStream;

use crate::{
    Cluster, Launch, Process, port, secret,
    tools::{ETCD, KUBERNETES},
};

pub struct Members {
    pub clusters: Vec<Cluster>,
    etcd: Process,
}

/// What the clusters have in common.
pub(crate) struct Site {
    pub home: PathBuf,
    pub programs: PathBuf,
    pub etcd: String,
    pub authority: String,
    pub controllers: bool,
}

impl Members {
    /// Starts clusters with no nodes. Their files and logs go in `home`.
    pub async fn start(home: &Path, names: &[&str]) -> Result<Self> {
        Self::launch(home, names, true).await
    }

    /// API servers alone, in which no workload makes a pod.
    pub async fn start_without_controllers(home: &Path, names: &[&str]) -> Result<Self> {
        Self::launch(home, names, false).await
    }

    async fn launch(home: &Path, names: &[&str], controllers: bool) -> Result<Self> {
        fs::create_dir_all(home)?;
        let (programs, etcd) = (KUBERNETES.locate()?, ETCD.locate()?.join("etcd"));
        let (clients, peers) = (port::free()?, format!("http://{}", port::free()?));
        let site = Site {
            home: home.into(),
            programs,
            etcd: format!("https://{clients}"),
            authority: certify(home)?,
            controllers,
        };
        let mut etcd = Launch::new(etcd, home.join("etcd.log"))
            .option("--data-dir", home.join("etcd"))
            .args([
                "--listen-client-urls",
                &site.etcd,
                "--advertise-client-urls",
                &site.etcd,
            ])
            .args([
                "--listen-peer-urls",
                &peers,
                "--initial-advertise-peer-urls",
                &peers,
            ])
            .option("--initial-cluster", format!("default={peers}"))
            .option("--cert-file", home.join("server.crt"))
            .option("--key-file", home.join("server.key"))
            .option("--trusted-ca-file", home.join("ca.crt"))
            .args(["--client-cert-auth", "--unsafe-no-fsync"])
            .start()?;
        etcd.until_ready(|| async { TcpStream::connect(clients).await.is_ok() })
            .await?;
        let clusters =
            futures::future::try_join_all(names.iter().map(|name| Cluster::start(&site, name)))
                .await?;
        Ok(Self { clusters, etcd })
    }

    pub async fn stop(&mut self) {
        futures::future::join_all(self.clusters.iter_mut().map(Cluster::stop)).await;
        self.etcd.stop().await;
    }
}

/// Writes a certificate for loopback, and returns the authority that signed it.
fn certify(home: &Path) -> Result<String> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "Skerry sandbox");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
    secret::write(&home.join("ca.crt"), &authority.pem())?;
    secret::write(&home.join("server.crt"), &certificate.pem())?;
    secret::write(&home.join("server.key"), &key.serialize_pem())?;
    Ok(authority.pem())
}
