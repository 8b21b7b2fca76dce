//! Programs that get tokens for members. Only the operator's file can name one; a client can only pick from it.

use std::{collections::BTreeMap, process::Stdio, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use skerry_model::{ClusterName, Name, text};
use tokio::process::Command;

const DEADLINE: Duration = Duration::from_secs(20);
/// For a token that does not say when it expires.
const ASSUMED_LIFE: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default, Deserialize)]
pub struct Plugins(BTreeMap<Name, Plugin>);

/// One that speaks Kubernetes' exec credential protocol.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plugin {
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Where its tokens may be sent: each a host, or `*.` and a domain.
    hosts: Vec<String>,
}

fn matches(pattern: &str, host: &str) -> bool {
    pattern
        .strip_prefix('*')
        .filter(|domain| domain.starts_with('.'))
        .map_or(pattern == host, |it| host.ends_with(it))
}

impl Plugins {
    /// A token, and when it expires.
    pub(crate) async fn run(
        &self,
        name: &Name,
        cluster: &ClusterName,
        server: &str,
    ) -> Result<(String, Timestamp), String> {
        let absent = || {
            format!(
                "the cluster-watcher has no plugin {name}; add it to the file in --credential-plugins"
            )
        };
        let plugin = self.0.get(name).ok_or_else(absent)?;
        let url = server.parse::<tonic::transport::Uri>().unwrap_or_default();
        let host = url.host().unwrap_or_default().to_lowercase();
        if !plugin
            .hosts
            .iter()
            .any(|pattern| matches(&pattern.to_lowercase(), &host))
        {
            return Err(format!(
                "the plugin {name} does not list {host} among its hosts"
            ));
        }
        let fill = |text: &String| text.replace("${cluster.name}", cluster.as_str());
        let spec = json!({"interactive": false, "cluster": {"server": server}});
        let info = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "spec": spec});
        let mut command = Command::new(&plugin.command);
        command
            .args(plugin.args.iter().map(fill))
            .env_remove("SKERRY_DATABASE_URL")
            .env("KUBERNETES_EXEC_INFO", info.to_string());
        command
            .envs(plugin.env.iter().map(|(name, value)| (name, fill(value))))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let output = tokio::time::timeout(DEADLINE, command.output()).await;
        let output = output.map_err(|_| format!("the plugin {name} took longer than 20 s"))?;
        let output = output.map_err(|error| format!("cannot run {}: {error}", plugin.command))?;
        if !output.status.success() {
            let said = text::sanitize(String::from_utf8_lossy(&output.stderr).trim());
            return Err(format!(
                "the plugin {name} failed ({}): {said}",
                output.status
            ));
        }
        // What it printed is not quoted, since it may be a token in another form.
        let status = &serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default()["status"];
        let token = status["token"].as_str().filter(|token| !token.is_empty());
        let token = token
            .ok_or_else(|| format!("the plugin {name} printed no ExecCredential with a token"))?;
        let expiry = status["expirationTimestamp"]
            .as_str()
            .and_then(|time| time.parse().ok());
        Ok((
            token.into(),
            expiry.unwrap_or_else(|| Timestamp::now() + ASSUMED_LIFE),
        ))
    }
}
