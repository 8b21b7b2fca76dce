//! Runs a private Postgres server, and creates throwaway databases on any server.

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
    process::INHERITED_HOME,
    secret,
    tools::{self, POSTGRES, Package},
};

/// The user that Postgres runs as when this process is root, because Postgres refuses to run as
/// root.
const NOBODY: u32 = 65534;

/// A running Postgres server on loopback. Dropping it stops the server.
pub struct Postgres {
    pub url: String,
    pub process: Process,
    home: PathBuf,
    /// How many replicas of each service the server has connections for.
    replicas: usize,
}

impl Postgres {
    /// Starts the server whose data is in `home`, creating it on first use.
    pub async fn start(home: &Path, log: PathBuf) -> Result<Self> {
        Self::start_for(home, log, 1).await
    }

    /// Like [`Self::start`], with enough connections for this many replicas of each service. Unused
    /// connections take memory too.
    pub async fn start_for(home: &Path, log: PathBuf, replicas: usize) -> Result<Self> {
        Self::start_version(home, log, replicas, None).await
    }

    /// Like [`Self::start`], with the oldest version that Skerry works with.
    pub async fn start_oldest(home: &Path, log: PathBuf) -> Result<Self> {
        Self::start_version(home, log, 1, Some("13")).await
    }

    /// `wanted` is the major version of a new server.
    async fn start_version(
        home: &Path,
        log: PathBuf,
        replicas: usize,
        wanted: Option<&str>,
    ) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(home)?;
        let major = fs::read_to_string(home.join("data/PG_VERSION")).ok();
        let programs = locate_programs(major.as_deref().map(str::trim).or(wanted))?;
        let password = secret::read_or_create(&home.join("password"))?;
        let server_home = path_for_postgres(home);
        let launch = |program: &str| launch(&programs.join(program), home, &log);
        if major.is_none() {
            // An interrupted initdb must not be taken for a database.
            _ = fs::remove_dir_all(home.join("new"));
            give_to_postgres_user(home)?;
            let init = launch("initdb").option("--pgdata", server_home.join("new"));
            let init = init.option("--pwfile", server_home.join("password"));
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
        let server = launch("postgres").option("-D", server_home.join("data"));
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

    /// Copies this server into `home` with `pg_basebackup`, and starts the copy as a streaming
    /// standby.
    pub async fn start_standby(&self, home: &Path, log: PathBuf) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(home)?;
        let password = secret::read_or_create(&self.home.join("password"))?;
        secret::write(&home.join("password"), &password)?;
        give_to_postgres_user(home)?;
        let major = fs::read_to_string(self.home.join("data/PG_VERSION"))?;
        let port = self.url.parse::<PgConnectOptions>()?.get_port();
        // PATH may hold links to only some of the programs.
        let server = locate_programs(Some(major.trim()))?
            .join("postgres")
            .canonicalize()?;
        let mut backup = launch(&server.with_file_name("pg_basebackup"), home, &log)
            .option("--pgdata", path_for_postgres(home).join("data"))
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

/// Prepares to run one of Postgres' programs, as an unprivileged user if this process is root.
fn launch(program: &Path, home: &Path, log: &Path) -> Launch {
    let launch = Launch::new(program, log.into()).stopped_by("INT");
    if tools::is_root() {
        launch.for_user(NOBODY, home)
    } else {
        launch
    }
}

/// The path by which Postgres' programs open `home`.
fn path_for_postgres(home: &Path) -> &Path {
    if tools::is_root() {
        Path::new(INHERITED_HOME)
    } else {
        home
    }
}

/// Gives a new server's directory and password to the user that it runs as.
fn give_to_postgres_user(home: &Path) -> Result<()> {
    if tools::is_root() {
        for path in [home, &home.join("password")] {
            chown(path, Some(NOBODY), Some(NOBODY))?;
        }
    }
    Ok(())
}

/// What a program prints when it is given one argument, or `None` if it cannot be run.
fn output(program: &Path, argument: &str) -> Option<String> {
    let output = Command::new(program).arg(argument).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    Some(text.trim().to_owned())
}

/// Finds or installs Postgres' programs, and returns their directory. `major` is the version of
/// existing data, which only that major version can open.
fn locate_programs(major: Option<&str>) -> Result<PathBuf> {
    let is_usable = |directory: &PathBuf| {
        let version = output(&directory.join("postgres"), "--version").unwrap_or_default();
        POSTGRES.is_in(directory)
            && (!tools::is_root() || tools::is_world_traversable(directory))
            && major.is_none_or(|major| version.contains(&format!(") {major}.")))
    };
    // Debian keeps the server's programs off PATH.
    let configured = output(Path::new("pg_config"), "--bindir").map(PathBuf::from);
    if let Some(directory) = POSTGRES.search_path().chain(configured).find(is_usable) {
        return Ok(directory);
    }
    if let Some(major) = major
        && !POSTGRES.spec.contains(&format!("={major}."))
    {
        let spec = format!("postgresql={major}");
        let package = Package {
            spec: &spec,
            ..POSTGRES
        };
        return package.install();
    }
    POSTGRES.install()
}

/// A new, empty database on some server.
pub struct Database {
    pub url: String,
    server: PgConnectOptions,
    name: String,
}

impl Database {
    pub async fn create(server_url: &str) -> Result<Self> {
        Self::create_from(server_url, "template1").await
    }

    /// Creates a copy of this database, to which nothing may be connected.
    pub async fn copy(&self) -> Result<Self> {
        Self::create_from(self.server.to_url_lossy().as_str(), &self.name).await
    }

    async fn create_from(server_url: &str, template: &str) -> Result<Self> {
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
            .execute(format!(
                "CREATE DATABASE {} TEMPLATE {template}",
                database.name
            ))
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
