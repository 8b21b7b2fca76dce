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
    home: PathBuf,
    replicas: usize,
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
        let seen = as_seen(home);
        let launch = |program: &str| launch(&programs.join(program), home, &log);
        if major.is_none() {
            // An interrupted initdb must not be taken for a database.
            _ = fs::remove_dir_all(home.join("new"));
            hand_over(home)?;
            let init = launch("initdb").option("--pgdata", seen.join("new"));
            let init = init.option("--pwfile", seen.join("password"));
            let settings = [
                "--username=skerry",
                "--auth=scram-sha-256",
                "--encoding=UTF8",
                "--locale=C",
            ];
            let mut init = init.args(settings).start()?;
            if !init.ended().await?.success() {
                return Err(init.failure("failed"));
            }
            fs::rename(home.join("new"), home.join("data"))?;
        }
        let address = port::free()?;
        let server = launch("postgres").option("-D", seen.join("data"));
        let server = server.args([
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-p",
            &address.port().to_string(),
        ]);
        let connections = format!("max_connections={}", 75 * replicas);
        let mut process = server
            .args(["-c", "shared_buffers=32MB", "-c", &connections])
            .start()?;
        let url = format!("postgres://skerry:{password}@{address}/postgres?sslmode=disable");
        process
            .until_ready(|| async { PgConnection::connect(&url).await.is_ok() })
            .await?;
        Ok(Self {
            url,
            process,
            home: home.into(),
            replicas,
        })
    }

    /// Copies this server into `home` with `pg_basebackup`, and starts the copy as a streaming standby.
    pub async fn start_standby(&self, home: &Path, log: PathBuf) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(home)?;
        let password = secret::kept_in(&self.home.join("password"))?;
        secret::write(&home.join("password"), &password)?;
        hand_over(home)?;
        let major = fs::read_to_string(self.home.join("data/PG_VERSION"))?;
        let port = self.url.parse::<PgConnectOptions>()?.get_port();
        // PATH may hold links to only some of the programs.
        let server = programs(Some(major.trim()))?
            .join("postgres")
            .canonicalize()?;
        let mut backup = launch(&server.with_file_name("pg_basebackup"), home, &log)
            .option("--pgdata", as_seen(home).join("data"))
            .option("--port", port.to_string())
            .args([
                "--host=127.0.0.1",
                "--username=skerry",
                "--write-recovery-conf",
                "--checkpoint=fast",
                "--no-sync",
            ])
            .env("PGPASSWORD", password)
            .start()?;
        if !backup.ended().await?.success() {
            return Err(backup.failure("failed"));
        }
        Self::start_for(home, log, self.replicas).await
    }
}

fn launch(program: &Path, home: &Path, log: &Path) -> Launch {
    let launch = Launch::new(program, log.into()).stopped_by("INT");
    if tools::is_root() {
        launch.for_user(NOBODY, home)
    } else {
        launch
    }
}

/// The path by which Postgres' programs reach `home`.
fn as_seen(home: &Path) -> &Path {
    if tools::is_root() {
        Path::new(GUEST_HOME)
    } else {
        home
    }
}

/// Gives a new server's directory and password to the user that it runs as.
fn hand_over(home: &Path) -> Result<()> {
    if tools::is_root() {
        for path in [home, &home.join("password")] {
            chown(path, Some(NOBODY), Some(NOBODY))?;
        }
    }
    Ok(())
}

/// Data opens only with the major version that made it.
fn programs(major: Option<&str>) -> Result<PathBuf> {
    let output = |program: &Path, argument| {
        Some(
            String::from_utf8(Command::new(program).arg(argument).output().ok()?.stdout)
                .ok()?
                .trim()
                .to_owned(),
        )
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
        (None, Some(major)) if !POSTGRES.spec.contains(&format!("={major}.")) => Package {
            spec: &format!("postgresql={major}"),
            ..POSTGRES
        }
        .install(),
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
        let server: PgConnectOptions = server_url
            .parse()
            .context("the database URL is not valid")?;
        let name = format!("skerry_{:x}", rand::random::<u64>());
        let database = Self {
            url: server.clone().database(&name).to_url_lossy().into(),
            server,
            name,
        };
        database
            .execute(format!("CREATE DATABASE {}", database.name))
            .await
            .context("cannot create a database")?;
        Ok(database)
    }

    pub async fn remove(self) -> Result<()> {
        self.execute(format!("DROP DATABASE {} WITH (FORCE)", self.name))
            .await
    }

    async fn execute(&self, statement: String) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(statement))
            .execute(&mut self.server.connect().await?)
            .await?;
        Ok(())
    }
}
