//! Reads the client's config file, which says where Skerry listens, how to verify it, and which
//! token to send.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use skerry_api::client;
use skerry_model::input::{documents, invalid};
use skerry_xds::bootstrap;
use tonic::transport::{Certificate, ClientTlsConfig};

use crate::{secret_file::read_text, session::SessionFile};

/// The contents of `config.yaml`.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// Public listeners, as `host:port`. Any of them answers every call.
    pub addresses: Vec<String>,
    /// The bearer token. `load` fills it in from `token_file` if the file gives that instead.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub token: String,
    /// Read in place of `token`. Like `caFile`, it is relative to the config file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_file: Option<PathBuf>,
    /// With neither this nor `plaintext`, TLS is used for every address but a loopback one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Whether to connect without TLS even to addresses that are not loopback.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plaintext: bool,
    /// Set by `load` if the file gives no token. The token is then that of `skerry login`.
    #[serde(skip)]
    pub session: Option<SessionFile>,
}

/// How the client verifies the server's certificate.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Tls {
    /// The certificate authorities to trust. Without this file, the system's are trusted.
    pub ca_file: Option<PathBuf>,
    /// The name that the certificate must have, if it is not the host of the address.
    pub server_name: Option<String>,
}

/// The directory `~/.skerry`, which holds the default config file and the demo.
pub fn default_directory() -> Result<PathBuf> {
    Ok(env::home_dir()
        .context("there is no home directory")?
        .join(".skerry"))
}

/// Splits `host:port`. An IPv6 host loses its brackets.
pub fn split_address(address: &str) -> Result<(&str, u16)> {
    if let Some((host, port)) = address.rsplit_once(':')
        && let Ok(port) = port.parse()
        && !host.is_empty()
        && !host.contains('/')
    {
        return Ok((host.trim_matches(['[', ']']), port));
    }
    bail!("the address {address:?} is not of the form host:port")
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        if !path.exists() {
            bail!(
                "there is no {}. Set SKERRY_CONFIG to the config.yaml of a running `skerry up` or `skerry demo`, or see `skerry config --help`",
                path.display()
            );
        }
        Self::read(path).with_context(|| path.display().to_string())
    }

    /// Parses and validates the file, and resolves the paths in it against its directory.
    fn read(path: &Path) -> Result<Self> {
        let document = documents::read_values(&fs::read(path)?)?
            .pop()
            .context("it is empty")?;
        let mut config: Self = invalid::typed(&document.value)?;
        ensure!(
            config.token.is_empty() || config.token_file.is_none(),
            "give either token or tokenFile"
        );
        ensure!(
            !config.plaintext || config.tls.is_none(),
            "give tls or plaintext, and not both"
        );
        let directory = path.with_file_name("");
        if let Some(file) = &mut config.token_file {
            *file = directory.join(&file);
            config.token = read_text(file)?;
        } else if config.token.is_empty() {
            config.session = Some(SessionFile::beside(path));
        }
        if let Some(tls) = &mut config.tls
            && let Some(file) = &mut tls.ca_file
        {
            *file = directory.join(&file);
        }
        ensure!(!config.addresses.is_empty(), "addresses: give at least one");
        Ok(config)
    }

    /// The URL at which a browser finds `address`.
    pub fn url(&self, address: &str) -> Result<String> {
        let scheme = match self.tls_for(address)? {
            Some(_) => "https",
            None => "http",
        };
        Ok(format!("{scheme}://{address}"))
    }

    /// The name that the server at `address` must have, and the file of authorities to trust. It is
    /// `None` if the connection is to be plaintext.
    pub fn tls_settings(&self, address: &str) -> Option<(String, Option<PathBuf>)> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let tls = match &self.tls {
            Some(tls) => tls.clone(),
            None if self.plaintext || client::is_loopback(host) => return None,
            None => Tls::default(),
        };
        let server_name = tls
            .server_name
            .unwrap_or_else(|| host.trim_matches(['[', ']']).into());
        Some((server_name, tls.ca_file))
    }

    /// The same, for the bootstrap file of an xDS client, which may run in another directory.
    pub fn xds_tls(&self, address: &str) -> Result<Option<bootstrap::Tls>> {
        let Some((server_name, ca_file)) = self.tls_settings(address) else {
            return Ok(None);
        };
        let ca_file = ca_file.map(std::path::absolute).transpose()?;
        Ok(Some(bootstrap::Tls {
            server_name,
            ca_file: ca_file.map(|path| path.display().to_string()),
        }))
    }

    /// The TLS settings for a connection to `address`, or `None` if it is to be plaintext.
    pub fn tls_for(&self, address: &str) -> Result<Option<ClientTlsConfig>> {
        let Some((server_name, ca_file)) = self.tls_settings(address) else {
            return Ok(None);
        };
        let config = ClientTlsConfig::new().domain_name(server_name);
        let Some(ca_file) = ca_file else {
            return Ok(Some(config.with_native_roots()));
        };
        let pem = read_text(&ca_file)?;
        ensure!(
            pem.contains("-----BEGIN CERTIFICATE-----"),
            "caFile: {} holds no PEM certificate",
            ca_file.display()
        );
        Ok(Some(config.ca_certificate(Certificate::from_pem(pem))))
    }
}
