//! The installations of Skerry that a user has named, like kubectl's contexts.
//!
//! Each is a config file, `~/.skerry/installations/NAME.yaml`. The one called `default` is
//! `~/.skerry/config.yaml`. The file `~/.skerry/current` names the one in use.

use std::{
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use skerry_model::Name;
use skerry_sandbox::secret;

use crate::{
    client_config::{Config, default_directory},
    secret_file::read_text,
    session::SessionFile,
};

const DEFAULT: &str = "default";

pub struct Installations {
    /// `~/.skerry`.
    home: PathBuf,
}

impl Installations {
    pub fn of_user() -> Result<Self> {
        Ok(Self {
            home: default_directory()?,
        })
    }

    /// Where the config file of this name is, or would be.
    pub fn path(&self, name: &Name) -> PathBuf {
        if name.as_str() == DEFAULT {
            self.home.join("config.yaml")
        } else {
            self.home.join(format!("installations/{name}.yaml"))
        }
    }

    pub fn existing_path(&self, name: &Name) -> Result<PathBuf> {
        let path = self.path(name);
        ensure!(
            path.exists(),
            "there is no installation {name}; see `skerry config list`"
        );
        Ok(path)
    }

    /// In order of name.
    pub fn names(&self) -> Result<Vec<Name>> {
        let mut names: Vec<Name> = vec![DEFAULT.parse()?];
        let directory = self.home.join("installations");
        if directory.exists() {
            for entry in fs::read_dir(directory)? {
                let file = entry?.file_name();
                let stem = file.to_str().and_then(|file| file.strip_suffix(".yaml"));
                names.extend(stem.and_then(|stem| stem.parse::<Name>().ok()));
            }
        }
        names.retain(|name| self.path(name).exists());
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub fn current(&self) -> Result<Name> {
        let path = self.home.join("current");
        if !path.exists() {
            return Ok(DEFAULT.parse()?);
        }
        let name = read_text(&path)?;
        name.trim()
            .parse()
            .with_context(|| path.display().to_string())
    }

    pub fn set_current(&self, name: &Name) -> Result<()> {
        self.existing_path(name)?;
        secret::write(&self.home.join("current"), &format!("{name}\n"))
    }

    pub fn add(&self, name: &Name, config: &Config) -> Result<()> {
        let path = self.path(name);
        ensure!(
            !path.exists(),
            "there is an installation {name}; edit {}, or remove it first",
            path.display()
        );
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path.with_file_name(""))?;
        // A session that was left behind is another server's, and must not be sent to this one.
        SessionFile::beside(&path).remove()?;
        secret::write(&path, &serde_saphyr::to_string(config)?)
    }

    /// If it was the current one, its name stays current. Commands then fail, and do not go to
    /// another installation unasked.
    pub fn remove(&self, name: &Name) -> Result<()> {
        let path = self.existing_path(name)?;
        SessionFile::beside(&path).remove()?;
        fs::remove_file(&path).with_context(|| path.display().to_string())
    }
}
