//! `skerry traffic bootstrap`: prints the file with which an xDS client finds Skerry. The file holds
//! a token, which is never the one that the command line itself uses.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use skerry_api::{convert, v1};
use skerry_model::{
    access::{Grant, Role},
    kubernetes::duration::Duration,
};
use skerry_xds::bootstrap::{self, Connection};

use crate::{
    api_client::ApiClient,
    args::Global,
    client_config::{Config, split_address},
    output::print_line,
    secret_file::read_text,
};

#[derive(clap::Args)]
pub struct Args {
    /// Which program reads the file
    #[arg(long)]
    client: ClientKind,
    /// Skerry's address as the client reaches it [default: the first in the config file]
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<String>,
    /// Where Envoy takes requests
    #[arg(long, default_value = "127.0.0.1:10000", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// Use this token. Otherwise one is made that can view the namespace, which takes an admin
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How long the token that is made lasts, up to 366d
    #[arg(
        long,
        default_value = "366d",
        conflicts_with = "token_file",
        value_name = "DURATION"
    )]
    ttl: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ClientKind {
    Grpc,
    Envoy,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let config = Config::load(&global.config_path()?)?;
    let address = args.address.as_ref().unwrap_or(&config.addresses[0]);
    let (host, port) = split_address(address)?;
    let tls = config.xds_tls(address)?;
    if let (ClientKind::Grpc, Some(tls)) = (args.client, &tls) {
        let name = &tls.server_name;
        ensure!(
            name == host,
            "gRPC expects the certificate to name the host that it dials; give --address {name}:{port}"
        );
    }
    let token = match &args.token_file {
        Some(path) => read_text(path)?.trim().to_owned(),
        None => create_token(args.ttl, global).await?,
    };
    let connection = Connection {
        node_id: global.namespace.to_string(),
        host: host.into(),
        port,
        token,
        tls,
    };
    let file = match args.client {
        ClientKind::Grpc => bootstrap::grpc(&connection),
        ClientKind::Envoy => bootstrap::envoy(&connection, args.listen),
    };
    print_line(serde_json::to_string_pretty(&file)?)
}

/// Makes a token that can view the chosen namespace, and returns its secret.
async fn create_token(ttl: Duration, global: &Global) -> Result<String> {
    let name = format!("xds-{}", Timestamp::now().as_millisecond());
    let grant = Grant {
        role: Role::Viewer,
        namespace: Some(global.namespace.clone()),
    };
    let request = v1::CreateTokenRequest {
        token_id: name.clone(),
        token: Some(v1::Token {
            grants: vec![(&grant).into()],
            ..Default::default()
        }),
        ttl: Some(ttl.0.unsigned_abs().into()),
    };
    let token = ApiClient::open(global)?
        .call(async |client| client.access().create_token(request.clone()).await)
        .await
        .context("cannot make a token for the client; give one with --token-file")?;
    let expiry = convert::time(token.expire_time);
    eprintln!("this file holds the token {name}, which has the role {grant} until {expiry:.0}");
    Ok(token.secret)
}
