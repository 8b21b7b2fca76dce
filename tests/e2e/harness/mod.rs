//! The harness for end-to-end tests and benchmarks. It starts the Postgres and the three clusters
//! that all tests share, each on first use, and has the helpers for waiting and asserting.

pub mod agent;
pub mod authority;
pub mod browser;
pub mod changes;
pub mod collector;
pub mod container;
pub mod hub;
mod link;
pub mod manifests;
mod member;
pub mod observer;
pub mod pgbouncer;
pub mod pool;
mod process;
pub mod served;
pub mod session;
pub mod simulated;
mod skerry;
pub mod xds;

use std::{
    fmt::Debug,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, Once},
    thread,
    time::{Duration, Instant},
};

pub use link::Link;
pub use member::Member;
pub use process::{Daemon, finish, program};
pub use skerry::Skerry;
use skerry_sandbox::{Database, Members, Postgres, node};
use sqlx::{Connection, PgConnection};
use tokio::runtime::Runtime;

/// The tests are synchronous, and run their async calls here.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// The directory for all tests' files. It is emptied when a run starts, so logs stay after a run.
static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join(env!("CARGO_CRATE_NAME"));
    // Deleting the last run's databases takes long, and no test needs to wait for it.
    let discarded = scratch.with_extension("discarded");
    _ = fs::create_dir_all(&discarded);
    _ = fs::rename(&scratch, discarded.join(std::process::id().to_string()));
    thread::spawn(|| fs::remove_dir_all(discarded));
    scratch
});

/// The server that holds every test's database.
pub static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| {
    let home = scratch("postgres");
    RUNTIME.block_on(async {
        let postgres = Postgres::start_for(&home.join("server"), home.join("log"), 4)
            .await
            .unwrap();
        let pool = sqlx::PgPool::connect(&postgres.url).await.unwrap();
        // Each test leaves a database behind, and upkeep of those would cost more with every test.
        for statement in [
            "ALTER SYSTEM SET autovacuum = off",
            "ALTER SYSTEM SET checkpoint_timeout = '1h'",
            "ALTER SYSTEM SET max_wal_size = '4GB'",
            "SELECT pg_reload_conf()",
        ] {
            sqlx::raw_sql(statement).execute(&pool).await.unwrap();
        }
        pool.close().await;
        postgres
    })
});

/// The clusters `a`, `b` and `c`, with two large nodes each.
static MEMBERS: LazyLock<Members> = LazyLock::new(|| {
    RUNTIME.block_on(async {
        let members = Members::start_for_heavy_use(&scratch("members"), &["a", "b", "c"])
            .await
            .unwrap();
        for cluster in &members.clusters {
            for name in ["one", "two"] {
                // Tests leave their pods running, so the usual 110 would be taken before the last
                // test ran.
                let mut large = node(name, "64", "256Gi");
                large["status"]["capacity"]["pods"] = "2000".into();
                large["status"]["allocatable"]["pods"] = "2000".into();
                cluster.add_node(large).await.unwrap();
            }
        }
        members
    })
});

/// Creates a directory for one test's files, and returns its path.
pub fn scratch(name: &str) -> PathBuf {
    let directory = SCRATCH.join(name);
    fs::create_dir_all(&directory).unwrap();
    directory
}

/// Creates an empty database, and returns its URL.
pub fn database() -> String {
    let server = &POSTGRES.url;
    RUNTIME.block_on(Database::create(server)).unwrap().url
}

/// Creates a database that has Skerry's schema and an installation id of its own, and returns its
/// URL. Copying a schema costs less than migrating to it.
pub fn migrated_database() -> String {
    static TEMPLATE: LazyLock<Database> = LazyLock::new(|| {
        let server = &POSTGRES.url;
        RUNTIME.block_on(async {
            let template = Database::create(server).await.unwrap();
            let mut connection = PgConnection::connect(&template.url).await.unwrap();
            let migrations = sqlx::migrate!("../../migrations");
            migrations.run(&mut connection).await.unwrap();
            connection.close().await.unwrap();
            template
        })
    });
    let template = &*TEMPLATE;
    RUNTIME.block_on(async {
        let url = template.copy().await.unwrap().url;
        let mut connection = PgConnection::connect(&url).await.unwrap();
        let new_id =
            sqlx::raw_sql("UPDATE installation SET id = left(md5(current_database()), 12)");
        new_id.execute(&mut connection).await.unwrap();
        url
    })
}

/// Runs a gRPC call to its end, and returns the response's message.
pub fn call<T>(
    call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>,
) -> Result<T, tonic::Status> {
    RUNTIME.block_on(call).map(tonic::Response::into_inner)
}

/// The full path of a file, given its path from the root of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// Sets up the Python environment of the example clients, and returns the directory of its programs.
pub fn python_programs() -> PathBuf {
    static SET_UP: Once = Once::new();
    SET_UP.call_once(|| {
        finish(&mut Command::new(repository("examples/clients/setup")), "").unwrap();
    });
    repository("examples/clients/.venv/bin")
}

/// Installs the tests' npm packages, and returns the path of a file beside them.
pub fn node_file(path: &str) -> PathBuf {
    static SET_UP: Once = Once::new();
    let directory = repository("tests/e2e/node");
    SET_UP.call_once(|| {
        let mut npm = Command::new("npm");
        npm.args(["ci", "--no-audit", "--no-fund", "--prefer-offline"]);
        finish(npm.current_dir(&directory), "").unwrap();
    });
    directory.join(path)
}

/// Waits until `look` sees what is expected. The limit only ends a test that would never pass.
#[track_caller]
pub fn eventually<T: PartialEq<E> + Debug, E: Debug>(expected: E, mut look: impl FnMut() -> T) {
    let started = Instant::now();
    loop {
        let seen = look();
        if seen == expected {
            return;
        }
        assert!(
            started.elapsed() < Duration::from_secs(150),
            "expected {expected:?}, but still see {seen:?}"
        );
        // Most looks start a process, so a long wait looks less often.
        let pause = started.elapsed() / 4;
        thread::sleep(pause.clamp(Duration::from_millis(100), Duration::from_secs(1)));
    }
}

/// Asserts that `text` contains `expected`.
#[track_caller]
pub fn assert_says(text: impl AsRef<str>, expected: &str) {
    assert!(
        text.as_ref().contains(expected),
        "expected {expected:?} in:\n{}",
        text.as_ref()
    );
}
