//! Starts one real Kubernetes control plane: an API server, a controller manager and a scheduler.

use std::path::{Path, PathBuf};

use anyhow::Result;
use axum::http::Request;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::{Namespace, Node};
use kube::{Api, Client, Config, api::PostParams, config::Kubeconfig};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{Launch, Process, kubelet, port, secret};

/// How the programs of a set of clusters are run.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// If false, a cluster is only an API server.
    pub run_controllers: bool,
    /// The programs use more memory and one core each, and so take less CPU in all. The API server
    /// also runs without API Priority and Fairness, and so without estimating the cost of lists.
    pub saves_cpu: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            run_controllers: true,
            saves_cpu: false,
        }
    }
}

impl Options {
    /// Prepares to run etcd or one of Kubernetes' programs, all of which are written in Go.
    pub fn launch(self, program: PathBuf, log: PathBuf) -> Launch {
        let launch = Launch::new(program, log);
        if self.saves_cpu {
            launch.env("GOGC", "400").env("GOMAXPROCS", "1")
        } else {
            launch
        }
    }
}

/// The settings that all the clusters of one sandbox share.
pub(crate) struct SharedConfig {
    /// The directory for certificates, kubeconfigs and logs.
    pub home: PathBuf,
    /// The directory that holds the Kubernetes programs.
    pub programs: PathBuf,
    pub etcd_url: String,
    /// The certificate of the authority that signed the servers' certificate.
    pub authority_pem: String,
    pub options: Options,
}

impl SharedConfig {
    fn cluster_file(&self, cluster: &str, suffix: &str) -> PathBuf {
        self.home.join(format!("{cluster}.{suffix}"))
    }

    /// Prepares to run one of a cluster's Kubernetes programs, with a log of its own.
    fn launch(&self, cluster: &str, program: &str) -> Launch {
        let log = self.cluster_file(cluster, &format!("{program}.log"));
        self.options.launch(self.programs.join(program), log)
    }
}

/// A running control plane. Dropping it stops its processes.
pub struct Cluster {
    pub name: String,
    /// The path of an administrator's kubeconfig.
    pub kubeconfig: PathBuf,
    pub client: Client,
    pub api_server: Process,
    /// The controller manager and the scheduler, if they run.
    controllers: Vec<Process>,
    /// The task that stands in for the kubelet and the cloud provider.
    stand_ins: JoinSet<()>,
    /// The port at which every node serves logs.
    kubelet_port: u16,
}

impl Cluster {
    /// Starts a cluster with no nodes, and waits until its API server is healthy.
    pub(crate) async fn start(shared: &SharedConfig, name: &str) -> Result<Self> {
        let address = port::free()?;
        let token = secret::random();
        let kubeconfig = shared.cluster_file(name, "kubeconfig");
        let server = json!({
            "server": format!("https://{address}"),
            "certificate-authority-data": BASE64_STANDARD.encode(&shared.authority_pem),
        });
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": name,
            "clusters": [{"name": name, "cluster": server}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        });
        secret::write(&kubeconfig, &config.to_string())?;
        let token_file = shared.cluster_file(name, "tokens");
        secret::write(
            &token_file,
            &format!("{token},admin,admin,system:masters\n"),
        )?;

        let mut api_server = start_api_server(shared, name, address.port(), &token_file)?;
        let config = Config::from_custom_kubeconfig(
            Kubeconfig::read_from(&kubeconfig)?,
            &Default::default(),
        )
        .await?;
        let client = Client::try_from(config)?;
        api_server.until_ready(|| is_ready(&client)).await?;

        let mut controllers = Vec::new();
        let mut stand_ins = JoinSet::new();
        let logs = crate::TlsListener::bind(&shared.home).await?;
        let kubelet_port = axum::serve::Listener::local_addr(&logs)?.port();
        stand_ins.spawn(kubelet::logs::serve(logs, client.clone()));
        if shared.options.run_controllers {
            controllers = start_controllers(shared, name, &kubeconfig)?;
            stand_ins.spawn(kubelet::stand_in(client.clone()));
        }
        Ok(Self {
            name: name.into(),
            kubeconfig,
            client,
            api_server,
            controllers,
            stand_ins,
            kubelet_port,
        })
    }

    /// Creates a Node from a manifest, such as one that [`node`] returns.
    pub async fn add_node(&self, mut node: Value) -> Result<()> {
        node["status"]["addresses"] = json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
        node["status"]["daemonEndpoints"] = json!({"kubeletEndpoint": {"Port": self.kubelet_port}});
        Api::<Node>::all(self.client.clone())
            .create(&PostParams::default(), &serde_json::from_value(node)?)
            .await?;
        Ok(())
    }

    pub(crate) async fn stop(&mut self) {
        self.stand_ins.shutdown().await;
        futures::future::join_all(
            self.controllers
                .iter_mut()
                .chain([&mut self.api_server])
                .map(Process::stop),
        )
        .await;
    }
}

fn start_api_server(
    shared: &SharedConfig,
    cluster: &str,
    port: u16,
    token_file: &Path,
) -> Result<Process> {
    let certificate = shared.home.join("server.crt");
    let key = shared.home.join("server.key");
    let mut launch = shared.launch(cluster, "kube-apiserver");
    if shared.options.saves_cpu {
        launch = launch.args([
            "--enable-priority-and-fairness=false",
            "--feature-gates=SizeBasedListCostEstimate=false",
        ]);
    }
    launch
        .args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--allow-privileged=true",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
            "--enable-admission-plugins=ExtendedResourceToleration",
            "--service-account-issuer=https://kubernetes.default.svc",
        ])
        .option("--etcd-servers", &shared.etcd_url)
        .option("--secure-port", port.to_string())
        .option("--etcd-prefix", format!("/{cluster}"))
        .option("--etcd-cafile", shared.home.join("ca.crt"))
        .option("--etcd-certfile", &certificate)
        .option("--etcd-keyfile", &key)
        .option("--tls-cert-file", &certificate)
        .option("--tls-private-key-file", &key)
        .option("--service-account-key-file", &certificate)
        .option("--service-account-signing-key-file", &key)
        .option("--token-auth-file", token_file)
        .start()
}

/// An API server serves objects before it is healthy, and a controller manager exits if health
/// takes another ten seconds. So this checks both.
async fn is_ready(client: &Client) -> bool {
    let Ok(health_check) = Request::get("/healthz").body(Vec::new()) else {
        return false;
    };
    let namespaces = Api::<Namespace>::all(client.clone());
    client.request_text(health_check).await.is_ok() && namespaces.get("default").await.is_ok()
}

/// Starts the controller manager and the scheduler.
fn start_controllers(
    shared: &SharedConfig,
    cluster: &str,
    kubeconfig: &Path,
) -> Result<Vec<Process>> {
    let launch = |program| {
        shared
            .launch(cluster, program)
            .option("--kubeconfig", kubeconfig)
            .args([
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=200",
                "--kube-api-burst=400",
            ])
    };
    // No kubelet renews the nodes' leases, so the node lifecycle controller would declare them
    // dead.
    let controller_manager = launch("kube-controller-manager")
        .args(["--controllers=*,-nodelifecycle"])
        .option(
            "--service-account-private-key-file",
            shared.home.join("server.key"),
        )
        .start()?;
    let scheduler = launch("kube-scheduler").start()?;
    Ok(vec![controller_manager, scheduler])
}

/// The manifest of a ready node.
pub fn node(name: &str, cpu: &str, memory: &str) -> Value {
    let capacity =
        json!({"cpu": cpu, "memory": memory, "ephemeral-storage": "100Gi", "pods": "110"});
    let labels = json!({
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    });
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}
