//! A whole control plane on this machine: Postgres and the four services, each its own process.

use std::{
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures::future::{join_all, select_all};
use skerry_runtime::Component;
use skerry_sandbox::{Launch, Postgres, Process, port, secret};
use tokio::signal::unix::{SignalKind, signal};

use crate::{commands::serve, config::Config, session::is_ready};

/// A directory that only this process uses.
pub struct Home {
    pub path: PathBuf,
    _lock: File,
}

impl Home {
    pub fn claim(path: &Path) -> Result<Self> {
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

    pub fn config(&self) -> PathBuf {
        self.path.join("config.yaml")
    }
}

pub struct Plane {
    pub config: Config,
    postgres: Option<Postgres>,
    services: Vec<Service>,
}

struct Service {
    role: Component,
    launch: Launch,
    pid_file: PathBuf,
    process: Process,
    started: Instant,
}

impl Service {
    fn start(role: Component, launch: Launch, pid_file: PathBuf) -> Result<Self> {
        let process = launch.start()?;
        secret::write(&pid_file, &format!("{}\n", process.id))?;
        Ok(Self {
            role,
            launch,
            pid_file,
            process,
            started: Instant::now(),
        })
    }
}

impl Plane {
    /// Writes `config.yaml` once every service answers.
    pub async fn start(home: &Home, database_url: Option<String>) -> Result<Self> {
        let at = |name: &str| home.path.join(name);
        _ = fs::remove_file(home.config());
        ["logs", "run"]
            .into_iter()
            .try_for_each(|name| fs::create_dir_all(at(name)))?;
        let (url, postgres) = match database_url {
            Some(url) => (url, None),
            None => Postgres::start(&at("postgres"), at("logs/postgres.log"))
                .await
                .map(|p| (p.url.clone(), Some(p)))?,
        };
        // The services would wait for a database for ever, and say why only in their logs.
        secret::kept_in(&at("key"))?;
        skerry_runtime::check_database(&url, &serve::secrets(&at("key"))?).await?;

        let mut config = Config {
            addresses: Vec::new(),
            token: secret::kept_in(&at("token"))?,
            ..Config::default()
        };
        let mut services = Vec::new();
        for role in Component::ALL {
            let (public, internal) = (port::free()?.to_string(), port::free()?.to_string());
            let launch = Launch::new(std::env::current_exe()?, at(&format!("logs/{role}.log")))
                .args([
                    "serve",
                    role.name(),
                    "--listen",
                    &public,
                    "--internal-listen",
                    &internal,
                ])
                .option("--token-file", at("token"))
                .env("SKERRY_DATABASE_URL", &url)
                .stopped_by("TERM");
            let needs_key = matches!(role, Component::Planner | Component::ClusterWatcher);
            let launch = if needs_key {
                launch.option("--key-file", at("key"))
            } else {
                launch
            };
            services.push(Service::start(
                role,
                launch,
                at(&format!("run/{role}.pid")),
            )?);
            config.addresses.push(public);
        }
        for (service, address) in services.iter_mut().zip(&config.addresses) {
            let channel = skerry_api::client::endpoint(address, None)?.connect_lazy();
            service
                .process
                .until_ready(|| is_ready(channel.clone()))
                .await?;
        }
        secret::write(&home.config(), &serde_saphyr::to_string(&config)?)?;
        Ok(Self {
            config,
            postgres,
            services,
        })
    }

    /// Restarts any service that ends. Returns only if Postgres does.
    pub async fn supervise(&mut self) -> Result<()> {
        loop {
            let postgres = async {
                let Some(Postgres { process, .. }) = &mut self.postgres else {
                    return std::future::pending().await;
                };
                _ = process.ended().await;
                process.failure("ended")
            };
            let ended = select_all(
                self.services
                    .iter_mut()
                    .map(|service| Box::pin(service.process.ended())),
            );
            let (status, i) = tokio::select! {
                error = postgres => return Err(error),
                (status, i, _) = ended => (status?, i),
            };
            let Service {
                role,
                launch,
                pid_file,
                started,
                ..
            } = &self.services[i];
            eprintln!("The {role} ended ({status}); starting it again.");
            tokio::time::sleep(Duration::from_secs(1).saturating_sub(started.elapsed())).await;
            self.services[i] = Service::start(*role, launch.clone(), pid_file.clone())?;
        }
    }

    pub async fn stop(&mut self) {
        join_all(
            self.services
                .iter_mut()
                .map(|service| service.process.stop()),
        )
        .await;
        self.services
            .iter()
            .for_each(|service| _ = fs::remove_file(&service.pid_file));
        join_all(
            self.postgres
                .iter_mut()
                .map(|postgres| postgres.process.stop()),
        )
        .await;
    }
}

/// Completes on Ctrl-C or SIGTERM. Both are caught from the moment of this call.
pub fn interrupted() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
