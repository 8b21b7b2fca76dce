//! A link that opens the dashboard.

use anyhow::Result;
use serde_json::json;
use skerry_api::v1;
use skerry_model::{duration::Duration, hash};

use crate::{args::Global, config::Config, session::Session};

#[derive(clap::Args)]
pub struct Args {
    /// How long the link signs its bearer in, up to 366d
    #[arg(long, default_value = "24h", value_name = "DURATION")]
    ttl: Duration,
}

/// The link, and the name of the token in it. That is a new one, which can only read, since links get passed around.
pub async fn link(config: &Config, ttl: std::time::Duration) -> Result<(String, String)> {
    let session = Session::new(config)?;
    let grants = vec![v1::Grant {
        role: v1::Role::Viewer.into(),
        namespace: "*".into(),
    }];
    let token_id = format!(
        "dashboard-{:08x}",
        hash::stable([&*jiff::Timestamp::now().to_string()]) as u32
    );
    let token = Some(v1::Token {
        grants,
        ..Default::default()
    });
    let request = v1::CreateTokenRequest {
        token_id,
        token,
        ttl: Some(ttl.into()),
    };
    let token = session
        .call(async |client| client.access().create_token(request.clone()).await)
        .await?;
    // A browser sends nothing that follows the #.
    Ok((
        format!(
            "{}/#/?token={}",
            config.url(session.address())?,
            token.secret
        ),
        request.token_id,
    ))
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let config = Config::load(global.config.as_deref())?;
    let hint = |error| {
        let url = config.url(&config.addresses[0]).unwrap_or_default();
        anyhow::anyhow!("{error}. With a token of your own, sign in at {url}/")
    };
    let (url, token) = link(&config, args.ttl.0.unsigned_abs())
        .await
        .map_err(hint)?;
    eprintln!(
        "Whoever has this link can read the whole fleet for {}, or until `skerry token revoke {token}`.",
        args.ttl
    );
    global
        .output
        .print(&json!({"url": url, "token": token}), || url.clone())
}
