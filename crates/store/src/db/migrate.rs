//! Brings the schema up to date. Each migration runs in a transaction that holds an advisory lock,
//! so any number of processes may start at once, even through a pooler.

use std::{io, time::Duration};

use sqlx::{Connection, PgConnection};
use tokio::time::{sleep, timeout};

use crate::{
    Error, Result,
    db::{pool::Pool, servers::Servers},
};

/// The oldest major version of Postgres on which the tests have passed.
const OLDEST_VERSION: u32 = 13;

/// The migrations that this release knows.
pub(crate) static MIGRATIONS: sqlx::migrate::Migrator = sqlx::migrate!("../../migrations");

const BEGIN_LOCKED: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0;
    SELECT pg_advisory_xact_lock(hashtext('skerry migrations'))";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How often the server is asked whether it is still working on the migration.
const PROGRESS_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Runs the pending migrations on a connection of their own. A migration may take any time, so it
/// has no deadline. It is given up once the server is no longer working on it.
pub(crate) async fn run(servers: &Servers, pool: &Pool) -> Result<()> {
    let session = format!("skerry-migration-{:x}", rand::random::<u64>());
    let (mut connection, _) = timeout(CONNECT_TIMEOUT, servers.connect())
        .await
        .map_err(|_| timed_out("no connection within 10 s"))??;
    if let Some(version) = connection.server_version_num()
        && version / 10_000 < OLDEST_VERSION
    {
        return Err(Error::PostgresTooOld(OLDEST_VERSION));
    }
    tokio::select! {
        biased;
        migrated = migrate(&mut connection, &session) => migrated?,
        () = until_abandoned(&session, pool) => {
            // The abandoned session would otherwise hold the lock, and block the next attempt.
            let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1";
            sqlx::query(end).bind(&session).execute(pool).await?;
            return Err(timed_out("the connection went silent during a migration"));
        }
    }
    _ = timeout(CONNECT_TIMEOUT, connection.close()).await;
    Ok(())
}

/// `session` is the name under which the server lists the connection.
async fn migrate(connection: &mut PgConnection, session: &str) -> Result<()> {
    sqlx::query("SELECT set_config('application_name', $1, false)")
        .bind(session)
        .execute(&mut *connection)
        .await?;
    let mut migrator = sqlx::migrate!("../../migrations");
    // sqlx's own lock lasts as long as the session, which a pooler keeps open.
    migrator.set_locking(false);
    // A newer release may have migrated further. Its migrations only add to the schema, so this
    // release can still run.
    migrator.set_ignore_missing(true);
    // Each commits by itself, so that it does not keep its tables locked during the next.
    for migration in MIGRATIONS.iter() {
        let mut transaction = connection.begin_with(BEGIN_LOCKED).await?;
        migrator
            .run_to(migration.version, &mut *transaction)
            .await?;
        transaction.commit().await?;
    }
    Ok(())
}

/// Completes once the server says that it has no such session, or has been waiting for its next
/// statement for long.
async fn until_abandoned(session: &str, pool: &Pool) {
    loop {
        sleep(PROGRESS_CHECK_INTERVAL).await;
        let is_working = sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = $1
                            AND (state NOT LIKE 'idle%' OR state_change > now() - interval '5 seconds'))",
        );
        if let Ok(false) = is_working.bind(session).fetch_one(pool).await {
            return;
        }
    }
}

fn timed_out(message: &str) -> Error {
    Error::Database(io::Error::new(io::ErrorKind::TimedOut, message).into())
}
