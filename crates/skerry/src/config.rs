//! The client's config file.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use skerry_model::{documents, invalid};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// Public listeners, as `host:port`. Any of them answers every call.
    pub addresses: Vec<String>,
    pub token: String,
}

/// `~/.skerry`.
pub fn home() -> Result<PathBuf> {
    Ok(env::home_dir().context("there is no home directory")?.join(".skerry"))
}

impl Config {
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let path = named.map_or_else(|| Ok(home()?.join("config.yaml")), |path| anyhow::Ok(path.to_owned()))?;
        if !path.exists() {
            bail!(
                "there is no {}. Set SKERRY_CONFIG to the config.yaml of a running `skerry up` or `skerry demo`",
                path.display()
            );
        }
        let read = || {
            let document = documents::read_values(&fs::read(&path)?)?.pop().context("it is empty")?;
            let config: Self = invalid::typed(&document.value)?;
            ensure!(!config.addresses.is_empty(), "addresses: give at least one");
            Ok(config)
        };
        read().with_context(|| path.display().to_string())
    }
}
