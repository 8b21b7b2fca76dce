//! Turns one context of a kubeconfig into an inline credential. It runs no program.

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use skerry_model::{documents, text};

use crate::v1;

/// Without `with_user`, it holds only how to reach the cluster. `file` reads a file that the kubeconfig names.
pub fn credential(
    kubeconfig: &[u8],
    context: Option<&str>,
    with_user: bool,
    file: impl Fn(&str) -> Result<Vec<u8>>,
) -> Result<v1::Credential> {
    let config = documents::read_values(kubeconfig)?
        .pop()
        .context("it is empty")?
        .value;
    let entry = |part: &str, name: &str| {
        let entries = || config[format!("{part}s")].as_array().into_iter().flatten();
        let names = text::list_up_to(entries().filter_map(|entry| entry["name"].as_str()), 100);
        let found = entries().find(|entry| entry["name"] == name);
        found
            .map(|entry| &entry[part])
            .with_context(|| format!("there is no {part} {name:?}; it has: {names}"))
    };
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let current = config["current-context"]
        .as_str()
        .filter(|name| !name.is_empty());
    let context = entry(
        "context",
        context
            .or(current)
            .context("it has no current context; use --context")?,
    )?;
    let cluster = entry("cluster", &text(&context["cluster"]))?;
    let user = if with_user {
        entry("user", &text(&context["user"]))?
    } else {
        &Value::Null
    };

    for field in ["exec", "auth-provider", "username", "as", "as-groups"] {
        if !user[field].is_null() {
            bail!(
                "its user has `{field}`, but Skerry takes only a token or a client certificate. Add \
                 --create-service-account, to use it here, once, to make an account for Skerry"
            );
        }
    }
    ensure!(
        cluster["proxy-url"].is_null(),
        "its cluster has a proxy-url, and Skerry connects only directly"
    );

    let pem = |part: &Value, field: &str| {
        match (part[format!("{field}-data")].as_str(), part[field].as_str()) {
        (Some(data), _) => BASE64_STANDARD.decode(data.replace(char::is_whitespace, "")).with_context(|| {
            format!("{field}-data is not base64; if it came from `kubectl config view`, add --raw to that")
        }),
        (None, Some(name)) => file(name),
        (None, None) => Ok(Vec::new()),
    }
    };
    let token = match user["tokenFile"].as_str() {
        Some(name) => String::from_utf8(file(name)?).context("the token file is not text")?,
        None => text(&user["token"]),
    };
    Ok(v1::Credential {
        server: text(&cluster["server"]),
        certificate_authority: pem(cluster, "certificate-authority")?,
        tls_server_name: text(&cluster["tls-server-name"]),
        insecure_skip_tls_verify: cluster["insecure-skip-tls-verify"] == true,
        token: token.trim().into(),
        client_certificate: pem(user, "client-certificate")?,
        client_key: pem(user, "client-key")?,
        renewal: None,
    })
}
