//! Runs a whole control plane on this machine, for `skerry up` and `skerry demo`. Postgres and each
//! of the four services is a child process.

use std::{
    fs::{self, DirBuilder, File},
    net::SocketAddr,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures::future::{join_all, select_all};
use skerry_runtime::Component;
use skerry_sandbox::{Launch, Postgres, Process, port, secret};

use crate::{api_client::is_ready, client_config::Config, secret_file::read_secrets};

/// The directory that holds a local control plane's data, keys and logs. It is locked while this
/// value lives, so that no other `skerry` uses it.
pub struct StateDir {
    pub path: PathBuf,
    _lock: File,
}

impl StateDir {
    /// Creates the directory if it is missing, and locks it.
    pub fn lock(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        let lock = created
            .and_then(|()| File::open(&path))
            .with_context(|| format!("cannot use {}", path.display()))?;
        if lock.try_lock().is_err() {
            bail!(
                "another skerry is running in {}; stop it, or use another --dir",
                path.display()
            );
        }
        Ok(Self { path, _lock: lock })
    }

    /// The address that a service had when it last ran, so that agents and clients find it again. If
    /// it had none, or that is taken, it gets another.
    fn public_address(&self, component: Component) -> Result<SocketAddr> {
        let path = self.path.join(format!("run/{component}.address"));
        if let Ok(Ok(former)) = fs::read_to_string(&path).map(|text| text.trim().parse()) {
            if port::claim(former) {
                return Ok(former);
            }
            eprintln!("warning: {former} is in use, so the {component} gets another address");
        }
        let address = port::free()?;
        secret::write(&path, &format!("{address}\n"))?;
        Ok(address)
    }

    /// The path of the config file through which clients use this control plane.
    pub fn config_path(&self) -> PathBuf {
        self.path.join("config.yaml")
    }
}

/// The running processes of a local control plane.
pub struct LocalControlPlane {
    /// What a client needs to call the services.
    pub config: Config,
    /// The private Postgres, unless the user gave a database.
    postgres: Option<Postgres>,
    services: Vec<Service>,
}

/// One running service, and what is needed to start it again.
struct Service {
    component: Component,
    launch: Launch,
    pid_file: PathBuf,
    process: Process,
    started: Instant,
}

impl Service {
    fn start(component: Component, launch: Launch, pid_file: PathBuf) -> Result<Self> {
        let process = launch.start()?;
        secret::write(&pid_file, &format!("{}\n", process.id))?;
        Ok(Self {
            component,
            launch,
            pid_file,
            process,
            started: Instant::now(),
        })
    }
}

impl LocalControlPlane {
    /// Starts Postgres, unless `database_url` is given, and the four services. It writes
    /// `config.yaml` only once every service answers.
    pub async fn start(state_dir: &StateDir, database_url: Option<String>) -> Result<Self> {
        _ = fs::remove_file(state_dir.config_path());
        fs::create_dir_all(state_dir.path.join("logs"))?;
        fs::create_dir_all(state_dir.path.join("run"))?;
        let (url, postgres) = match database_url {
            Some(url) => (url, None),
            None => {
                let postgres = Postgres::start(
                    &state_dir.path.join("postgres"),
                    state_dir.path.join("logs/postgres.log"),
                )
                .await?;
                (postgres.url.clone(), Some(postgres))
            }
        };

        // Check the database here, because the services would wait for it for ever, and would say
        // why only in their logs.
        let key_file = state_dir.path.join("key");
        secret::read_or_create(&key_file)?;
        skerry_runtime::check_database(&url, &read_secrets(&key_file)?).await?;

        let token_file = state_dir.path.join("token");
        let mut config = Config {
            token: secret::read_or_create(&token_file)?,
            ..Config::default()
        };
        let mut services = Vec::new();
        for component in Component::ALL {
            let public = state_dir.public_address(component)?.to_string();
            let internal = port::free()?.to_string();
            let log_file = state_dir.path.join(format!("logs/{component}.log"));
            let mut launch = Launch::new(std::env::current_exe()?, log_file)
                .args([
                    "serve",
                    component.name(),
                    "--listen",
                    &public,
                    "--internal-listen",
                    &internal,
                ])
                .option("--token-file", token_file.clone())
                .env("SKERRY_DATABASE_URL", &url)
                .stopped_by("TERM");
            if matches!(component, Component::Planner | Component::ClusterWatcher) {
                launch = launch.option("--key-file", key_file.clone());
            }
            let pid_file = state_dir.path.join(format!("run/{component}.pid"));
            services.push(Service::start(component, launch, pid_file)?);
            config.addresses.push(public);
        }
        for (service, address) in services.iter_mut().zip(&config.addresses) {
            let channel = skerry_api::client::endpoint(address, None)?.connect_lazy();
            service
                .process
                .until_ready(|| is_ready(channel.clone()))
                .await?;
        }
        secret::write(&state_dir.config_path(), &serde_saphyr::to_string(&config)?)?;
        Ok(Self {
            config,
            postgres,
            services,
        })
    }

    /// Restarts any service that exits, at most once a second. Returns an error if Postgres exits
    /// or a service cannot be started, and otherwise never returns.
    pub async fn supervise(&mut self) -> Result<()> {
        loop {
            let postgres_exit = async {
                let Some(Postgres { process, .. }) = &mut self.postgres else {
                    return std::future::pending().await;
                };
                _ = process.ended().await;
                process.failure("ended")
            };
            let service_exit = select_all(
                self.services
                    .iter_mut()
                    .map(|service| Box::pin(service.process.ended())),
            );
            let (status, index, _) = tokio::select! {
                error = postgres_exit => return Err(error),
                exit = service_exit => exit,
            };
            let status = status?;
            let Service {
                component,
                launch,
                pid_file,
                started,
                ..
            } = &self.services[index];
            eprintln!("The {component} ended ({status}); starting it again.");
            tokio::time::sleep(Duration::from_secs(1).saturating_sub(started.elapsed())).await;
            self.services[index] = Service::start(*component, launch.clone(), pid_file.clone())?;
        }
    }

    /// Stops the services, and then Postgres.
    pub async fn stop(&mut self) {
        join_all(
            self.services
                .iter_mut()
                .map(|service| service.process.stop()),
        )
        .await;
        for service in &self.services {
            _ = fs::remove_file(&service.pid_file);
        }
        if let Some(postgres) = &mut self.postgres {
            postgres.process.stop().await;
        }
    }
}
