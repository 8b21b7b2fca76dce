//! `skerry cluster add --agent` and `update --agent`: make a join token, and print the manifests that
//! run an agent with it.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use skerry_agent::NAMESPACE;
use skerry_api::{client, convert, resource, v1};
use skerry_link::{JoinToken, ServerTls, sha256};
use skerry_model::{ClusterName, input::documents, kubernetes::duration::Duration};

use crate::{
    api_client::ApiClient,
    args::Global,
    client_config::{Config, split_address},
    output::warn,
    secret_file::read_text,
    service_account,
};

const NAME: &str = "skerry-agent";
const METRICS_PORT: u16 = 7402;

// The options of a cluster that joins by an agent.
#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct AgentOptions {
    /// Print the manifests of an agent, for a cluster that Skerry cannot dial. Pipe them to its `kubectl apply -f -`
    #[arg(long, conflicts_with = "kubeconfig")]
    pub agent: bool,
    /// Skerry's address as the agent reaches it [default: the first in the config file]
    #[arg(long, requires = "agent", value_name = "HOST:PORT")]
    agent_address: Option<String>,
    /// The agent's container image
    #[arg(long, requires = "agent", default_value = concat!("skerry:", env!("CARGO_PKG_VERSION")), value_name = "IMAGE")]
    agent_image: String,
    /// For how long the agent can join, up to 7d
    #[arg(
        long,
        requires = "agent",
        default_value = "1h",
        value_name = "DURATION"
    )]
    join_ttl: Duration,
}

/// Where the agent is to dial.
pub struct Server {
    address: String,
    tls: Option<ServerTls>,
}

impl Server {
    /// `address` is the first in the config file unless it is given.
    pub fn from_config(config: &Config, address: Option<&String>) -> Result<Self> {
        let address = address.unwrap_or(&config.addresses[0]).clone();
        split_address(&address)?;
        let mut tls = None;
        if let Some((server_name, ca_file)) = config.tls_settings(&address) {
            let authorities = ca_file.as_deref().map(read_text).transpose()?;
            tls = Some(ServerTls {
                server_name,
                authorities,
            });
        }
        Ok(Self { address, tls })
    }

    /// Returns the token, and when it expires.
    pub async fn create_join_token(
        self,
        api: &ApiClient,
        cluster: &ClusterName,
        ttl: Duration,
    ) -> Result<(JoinToken, jiff::Timestamp)> {
        let request = v1::CreateJoinTokenRequest {
            name: resource::cluster(cluster),
            ttl: Some(ttl.0.unsigned_abs().into()),
        };
        let created = api
            .call(async |client| client.clusters().create_join_token(request.clone()).await)
            .await?;
        let token = JoinToken {
            cluster: cluster.clone(),
            server: self.address,
            tls: self.tls,
            server_fingerprint: created.server_fingerprint,
            secret: created.secret,
        };
        Ok((token, convert::time(created.expire_time)))
    }
}

impl AgentOptions {
    /// Checks the options, before anything is changed.
    pub fn server(&self, global: &Global) -> Result<Server> {
        Server::from_config(
            &Config::load(&global.config_path()?)?,
            self.agent_address.as_ref(),
        )
    }

    pub async fn print_manifests(
        &self,
        api: &ApiClient,
        cluster: &ClusterName,
        global: &Global,
    ) -> Result<()> {
        let (token, expiry) = self
            .server(global)?
            .create_join_token(api, cluster, self.join_ttl)
            .await?;
        eprintln!(
            "an agent can join as {cluster} until {expiry:.0}, by dialling {}",
            token.server
        );
        if client::is_loopback(split_address(&token.server)?.0) {
            warn(&["a pod cannot reach that address; give --agent-address".into()]);
        }
        let token = token.to_string();
        let manifests = manifests(&token, &self.agent_image)?;
        let yaml = serde_saphyr::to_string_multiple(&manifests)?;
        let document = json!({"joinToken": token, "expireTime": expiry, "manifests": manifests});
        global.output.print(&document, || yaml)
    }
}

/// Skerry's account in the member, the token, and two agents that run under that account.
fn manifests(token: &str, image: &str) -> Result<Vec<Value>> {
    let account = documents::read_values(service_account::RBAC.as_bytes());
    let account = account.context("the manifests of the account")?;
    let mut manifests: Vec<Value> = account.into_iter().map(|document| document.value).collect();
    let metadata = json!({"name": NAME, "namespace": NAMESPACE});
    // The pods that run keep their own token until those with this one have joined.
    let secret = format!("{NAME}-token-{:.12}", sha256(token.as_bytes()));
    manifests.push(json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret, "namespace": NAMESPACE},
        "stringData": {"join-token": token},
    }));

    let labels = json!({"app.kubernetes.io/name": NAME});
    let probe = |path: &str| json!({"httpGet": {"path": path, "port": METRICS_PORT}});
    let container = json!({
        "name": "agent",
        "image": image,
        "args": [
            "agent", "--join-token-file=/etc/skerry/join-token", "--log-format=json",
            format!("--metrics-listen=0.0.0.0:{METRICS_PORT}"),
        ],
        "readinessProbe": probe("/readyz"),
        "livenessProbe": probe("/livez"),
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "token", "mountPath": "/etc/skerry", "readOnly": true}],
    });
    let pod = json!({
        "serviceAccountName": "skerry",
        "automountServiceAccountToken": true,
        "priorityClassName": "system-cluster-critical",
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [{
            "maxSkew": 1, "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": labels},
        }],
        "containers": [container],
        "volumes": [{"name": "token", "secret": {"secretName": secret}}],
    });
    manifests.push(json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }));
    Ok(manifests)
}
