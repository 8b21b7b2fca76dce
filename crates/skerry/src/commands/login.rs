//! `skerry login` and `skerry logout`: sign in at Skerry's OIDC provider, through a browser.

use std::{collections::HashMap, net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result, bail};
use axum::{Router, extract::Query, http::StatusCode, routing::get};
use skerry_api::v1;
use skerry_model::text;
use tokio::{net::TcpListener, sync::mpsc, time::timeout};

use crate::{
    api_client::ApiClient,
    args::Global,
    client_config::Config,
    session::{Session, SessionFile},
};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Args {
    /// The provider sends the browser back to http://127.0.0.1:PORT/callback, which must be registered with it
    #[arg(long, default_value = "7480")]
    port: u16,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
}

/// The parameters with which the provider sends the browser back.
type Callback = HashMap<String, String>;

pub async fn login(args: Args, global: &Global) -> Result<()> {
    let path = global.config_path()?;
    let config = Config::load(&path)?;
    let Some(session_file) = &config.session else {
        bail!(
            "{} has a token. Take that out, or make an installation without one: see `skerry config add --help`",
            path.display()
        );
    };
    let api = ApiClient::new(&config)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port))
        .await
        .with_context(|| format!("cannot listen on port {}; give --port", args.port))?;
    let redirect_uri = format!("http://{}/callback", listener.local_addr()?);

    let request = v1::StartSignInRequest {
        redirect_uri: redirect_uri.clone(),
    };
    let started = api
        .call_with_retries(async |client| client.sign_in().start_sign_in(request.clone()).await)
        .await?;
    let url = &started.authorization_url;
    eprintln!(
        "To sign in, open this address on this machine:\n\n{}\n",
        url.escape_debug()
    );
    // Another scheme could have the desktop run a program of the server's choice.
    if !args.no_browser && (url.starts_with("https://") || url.starts_with("http://")) {
        _ = open::that_detached(url);
    }
    let code = timeout(LOGIN_TIMEOUT, receive_code(listener, started.state))
        .await
        .context("nobody signed in within 5 minutes")??;

    let request = v1::FinishSignInRequest {
        redirect_uri,
        code,
        code_verifier: started.code_verifier,
    };
    let tokens = api
        .call_with_retries(async |client| client.sign_in().finish_sign_in(request.clone()).await)
        .await?;
    session_file.write(&Session::new(&config.addresses, tokens))?;
    super::access::whoami(global).await
}

/// Waits for the browser to come back with this `state`.
async fn receive_code(listener: TcpListener, state: String) -> Result<String> {
    let (sender, mut receiver) = mpsc::channel(1);
    let handler = async move |Query(callback): Query<Callback>| {
        if callback.get("state") != Some(&state) {
            return (
                StatusCode::BAD_REQUEST,
                "This is not the sign-in that skerry is waiting for.",
            );
        }
        _ = sender.try_send(callback);
        (
            StatusCode::OK,
            "You can close this page, and go back to the terminal.",
        )
    };
    let router = Router::new().route("/callback", get(handler));
    tokio::spawn(axum::serve(listener, router).into_future());

    let mut callback = receiver.recv().await.context("the listener has stopped")?;
    if let Some(code) = callback.remove("code") {
        return Ok(code);
    }
    let cause = callback.get("error_description").or(callback.get("error"));
    let cause = cause.map_or("it sent no code", String::as_str);
    bail!("the OIDC provider refused: {}", text::sanitize(cause))
}

pub fn logout(global: &Global) -> Result<()> {
    let path = global.config_path()?;
    if Config::load(&path)?.session.is_none() {
        bail!("{} has a token, and no session to end", path.display());
    }
    SessionFile::beside(&path).remove()?;
    eprintln!("signed out");
    Ok(())
}
