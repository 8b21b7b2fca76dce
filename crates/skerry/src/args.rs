//! The command-line options that several commands share. Clap turns doc comments into help text, so
//! notes for readers of the code are plain comments.

use std::{env, path::PathBuf};

use anyhow::{Result, ensure};
use skerry_model::{AppId, Name, Namespace, PolicyId, kubernetes::duration::Duration};

use crate::{installations::Installations, output::Format};

// The options that every command accepts.
#[derive(clap::Args)]
#[command(next_help_heading = "Client options")]
pub struct Global {
    /// The namespace of the application or policy
    #[arg(short, long, global = true, default_value = "default")]
    pub namespace: Namespace,
    /// How to print the result
    #[arg(
        short,
        long,
        global = true,
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: Format,
    /// The file with Skerry's addresses and a token [default: that of `skerry config current`]
    #[arg(long, global = true, env = "SKERRY_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// One of those in `skerry config list`. It outranks SKERRY_CONFIG
    #[arg(long, global = true, value_name = "NAME")]
    pub installation: Option<Name>,
    /// Change what a hub or another program manages. It is then managed by hand
    #[arg(long, global = true)]
    pub take_over: bool,
}

impl Global {
    /// The config file that these options choose.
    pub fn config_path(&self) -> Result<PathBuf> {
        match (&self.installation, &self.config) {
            (None, Some(path)) => Ok(path.clone()),
            (None, None) => {
                let installations = Installations::of_user()?;
                Ok(installations.path(&installations.current()?))
            }
            (Some(name), path) => {
                let from_environment = env::var_os("SKERRY_CONFIG").map(PathBuf::from);
                ensure!(
                    *path == from_environment,
                    "give --installation or --config, and not both"
                );
                Installations::of_user()?.existing_path(name)
            }
        }
    }

    /// The id of the application with this name in the chosen namespace.
    pub fn application(&self, name: &Name) -> AppId {
        AppId {
            namespace: self.namespace.clone(),
            name: name.clone(),
        }
    }

    /// The id of the policy with this name in the chosen namespace.
    pub fn policy(&self, name: &Name) -> PolicyId {
        PolicyId {
            namespace: self.namespace.clone(),
            name: name.clone(),
        }
    }
}

// The files that a command reads.
#[derive(clap::Args)]
pub struct Files {
    /// A YAML or JSON file, a directory of them, or - for standard input
    #[arg(short = 'f', long = "filename", required = true, num_args = 1.., value_name = "FILE")]
    pub paths: Vec<PathBuf>,
    /// Read subdirectories too
    #[arg(short = 'R', long)]
    pub recursive: bool,
}

// The options of a change that may move many replicas: preview it, or confirm it.
#[derive(Clone, Copy, clap::Args)]
pub struct Caution {
    /// Show which replicas would move and what would no longer fit, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Go ahead even if this takes over a quarter of the fleet's replicas from their clusters
    #[arg(long)]
    pub confirm: bool,
}

// Whether, and for how long, a command waits for its change to take effect.
#[derive(clap::Args)]
pub struct Wait {
    /// Show progress until it is done, and fail if it cannot be
    #[arg(long)]
    pub wait: bool,
    /// How long to wait
    #[arg(long, default_value = "5m", requires = "wait", value_name = "DURATION")]
    pub timeout: Duration,
}
