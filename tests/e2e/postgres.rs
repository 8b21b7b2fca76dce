//! Tests of what callers see while Postgres fails over, is full, or refuses a transaction.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use prost::Message;
use serde_json::json;
use skerry_api::{client::Client, v1};
use skerry_sandbox::Postgres;
use skerry_store::Store;
use tokio::task::JoinSet;
use tonic::{Code, Status};

use crate::harness::{manifests::*, pgbouncer::PgBouncer, served::*, session::*, *};

async fn create_policy(client: &Client, name: &str) -> Result<(), Status> {
    let policy = Some(v1::Policy {
        name: format!("namespaces/load/policies/{name}"),
        ..Default::default()
    });
    let request = v1::UpdatePolicyRequest {
        policy,
        allow_missing: true,
        ..Default::default()
    };
    client.policies().update_policy(request).await.map(drop)
}

/// The answers that the test's clients have had to their writes.
#[derive(Default)]
struct Answers {
    acknowledged: Vec<String>,
    /// Errors that do not tell a client to try again.
    wrong: Vec<String>,
}

/// More writers than a replica has connections for calls, each creating one policy after another.
struct Load {
    answers: Arc<Mutex<Answers>>,
    _writers: JoinSet<()>,
}

impl Load {
    const WRITERS: usize = 10;

