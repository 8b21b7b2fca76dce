//! Starts services one by one, for tests that need their flags, their metrics or several replicas.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use skerry_api::client::{Bearer, Client, endpoint};
use skerry_model::names::shard::Shard;
use skerry_sandbox::{port, secret};
use skerry_store::Store;

use super::{Daemon, RUNTIME, Skerry, eventually, program, scratch};

/// The four services, in the order in which `skerry up` lists their addresses.
pub const SERVICES: [&str; 4] = [
    "cluster-watcher",
    "planner",
    "reconciler",
    "status-aggregator",
];

/// One running `skerry serve` process. Dropping it stops the process.
pub struct Served {
    pub daemon: Daemon,
    /// The address of the public API.
    pub public: String,
    /// The address that other services call.
    pub internal: String,
    /// The address of the metrics and the probes.
    pub metrics: String,
    log: PathBuf,
}

/// Returns the status and the body, or `None` if nothing answers.
pub fn http_get(url: &str) -> Option<(u16, String)> {
    RUNTIME.block_on(async {
        let response = reqwest::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .get(url)
            .send()
            .await
            .ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    })
}

/// Builds a request with a bearer token, over HTTP/1.1, as curl would send it.
pub fn request(
    method: http::Method,
    address: &str,
    path: &str,
    token: &str,
) -> reqwest::RequestBuilder {
    let client = reqwest::Client::builder()
        .no_proxy()
        .http1_only()
        .tls_certs_only([])
        .build()
        .unwrap();
    client
        .request(method, format!("http://{address}{path}"))
        .bearer_auth(token)
}

/// Calls the HTTP API, and returns the status and the body.
pub fn get_json(address: &str, path: &str, token: &str) -> (u16, serde_json::Value) {
    RUNTIME.block_on(async {
        let response = request(http::Method::GET, address, path, token)
            .send()
            .await
            .unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    })
}

/// A gRPC client, which connects on first use.
pub fn client(address: &str, token: &str) -> Client {
    let _context = RUNTIME.enter();
    Client {
        channel: endpoint(address, None).unwrap().connect_lazy(),
        bearer: Bearer::new(token).unwrap(),
    }
}

impl Skerry {
    /// An installation that has a token and a key, and nothing running.
    pub fn bare(name: &str, database: String) -> Self {
        let name = &super::agent::test_name(name);
        let skerry = Self {
            namespace: name.into(),
            home: scratch(name),
            database: Some(database),
            daemon: None,
        };
        for file in ["token", "key"] {
            secret::read_or_create(&skerry.home.join(file)).unwrap();
        }
        skerry
    }

    /// The administrator's token.
    pub fn token(&self) -> String {
        fs::read_to_string(self.home.join("token")).unwrap()
    }

    /// Starts `skerry serve`, and does not wait for it. Words of the form NAME=VALUE are its
    /// environment, and the others are its arguments.
    pub fn launch(&self, words: &str) -> Served {
        self.launch_at(port::free().unwrap().to_string(), words)
    }

    /// The same, with the public API at this address.
    pub fn launch_at(&self, public: String, words: &str) -> Served {
        self.launch_through(program(), public, words)
    }

    /// The same, through a command that runs `skerry` with the arguments that are added to it.
    pub fn launch_through(&self, mut command: Command, public: String, words: &str) -> Served {
        let internal = port::free().unwrap().to_string();
        let metrics = port::free().unwrap().to_string();
        let (environment, arguments): (Vec<_>, Vec<_>) = words
            .split_whitespace()
            .partition(|word| word.starts_with(char::is_uppercase));
        let log = self.home.join(format!("{}-{public}.log", arguments[0]));
        command
            .arg("serve")
            .args(arguments)
            .args(["--token-file", "token", "--key-file", "key"]);
        command.args([
            "--listen",
            &public,
            "--internal-listen",
            &internal,
            "--metrics-listen",
            &metrics,
        ]);
        command.env("SKERRY_DATABASE_URL", self.database.as_ref().unwrap());
        command.envs(environment.iter().filter_map(|word| word.split_once('=')));
        let daemon = Daemon(
            command
                .current_dir(&self.home)
                .stderr(fs::File::create(&log).unwrap())
                .spawn()
                .unwrap(),
        );
        Served {
            daemon,
            public,
            internal,
            metrics,
            log,
        }
    }

    /// Like [`Self::launch`], and waits until the service is ready.
    pub fn serve(&self, words: &str) -> Served {
        let mut served = self.launch(words);
        eventually(Some(200), || {
            assert!(
                served.daemon.0.try_wait().unwrap().is_none(),
                "{}",
                served.log()
            );
            served.probe("readyz")
        });
        served
    }

    /// Starts one process with all four services, which the command line then uses.
    pub fn serve_all(&self, flags: &str) -> Served {
        let served = self.serve(&format!("all {flags}"));
        self.point_at([&served]);
        served
    }

    /// Makes the command line use these replicas.
    pub fn point_at<'a>(&self, replicas: impl IntoIterator<Item = &'a Served>) {
        let addresses: Vec<&String> = replicas
            .into_iter()
            .map(|replica| &replica.public)
            .collect();
        secret::write(
            &self.home.join("config.yaml"),
            &json!({"addresses": addresses, "token": self.token()}).to_string(),
        )
        .unwrap();
    }

    /// The same installation and namespace, for the bearer of another token.
    pub fn as_bearer(&self, token: &str) -> Self {
        let home = self
            .home
            .join(format!("as-{:x}", skerry_model::hash::stable([token])));
        fs::create_dir_all(&home).unwrap();
        fs::write(
            home.join("config.yaml"),
            json!({"addresses": self.config()["addresses"], "token": token}).to_string(),
        )
        .unwrap();
        Self {
            namespace: self.namespace.clone(),
            home,
            database: self.database.clone(),
            daemon: None,
        }
    }

    /// The internal address of the replica that holds each shard.
    pub fn holders(&self, service: &str) -> BTreeMap<Shard, String> {
        RUNTIME
            .block_on(async {
                Store::open(self.database.as_ref().unwrap())
                    .await?
                    .holders(service)
                    .await
            })
            .unwrap()
    }

    /// Creates a token, and returns its secret.
    pub fn create_token(&self, name: &str, flags: &str) -> String {
        self.json(&format!("token create {name} {flags}"))["secret"]
            .as_str()
            .unwrap()
            .into()
    }
}

impl Served {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The HTTP status of a path such as `readyz`, or `None` if nothing answers.
    pub fn probe(&self, path: &str) -> Option<u16> {
        http_get(&format!("http://{}/{path}", self.metrics)).map(|(status, _)| status)
    }

    /// The sum of the series whose lines start with `series`.
    pub fn metric(&self, series: &str) -> u64 {
        let (_, page) = http_get(&format!("http://{}/metrics", self.metrics)).unwrap();
        let values = page
            .lines()
            .filter(|line| line.starts_with(series))
            .filter_map(|line| line.rsplit(' ').next());
        values
            .map(|value| value.parse::<f64>().unwrap())
            .sum::<f64>() as u64
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.daemon.0), signal).unwrap();
    }
}
