//! Brings the schema up to date. Migrations run under an advisory lock, so any number of processes
//! may start at once.

use std::{io, time::Duration};

use sqlx::{Connection, PgConnection, postgres::PgConnectOptions};
use tokio::time::{sleep, timeout};

use crate::{
    Error, Result,
    db::pool::{Pool, require_primary},
};

/// The migrations that this release knows.
pub(crate) static MIGRATIONS: sqlx::migrate::Migrator = sqlx::migrate!("../../migrations");

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How often the server is asked whether it is still working on the migration.
const PROGRESS_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Runs the pending migrations on a connection of their own. A migration may take any time, so it
/// has no deadline. It is given up once the server is no longer working on it.
pub(crate) async fn run(options: &PgConnectOptions, pool: &Pool) -> Result<()> {
    let session = format!("skerry-migration-{:x}", rand::random::<u64>());
    let connecting = timeout(
        CONNECT_TIMEOUT,
        connect(options.clone().application_name(&session)),
    );
    let mut connection = connecting
        .await
        .map_err(|_| timed_out("no connection within 10 s"))??;
    // A newer release may have migrated further. Its migrations only add to the schema, so this
    // release can still run.
    let mut migrator = sqlx::migrate!("../../migrations");
    migrator.set_ignore_missing(true);
    tokio::select! {
        biased;
        migrated = migrator.run(&mut connection) => migrated?,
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

async fn connect(options: PgConnectOptions) -> sqlx::Result<PgConnection> {
    let mut connection = PgConnection::connect_with(&options).await?;
    require_primary(&mut connection).await?;
    Ok(connection)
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
