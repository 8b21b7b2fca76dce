//! `skerry config`: keeps several installations, and says which one commands go to.

use std::path::{self, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;
use skerry_model::Name;

use crate::{
    api_client::ApiClient,
    args::Global,
    client_config::{Config, Tls},
    installations::Installations,
    output::{print_line, table, warn},
    secret_file::read_text,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Name an installation. With no token, it is used through `skerry login`
    #[command(visible_alias = "set-context")]
    Add(AddArgs),
    /// List the installations
    #[command(visible_alias = "get-contexts")]
    List,
    /// Send later commands to this installation
    #[command(visible_alias = "use-context")]
    Use { name: Name },
    /// Print the name of the installation in use
    #[command(visible_alias = "current-context")]
    Current,
    /// Forget an installation. Nothing in it changes
    #[command(visible_alias = "delete-context")]
    Remove { name: Name },
}

#[derive(clap::Args)]
pub struct AddArgs {
    name: Name,
    /// Where its API is. May be repeated
    #[arg(
        long,
        value_name = "HOST:PORT",
        value_delimiter = ',',
        required_unless_present = "from"
    )]
    address: Vec<String>,
    /// Holds the token. It is read by each command
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The authorities of its certificate, if not the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The name in its certificate, if not the host of the address
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,
    /// Connect without TLS, even beyond loopback
    #[arg(long, conflicts_with_all = ["ca_file", "server_name"])]
    plaintext: bool,
    /// Copy a config file, such as the one that `skerry up` writes
    #[arg(long, value_name = "FILE", conflicts_with_all = ["address", "token_file", "ca_file", "server_name", "plaintext"])]
    from: Option<PathBuf>,
}

pub fn run(command: Command, global: &Global) -> Result<()> {
    let installations = Installations::of_user()?;
    match command {
        Command::Add(args) => {
            let name = args.name.clone();
            let is_first = installations.names()?.is_empty();
            installations.add(&name, &new_config(args)?)?;
            if is_first {
                installations.set_current(&name)?;
                eprintln!("added {name}, which is now in use");
            } else {
                eprintln!("added {name}; `skerry config use {name}` switches to it");
            }
        }
        Command::List => list(&installations, global)?,
        Command::Use { name } => {
            installations.set_current(&name)?;
            eprintln!("{name} is now in use");
        }
        Command::Current => {
            let name = installations.current()?;
            installations.existing_path(&name)?;
            print_line(name.as_str())?;
        }
        Command::Remove { name } => {
            installations.remove(&name)?;
            eprintln!("removed {name}");
            if installations.current()? == name {
                warn(&["it was in use; choose another with `skerry config use`".into()]);
            }
        }
    }
    if let Some(path) = &global.config {
        let path = path.display();
        warn(&[format!(
            "commands go to {path} for as long as SKERRY_CONFIG is set"
        )]);
    }
    Ok(())
}

/// Builds and checks a config. Its paths are absolute, since it is stored in another directory.
fn new_config(args: AddArgs) -> Result<Config> {
    let mut config = match &args.from {
        Some(path) => Config::load(&path::absolute(path)?)?,
        None => config_from_flags(args)?,
    };
    if let Some(path) = &config.token_file {
        read_text(path)?;
        config.token.clear();
    }
    ApiClient::new(&config).context("nothing was added")?;
    Ok(config)
}

fn config_from_flags(args: AddArgs) -> Result<Config> {
    let mut tls = None;
    if args.ca_file.is_some() || args.server_name.is_some() {
        tls = Some(Tls {
            ca_file: args.ca_file.map(path::absolute).transpose()?,
            server_name: args.server_name,
        });
    }
    Ok(Config {
        addresses: args.address,
        token_file: args.token_file.map(path::absolute).transpose()?,
        tls,
        plaintext: args.plaintext,
        ..Config::default()
    })
}

fn list(installations: &Installations, global: &Global) -> Result<()> {
    let current = installations.current()?;
    let mut documents = Vec::new();
    let mut rows = Vec::new();
    for name in installations.names()? {
        let config = Config::load(&installations.path(&name));
        let credential = match &config {
            Ok(config) if config.session.is_some() => "login".to_owned(),
            Ok(_) => "token".to_owned(),
            Err(error) => format!("{error:#}"),
        };
        let addresses = config.map(|config| config.addresses).unwrap_or_default();
        let is_current = name == current;
        documents.push(json!({
            "name": name, "current": is_current, "addresses": addresses, "credential": credential,
        }));
        let marker = if is_current { "*" } else { "" };
        rows.push([
            marker.into(),
            name.to_string(),
            addresses.join(","),
            credential,
        ]);
    }
    let header = ["CURRENT", "NAME", "ADDRESSES", "CREDENTIAL"];
    global.output.print(&documents, || table(header, rows))
}
