//! Runs exec credential plugins, which are programs that print a token for a member cluster.
//!
//! Only the operator's file can name a program. A client of the API can only pick one from it.

use std::{collections::BTreeMap, process::Stdio, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use skerry_model::{ClusterName, Name, text};
use tokio::{process::Command, time::timeout};
use tonic::transport::Uri;

const PLUGIN_TIMEOUT: Duration = Duration::from_secs(20);
/// The lifetime of a token whose plugin does not say when it expires.
const ASSUMED_TOKEN_LIFETIME: SignedDuration = SignedDuration::from_mins(15);

/// The plugins from the file in `--credential-plugins`, by name.
#[derive(Default, Deserialize)]
pub struct Plugins(BTreeMap<Name, Plugin>);

/// A program that speaks Kubernetes' exec credential protocol. In its arguments and in the values
/// of its environment, `${cluster.name}` stands for the cluster's name.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plugin {
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Where its tokens may be sent. Each is a host name, or `*.` followed by a domain.
    hosts: Vec<String>,
}

impl Plugins {
    /// Runs the plugin `name` for the cluster whose API server has the URL `server`. Returns the
    /// token and when it expires, or a message for the user.
    pub(super) async fn run(
        &self,
        name: &Name,
        cluster: &ClusterName,
        server: &str,
    ) -> Result<(String, Timestamp), String> {
        let Some(plugin) = self.0.get(name) else {
            return Err(format!(
                "the cluster-watcher has no plugin {name}; add it to the file in \
                 --credential-plugins"
            ));
        };
        let url = server.parse::<Uri>().unwrap_or_default();
        let host = url.host().unwrap_or_default().to_lowercase();
        if !plugin.allows_host(&host) {
            return Err(format!(
                "the plugin {name} does not list {host} among its hosts"
            ));
        }

        let mut command = plugin.command_for(cluster, server);
        let output = match timeout(PLUGIN_TIMEOUT, command.output()).await {
            Ok(Ok(output)) => output,
            Ok(Err(error)) => return Err(format!("cannot run {}: {error}", plugin.command)),
            Err(_) => return Err(format!("the plugin {name} took longer than 20 s")),
        };
        if !output.status.success() {
            let stderr = text::sanitize(String::from_utf8_lossy(&output.stderr).trim());
            return Err(format!(
                "the plugin {name} failed ({}): {stderr}",
                output.status
            ));
        }
        // The error does not quote the output, since that may be a token in another format.
        parse_exec_credential(&output.stdout)
            .ok_or_else(|| format!("the plugin {name} printed no ExecCredential with a token"))
    }
}

impl Plugin {
    /// Whether this plugin's tokens may be sent to `host`, which must be in lower case.
    fn allows_host(&self, host: &str) -> bool {
        self.hosts
            .iter()
            .any(|pattern| host_matches(&pattern.to_lowercase(), host))
    }

    fn command_for(&self, cluster: &ClusterName, server: &str) -> Command {
        let expand = |text: &str| text.replace("${cluster.name}", cluster.as_str());
        let exec_info = json!({
            "apiVersion": "client.authentication.k8s.io/v1",
            "kind": "ExecCredential",
            "spec": {"interactive": false, "cluster": {"server": server}},
        });
        let mut command = Command::new(&self.command);
        for arg in &self.args {
            command.arg(expand(arg));
        }
        command.env_remove("SKERRY_DATABASE_URL");
        command.env("KUBERNETES_EXEC_INFO", exec_info.to_string());
        for (name, value) in &self.env {
            command.env(name, expand(value));
        }
        command.stdin(Stdio::null());
        command.kill_on_drop(true);
        command
    }
}

fn host_matches(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(suffix) if suffix.starts_with('.') => host.ends_with(suffix),
        _ => host == pattern,
    }
}

/// Reads the token and its expiry from a plugin's output. Returns `None` if there is no token.
fn parse_exec_credential(stdout: &[u8]) -> Option<(String, Timestamp)> {
    let exec_credential: Value = serde_json::from_slice(stdout).ok()?;
    let status = &exec_credential["status"];
    let token = status["token"].as_str()?;
    if token.is_empty() {
        return None;
    }
    let expiry = status["expirationTimestamp"]
        .as_str()
        .and_then(|time| time.parse().ok())
        .unwrap_or_else(|| Timestamp::now() + ASSUMED_TOKEN_LIFETIME);
    Some((token.into(), expiry))
}
