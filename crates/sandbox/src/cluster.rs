//! One real control plane: an API server, a controller manager and a scheduler.

use std::path::PathBuf;

use anyhow::{Error, Result};
use axum::http::Request;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::{Namespace, Node};
use kube::{Api, Client, Config, api::PostParams, config::Kubeconfig};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{Launch, Process, kubelet, members::Site, port, secret};

pub struct Cluster {
    pub name: String,
    pub kubeconfig: PathBuf,
    pub client: Client,
    pub api_server: Process,
    controllers: Vec<Process>,
    stand_ins: JoinSet<()>,
}

impl Cluster {
    pub(crate) async fn start(site: &Site, name: &str) -> Result<Self> {
        let file = |suffix: &str| site.home.join(format!("{name}.{suffix}"));
        let launch = |program: &str| {
            Launch::new(site.programs.join(program), file(&format!("{program}.log")))
        };
        let (address, token, kubeconfig) = (port::free()?, secret::random(), file("kubeconfig"));
        let authority = BASE64_STANDARD.encode(&site.authority);
        let server = json!({"server": format!("https://{address}"), "certificate-authority-data": authority});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": name,
            "clusters": [{"name": name, "cluster": server}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        });
        secret::write(&kubeconfig, &config.to_string())?;
        secret::write(
            &file("tokens"),
            &format!("{token},admin,admin,system:masters\n"),
        )?;

        let (certificate, key) = (site.home.join("server.crt"), site.home.join("server.key"));
        let mut api_server = launch("kube-apiserver")
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
            ])
            .args([
                "--allow-privileged=true",
                "--authorization-mode=RBAC",
                "--service-cluster-ip-range=10.96.0.0/16",
            ])
            .args(["--disable-admission-plugins=TaintNodesByCondition,ServiceAccount"])
            .args(["--enable-admission-plugins=ExtendedResourceToleration"])
            .args([
                "--service-account-issuer=https://kubernetes.default.svc",
                "--etcd-servers",
                &site.etcd,
            ])
            .option("--secure-port", address.port().to_string())
            .option("--etcd-prefix", format!("/{name}"))
            .option("--etcd-cafile", site.home.join("ca.crt"))
            .option("--etcd-certfile", &certificate)
            .option("--etcd-keyfile", &key)
            .option("--tls-cert-file", &certificate)
            .option("--tls-private-key-file", &key)
            .option("--service-account-key-file", &certificate)
            .option("--service-account-signing-key-file", &key)
            .option("--token-auth-file", file("tokens"))
            .start()?;
        let config = Config::from_custom_kubeconfig(
            Kubeconfig::read_from(&kubeconfig)?,
            &Default::default(),
        )
        .await?;
        let client = Client::try_from(config)?;
        let namespaces = Api::<Namespace>::all(client.clone());
        // It serves objects before it is healthy, and a controller manager exits if that takes another ten seconds.
        let is_healthy = async || {
            client
                .request_text(Request::get("/healthz").body(Vec::new())?)
                .await
                .map_err(Error::from)
        };
        api_server
            .until_ready(|| async {
                is_healthy().await.is_ok() && namespaces.get("default").await.is_ok()
            })
            .await?;

        let controller = |program| {
            let flags = [
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=200",
                "--kube-api-burst=400",
            ];
            launch(program)
                .option("--kubeconfig", &kubeconfig)
                .args(flags)
        };
        let (mut controllers, mut stand_ins) = (Vec::new(), JoinSet::new());
        if site.controllers {
            controllers = vec![
                // With no kubelet to renew their leases, nodes would be declared dead.
                controller("kube-controller-manager")
                    .args(["--controllers=*,-nodelifecycle"])
                    .option("--service-account-private-key-file", &key)
                    .start()?,
                controller("kube-scheduler").start()?,
            ];
            stand_ins.spawn(kubelet::stand_in(client.clone()));
        }
        Ok(Self {
            name: name.into(),
            kubeconfig,
            client,
            api_server,
            controllers,
            stand_ins,
        })
    }

    pub async fn add_node(&self, node: Value) -> Result<()> {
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

/// The manifest of a ready node.
pub fn node(name: &str, cpu: &str, memory: &str) -> Value {
    let room = json!({"cpu": cpu, "memory": memory, "ephemeral-storage": "100Gi", "pods": "110"});
    let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}