    fn start(client: &Client) -> Self {
        let answers = Arc::<Mutex<Answers>>::default();
        let mut writers = JoinSet::new();
        for writer in 0..Self::WRITERS {
            let client = client.clone();
            let answers = answers.clone();
            let write = async move {
                for number in 0.. {
                    let name = format!("w{writer}-{number}");
                    match create_policy(&client, &name).await {
                        Ok(()) => answers.lock().unwrap().acknowledged.push(name),
                        Err(status) if status.code() == Code::Unavailable => {}
                        Err(status) => answers.lock().unwrap().wrong.push(status.to_string()),
                    }
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            };
            writers.spawn_on(write, RUNTIME.handle());
        }
        Self {
            answers,
            _writers: writers,
        }
    }

    /// Waits until every writer has had a write acknowledged that it began from now on.
    fn await_progress(&self) {
        let before = self.answers.lock().unwrap().acknowledged.len();
        eventually(true, || {
            let answers = self.answers.lock().unwrap();
            (0..Self::WRITERS).all(|writer| {
                let own = format!("w{writer}-");
                answers.acknowledged[before..]
                    .iter()
                    .filter(|name| name.starts_with(&own))
                    .count()
                    > 1
            })
        });
    }

    fn assert_nothing_is_lost(self, skerry: &Skerry) {
        let answers = std::mem::take(&mut *self.answers.lock().unwrap());
        drop(self);
        assert_eq!(answers.wrong, Vec::<String>::new());
        let stored = skerry.json("get policies -n load").to_string();
        let lost = answers
            .acknowledged
            .iter()
            .filter(|name| !stored.contains(&format!("/policies/{name}\"")));
        assert_eq!(lost.collect::<Vec<_>>(), Vec::<&String>::new());
    }
}

#[test]
fn calls_and_work_go_on_after_postgres_stalls_and_its_open_connections_go_silent() {
    let direct = database();
    let link = Link::to(&direct);
    let skerry = Skerry::bare("silent", link.url(&direct));
    let served = skerry.serve_all("");
    skerry.join("a", "");
    let load = Load::start(&skerry.client());
    load.await_progress();

    link.hang();
    thread::sleep(Duration::from_secs(3));
    link.move_to(&direct);
    let moved = Instant::now();
    load.await_progress();
    eprintln!(
        "every writer was served again {:.1?} after the connections went silent",
        moved.elapsed()
    );

    eventually(Some(200), || served.probe("readyz"));
    load.assert_nothing_is_lost(&skerry);
    skerry.apply("web", &[deployment("web", 1)]);
}

#[test]
fn a_standby_that_is_promoted_under_load_has_every_acknowledged_write_and_takes_more() {
    let home = scratch("promoted-postgres");
    let mut primary = RUNTIME
        .block_on(Postgres::start(
            &home.join("primary"),
            home.join("primary.log"),
        ))
        .unwrap();
    let standby = RUNTIME
        .block_on(primary.start_standby(&home.join("standby"), home.join("standby.log")))
        .unwrap();
    // With this setting, the standby has received every write that is acknowledged.
    let mut on_primary = Session::open(&primary.url);
    on_primary.run("ALTER SYSTEM SET synchronous_standby_names = '*'");
    on_primary.run("SELECT pg_reload_conf()");
    eventually(1, || {
        on_primary.count("SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'")
    });

    let link = Link::to(&primary.url);
    let skerry = Skerry::bare("promoted", link.url(&primary.url));
    let served = skerry.serve_all("");
    skerry.join("a", "");
    let load = Load::start(&skerry.client());
    load.await_progress();

    // The address moves before the standby is promoted.
    link.move_to(&standby.url);
    RUNTIME.block_on(primary.process.stop());
    eventually(Some(503), || served.probe("readyz"));
    let mut on_standby = Session::open(&standby.url);
    let promoted = Instant::now();
    on_standby.run("SELECT pg_promote()");
    load.await_progress();
    eprintln!(
        "every writer was served again {:.1?} after the promotion began",
        promoted.elapsed()
    );
    eventually(Some(200), || served.probe("readyz"));

    // A primary that is being demoted turns read-only under its open connections.
    on_standby.run("SET default_transaction_read_only = off");
    on_standby.run("ALTER SYSTEM SET default_transaction_read_only = on");
    on_standby.run("SELECT pg_reload_conf()");
    eventually(true, || served.log().contains("SQLSTATE 25006"));
    on_standby.run("ALTER SYSTEM RESET default_transaction_read_only");
    on_standby.run("SELECT pg_reload_conf()");
    load.await_progress();

    load.assert_nothing_is_lost(&skerry);
    skerry.apply("web", &[deployment("web", 1)]);
}

#[test]
fn through_pgbouncer_services_start_together_and_outlast_its_restart_and_a_silent_server() {
    let direct = database();
    let link = Link::to(&direct);
    let mut pooler = PgBouncer::start(&link.url(&direct), &scratch("pooled"));
    let skerry = Skerry::bare("pooled", pooler.url.clone());
    let listening = skerry.launch(&format!("all --database-listen-url {}", link.url(&direct)));
    let deaf = skerry.launch("status-aggregator");
    for replica in [&listening, &deaf] {
        eventually(Some(200), || replica.probe("readyz"));
    }
    skerry.point_at([&deaf]);
    assert_says(skerry.ok("doctor"), "give --database-listen-url");
    skerry.point_at([&listening]);
    eventually(false, || skerry.ok("doctor").contains("notifications"));
    skerry.join("a", "");
    let load = Load::start(&skerry.client());
    load.await_progress();

    pooler.restart();
    load.await_progress();
    link.move_to(&direct);
    let moved = Instant::now();
    load.await_progress();
    eprintln!(
        "through PgBouncer, every writer was served again after {:.1?}",
        moved.elapsed()
    );

    load.assert_nothing_is_lost(&skerry);
    skerry.apply("web", &[deployment("web", 1)]);
}

#[test]
fn on_the_oldest_postgres_reads_come_from_a_standby_and_a_url_of_several_hosts_follows_a_promotion()
{
    let home = scratch("hosts-postgres");
    let mut primary = RUNTIME
        .block_on(Postgres::start_oldest(
            &home.join("primary"),
            home.join("primary.log"),
        ))
        .unwrap();
    let standby = RUNTIME
        .block_on(primary.start_standby(&home.join("standby"), home.join("standby.log")))
        .unwrap();
    let silent = Link::to(&primary.url);
    silent.hang();
    let host = |url: &str| url.split(['@', '/']).nth(3).unwrap().to_owned();
    let hosts = [&silent.url(&primary.url), &standby.url, &primary.url].map(|url| host(url));
    let url = primary.url.replace(&hosts[2], &hosts.join(",")) + "&target_session_attrs=read-write";
    let skerry = Skerry::bare("hosts", url);
    let worker = skerry.serve_all("");
    skerry.join("a", "");
    skerry.apply("web", &[deployment("web", 1)]);
    assert_says(skerry.ok("doctor"), "Postgres 13.");

    let reader = skerry.serve(&format!(
        "planner --read-only --database-standby-url {}",
        standby.url
    ));
    let read = |app: &str| {
        let path = format!("/v1/namespaces/hosts/applications/{app}");
        get_json(&reader.public, &path, &skerry.token()).1
    };
    let from_standby = || reader.metric("skerry_standby_reads_total{source=\"standby\"}");
    let await_standby = || {
        let before = from_standby();
        eventually(true, || {
            read("web")["uid"].is_string() && from_standby() > before
        });
    };
    await_standby();

    let mut on_standby = Session::open(&standby.url);
    on_standby.run("SELECT pg_wal_replay_pause()");
    skerry.try_apply("new", &[config_map("new", "1")]).unwrap();
    assert_eq!(
        read("new")["revision"],
        "1",
        "only the primary says that there is no such thing"
    );
    skerry.point_at([&reader]);
    skerry.ok("scale web --replicas 2");
    assert_eq!(
        skerry.json("get application web")["workloads"][0]["replicas"],
        2,
        "the command line reads its own writes"
    );
    skerry.point_at([&worker]);
    eventually(json!(2), || read("web")["workloads"][0]["replicas"].take());
    on_standby.run("SELECT pg_wal_replay_resume()");
    await_standby();

    let load = Load::start(&skerry.client());
    load.await_progress();
    // A primary that is stopped in order sends its standbys all that it has.
    RUNTIME.block_on(primary.process.stop());
    eventually(Some(503), || worker.probe("readyz"));
    let probe = format!("probe {}", worker.public);
    assert_says(skerry.run(&probe, "").unwrap_err(), "is not ready");
    on_standby.run("SELECT pg_promote()");
    load.await_progress();
    load.assert_nothing_is_lost(&skerry);
    eventually(true, || skerry.run(&probe, "").is_ok());
    skerry.ok("scale web --replicas 3 --wait --timeout 150s");
    eventually(json!(3), || read("web")["workloads"][0]["replicas"].take());
}

#[test]
fn a_start_whose_connection_goes_silent_while_it_migrates_gives_up_and_frees_the_lock() {
    let direct = database();
    RUNTIME.block_on(Store::open(&direct)).unwrap();
    let mut blocker = Session::open(&direct);
    blocker.run("BEGIN; LOCK _sqlx_migrations");
    let link = Link::to(&direct);
    let url = link.url(&direct);
    let opening = thread::spawn(move || RUNTIME.block_on(Store::open(&url)).map(drop));
    let mut observer = Session::open(&direct);
    eventually(1, || observer.count(WAITING_FOR_LOCKS));

    link.move_to(&direct);
    blocker.run("COMMIT");
    eventually(true, || opening.is_finished());
    assert!(opening.join().unwrap().unwrap_err().is_outage());
    eventually(0, || {
        observer.count(
            "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database
             WHERE locktype = 'advisory' AND datname = current_database()",
        )
    });
}

#[test]
fn a_service_waits_at_start_for_a_connection_to_spare() {
    let mut url = reqwest::Url::parse(&database()).unwrap();
    let mut admin = Session::open(url.as_str());
    let name = url.path()[1..].to_owned();
    admin.run(&format!(
        "CREATE ROLE {name} LOGIN PASSWORD 'secret' CONNECTION LIMIT 0"
    ));
    admin.run(&format!("GRANT ALL ON SCHEMA public TO {name}"));
    url.set_username(&name).unwrap();
    url.set_password(Some("secret")).unwrap();

    let mut served = Skerry::bare("full", url.into()).launch("planner");
    eventually(true, || served.log().contains("too many connections"));
    admin.run(&format!("ALTER ROLE {name} CONNECTION LIMIT 20"));
    eventually(Some(200), || {
        assert!(
            served.daemon.0.try_wait().unwrap().is_none(),
            "{}",
            served.log()
        );
        served.probe("readyz")
    });
}

#[test]
fn an_apply_that_changes_its_policy_takes_turns_with_a_scale() {
    let skerry = Skerry::bare("turns", database());
    let _served = skerry.serve_all("");
    skerry
        .try_apply("web", &[deployment("web", 1), only(&["a"])])
        .unwrap();

    // This does what a scale does, and stops between its two locks until the apply is waiting.
    let mut scale = Session::open(skerry.database.as_ref().unwrap());
    scale.run(
        "BEGIN; SELECT pg_advisory_xact_lock(hashtext('applications'), hashtext('turns/web'))",
    );
    thread::scope(|scope| {
        let mut scale = scale;
        let apply = scope.spawn(|| skerry.try_apply("web", &[deployment("web", 1), only(&["b"])]));
        eventually(1, || skerry.count(WAITING_FOR_LOCKS));
        scale.run(
            "SELECT FROM applications WHERE id = 'turns/web' FOR NO KEY UPDATE NOWAIT; COMMIT",
        );
        assert_says(apply.join().unwrap().unwrap(), "policy rules changed");
    });
}

#[test]
fn a_conflict_is_retried_a_lasting_error_is_internal_and_a_passed_deadline_says_so() {
    let skerry = Skerry::bare("sqlstates", database());
    // The second replica forwards its calls to the first.
    let replicas = [skerry.serve("planner"), skerry.serve("reconciler")];
    skerry.point_at(&replicas[1..]);
    let mut session = Session::open(skerry.database.as_ref().unwrap());
    session.run(
        "CREATE SEQUENCE attempts;
         CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             CASE nextval('attempts')
                 WHEN 1 THEN RAISE deadlock_detected;
                 WHEN 2 THEN RAISE serialization_failure;
                 WHEN 3 THEN RETURN NEW;
                 ELSE RAISE disk_full USING MESSAGE = 'No space left on device';
             END CASE;
         END $$;
         CREATE TRIGGER fail BEFORE INSERT ON policies FOR EACH ROW EXECUTE FUNCTION fail()",
    );
    eventually(true, || skerry.run("get policies", "").is_ok());
    RUNTIME
        .block_on(create_policy(&skerry.client(), "first"))
        .unwrap();
    assert_eq!(
        RUNTIME
            .block_on(create_policy(&skerry.client(), "second"))
            .unwrap_err()
            .code(),
        Code::Internal
    );
    let said = skerry
        .run("policy apply -f -", &policy(json!({})).to_string())
        .unwrap_err();
    assert_says(said, "No space left on device (SQLSTATE 53100)");
    assert_eq!(
        session.count("SELECT last_value FROM attempts"),
        5,
        "the command line tries once"
    );

    // Over gRPC-Web, since a tonic client would end the call by itself.
    session.run("BEGIN; LOCK policies");
    let message = v1::ListPoliciesRequest::default().encode_to_vec();
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    for replica in &replicas {
        let list = request(
            http::Method::POST,
            &replica.public,
            "/skerry.v1.PolicyService/ListPolicies",
            &skerry.token(),
        );
        let list = list
            .header("content-type", "application/grpc-web")
            .header("grpc-timeout", "200m");
        let answer = RUNTIME
            .block_on(async { list.body(framed.clone()).send().await })
            .unwrap();
        assert_eq!(
            Code::from_bytes(answer.headers()["grpc-status"].as_bytes()),
            Code::DeadlineExceeded
        );
    }
}
