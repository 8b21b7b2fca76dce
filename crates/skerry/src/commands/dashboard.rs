//! `skerry dashboard`: prints a link that opens the dashboard, signed in with a new read-only
//! token.

use anyhow::Result;
use serde_json::json;
use skerry_api::v1;
use skerry_model::{hash, kubernetes::duration::Duration};

use crate::{api_client::ApiClient, args::Global, client_config::Config};

#[derive(clap::Args)]
pub struct Args {
    /// How long the link signs its bearer in, up to 366d
    #[arg(long, default_value = "24h", value_name = "DURATION")]
    ttl: Duration,
}

/// A link that signs its bearer in to the dashboard.
pub struct DashboardLink {
    pub url: String,
    /// The name of the token in the link, by which it can be revoked.
    pub token_name: String,
}

/// Creates a token and a link that holds it. The token can only read, because links get passed
/// around.
pub async fn create_link(config: &Config, ttl: std::time::Duration) -> Result<DashboardLink> {
    let api = ApiClient::new(config)?;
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
    let token = api
        .call(async |client| client.access().create_token(request.clone()).await)
        .await?;
    // The token goes after the `#`, because a browser does not send that part to the server.
    let url = format!("{}/#/?token={}", config.url(api.address())?, token.secret);
    Ok(DashboardLink {
        url,
        token_name: request.token_id,
    })
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let config = Config::load(&global.config_path()?)?;
    let add_hint = |error| {
        let url = config.url(&config.addresses[0]).unwrap_or_default();
        anyhow::anyhow!("{error}. With a token of your own, sign in at {url}/")
    };
    let DashboardLink { url, token_name } = create_link(&config, args.ttl.0.unsigned_abs())
        .await
        .map_err(add_hint)?;
    eprintln!(
        "Whoever has this link can read the whole fleet for {}, or until `skerry token revoke {token_name}`.",
        args.ttl
    );
    global
        .output
        .print(&json!({"url": url, "token": token_name}), || url.clone())
}
