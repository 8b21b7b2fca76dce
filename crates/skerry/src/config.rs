//! The client's config file.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use skerry_api::client;
use skerry_model::{documents, invalid};
use tonic::transport::{Certificate, ClientTlsConfig};

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// Public listeners, as `host:port`. Any of them answers every call.
    pub addresses: Vec<String>,
    #[serde(default)]
    pub token: String,
    /// Read in place of `token`. Like `caFile`, it is relative to the config file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_file: Option<PathBuf>,
    /// With neither this nor `plaintext`, TLS is used for every address but a loopback one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plaintext: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Tls {
    /// With none, the system's authorities are trusted.
    ca_file: Option<PathBuf>,
    server_name: Option<String>,
}

pub fn read_text(path: &Path) -> Result<String> {
    let read = || anyhow::Ok(documents::decode(&fs::read(path)?)?.into_owned());
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// `~/.skerry`.
pub fn home() -> Result<PathBuf> {
    Ok(env::home_dir()
        .context("there is no home directory")?
        .join(".skerry"))
}

impl Config {
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let path = named.map_or_else(
            || Ok(home()?.join("config.yaml")),
            |path| anyhow::Ok(path.to_owned()),
        )?;
        if !path.exists() {
            bail!(
                "there is no {}. Set SKERRY_CONFIG to the config.yaml of a running `skerry up` or `skerry demo`",
                path.display()
            );
        }
        let read = || {
            let document = documents::read_values(&fs::read(&path)?)?
                .pop()
                .context("it is empty")?;
            let mut config: Self = invalid::typed(&document.value)?;
            ensure!(
                config.token.is_empty() == config.token_file.is_some(),
                "give either token or tokenFile"
            );
            ensure!(
                !config.plaintext || config.tls.is_none(),
                "give tls or plaintext, and not both"
            );
            let folder = path.with_file_name("");
            if let Some(file) = &config.token_file {
                config.token = read_text(&folder.join(file))?;
            }
            config
                .tls
                .iter_mut()
                .flat_map(|tls| &mut tls.ca_file)
                .for_each(|file| *file = folder.join(&file));
            ensure!(!config.addresses.is_empty(), "addresses: give at least one");
            Ok(config)
        };
        read().with_context(|| path.display().to_string())
    }

    /// Where a browser finds one of the addresses.
    pub fn url(&self, address: &str) -> Result<String> {
        Ok(format!(
            "{}://{address}",
            if self.tls_for(address)?.is_some() {
                "https"
            } else {
                "http"
            }
        ))
    }

    pub fn tls_for(&self, address: &str) -> Result<Option<ClientTlsConfig>> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let is_needed = !self.plaintext && !client::is_loopback(host);
        let Some(Tls {
            ca_file,
            server_name,
        }) = self.tls.clone().or(is_needed.then(Tls::default))
        else {
            return Ok(None);
        };
        let config = ClientTlsConfig::new().domain_name(
            server_name
                .as_deref()
                .unwrap_or(host.trim_matches(['[', ']'])),
        );
        Ok(Some(match ca_file {
            Some(file) => {
                let pem = read_text(&file)?;
                ensure!(
                    pem.contains("-----BEGIN CERTIFICATE-----"),
                    "caFile: {} holds no PEM certificate",
                    file.display()
                );
                config.ca_certificate(Certificate::from_pem(pem))
            }
            None => config.with_native_roots(),
        }))
    }
}
