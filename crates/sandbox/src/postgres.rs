//! A private Postgres, and throwaway databases.

use std::{
    fs::{self, DirBuilder},
    os::unix::fs::{DirBuilderExt, chown},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection, postgres::PgConnectOptions};

use crate::{
    Launch, Process, port,
    process::GUEST_HOME,
    secret,
    tools::{self, POSTGRES, Package},
};

/// Postgres refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub url: String,
    pub process: Process,
}

impl Postgres {
    /// Starts the server whose data is in `home`, creating it on first use.
    pub async fn start(home: &Path, log: PathBuf) -> Result<Self> {
        Self::start_for(home, log, 1).await
    }

    /// The same, with connections for this many replicas of each service. Unused ones take memory too.
    pub async fn start_for(home: &Path, log: PathBuf, replicas: usize) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(home)?;
        let major = fs::read_to_string(home.join("data/PG_VERSION")).ok();
        let programs = programs(major.as_deref().map(str::trim))?;
        let password = secret::kept_in(&home.join("password"))?;
        let seen = if tools::is_root() { Path::new(GUEST_HOME) } else { home };
        let launch = |program: &str| {
            let launch = Launch::new(programs.join(program), log.clone()).stopped_by("INT");
            if tools::is_root() { launch.for_user(NOBODY, home) } else { launch }
        };
        if major.is_none() {
            // An interrupted initdb must not be taken for a database.
            _ = fs::remove_dir_all(home.join("new"));
            for path in [home, &home.join("password")].into_iter().filter(|_| tools::is_root()) {
                chown(path, Some(NOBODY), Some(NOBODY))?;
            }
            let init = launch("initdb").option("--pgdata", seen.join("new"));
            let init = init.option("--pwfile", seen.join("password"));
            let settings = ["--username=skerry", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"];
            let mut init = init.args(settings).start()?;
            if !init.ended().await?.success() {
                return Err(init.failure("failed"));
            }
            fs::rename(home.join("new"), home.join("data"))?;
        }
        let address = port::free()?;
        let server = launch("postgres").option("-D", seen.join("data"));
        let server = server.args(["-h", "127.0.0.1", "-k", "", "-p", &address.port().to_string()]);
        let connections = format!("max_connections={}", 75 * replicas);
        let mut process = server.args(["-c", "shared_buffers=32MB", "-c", &connections]).start()?;
        let url = format!("postgres://skerry:{password}@{address}/postgres?sslmode=disable");
        process.until_ready(|| async { PgConnection::connect(&url).await.is_ok() }).await?;
        Ok(Self { url, process })
    }
}

/// Data opens only with the major version that made it.
fn programs(major: Option<&str>) -> Result<PathBuf> {
    let output = |program: &Path, argument| {
        Some(String::from_utf8(Command::new(program).arg(argument).output().ok()?.stdout).ok()?.trim().to_owned())
    };
    let suits = |directory: &PathBuf| {
        let version = output(&directory.join("postgres"), "--version").unwrap_or_default();
        POSTGRES.is_in(directory)
            && (!tools::is_root() || tools::is_public(directory))
            && major.is_none_or(|major| version.contains(&format!(") {major}.")))
    };
    // Debian keeps the server's programs off PATH.
    let configured = output(Path::new("pg_config"), "--bindir").map(PathBuf::from);
    match (POSTGRES.search_path().chain(configured).find(suits), major) {
        (Some(directory), _) => Ok(directory),
        (None, Some(major)) if !POSTGRES.spec.contains(&format!("={major}.")) => {
            Package { spec: &format!("postgresql={major}"), ..POSTGRES }.install()
        }
        (None, _) => POSTGRES.install(),
    }
}

/// A new, empty database on some server.
pub struct Database {
    pub url: String,
    server: PgConnectOptions,
    name: String,
}

impl Database {
    pub async fn create(server_url: &str) -> Result<Self> {
        let server: PgConnectOptions = server_url.parse().context("the database URL is not valid")?;
        let name = format!("skerry_{:x}", rand::random::<u64>());
        let database = Self { url: server.clone().database(&name).to_url_lossy().into(), server, name };
        database.execute(format!("CREATE DATABASE {}", database.name)).await.context("cannot create a database")?;
        Ok(database)
    }

    pub async fn remove(self) -> Result<()> {
        self.execute(format!("DROP DATABASE {} WITH (FORCE)", self.name)).await
    }

    async fn execute(&self, statement: String) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut self.server.connect().await?).await?;
        Ok(())
    }
}
