//! A fault-injection test. Three replicas of every service handle steady changes while processes
//! die and stall, Postgres restarts and a member is cut off. `SKERRY_FAULT_ROUNDS` repeats the
//! faults, and then also limits each takeover to 15 s. The replicas reach Postgres through
//! PgBouncer, unless `SKERRY_FAULT_DIRECT` is set.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::{WatchStreamExt, watcher};
use rustix::process::Signal;
use skerry_api::{client::Client, v1};
use skerry_model::{ClusterName, names::shard::Shard};
use skerry_sandbox::Postgres;
use tokio::task::JoinSet;

use crate::harness::{manifests::*, observer::CLUSTERS, pgbouncer::PgBouncer, served::*, *};

const APPS: usize = 8;

/// What the test's writers and watchers have seen so far.
#[derive(Default)]
struct Record {
    /// Every replica's public address.
    addresses: Vec<String>,
    /// How many calls were made, to send each to the next replica.
    turn: usize,
    /// By application: the last value that was acknowledged, and the generation that it made.
    acknowledged: BTreeMap<String, (u64, i64)>,
    /// The value that each member holds, by cluster and application, as read from the member.
    held: BTreeMap<(&'static str, String), u64>,
    /// Each placement's generation, as a watching client has it.
    watched: BTreeMap<String, i64>,
    /// How often the watch had to list everything again.
    resets: usize,
    /// A message for each time that a value or a generation went back.
    regressions: Vec<String>,
}

/// A handle on the test's shared `Record`, with the token that its clients use.
#[derive(Clone)]
struct Run {
    token: String,
    record: Arc<Mutex<Record>>,
}

impl Run {
    fn with<T>(&self, look: impl FnOnce(&mut Record) -> T) -> T {
        look(&mut self.record.lock().unwrap())
    }

    fn any_replica(&self) -> Client {
        self.with(|record| {
            record.turn += 1;
            client(
                &record.addresses[record.turn % record.addresses.len()],
                &self.token,
            )
        })
    }

    async fn retrying<T>(&self, call: impl AsyncFn(Client) -> Result<T, tonic::Status>) -> T {
        loop {
            match call(self.any_replica()).await {
                Ok(answer) => return answer,
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// Counts one application's value up, and creates and deletes others beside it.
    async fn change(&self, app: String, stop: &AtomicBool) {
        for value in 1.. {
            if stop.load(Relaxed) {
                break;
            }
            let objects = [config_map(&app, &value.to_string()), deployment(&app, 3)];
            let applied = self
                .retrying(async |client| {
                    simulated::apply(&client, &format!("faults/{app}"), &objects).await
                })
                .await;
            self.with(|record| {
                record
                    .acknowledged
                    .insert(app.clone(), (value, applied.generation))
            });
            if value % 8 == 0 {
                let brief = format!("brief-{app}-{value}");
                let made = self
                    .retrying(async |client| {
                        simulated::apply(
                            &client,
                            &format!("faults/{brief}"),
                            &[config_map(&brief, "0")],
                        )
                        .await
                    })
                    .await;
                tokio::time::sleep(Duration::from_millis(500)).await;
                let request = v1::DeleteApplicationRequest {
                    name: made.name,
                    allow_missing: true,
                    ..Default::default()
                };
                self.retrying(async |client| {
                    client
                        .applications()
                        .delete_application(request.clone())
                        .await
                })
                .await;
            }
            tokio::time::sleep(Duration::from_millis(700)).await;
        }
    }

    async fn observe(self, cluster: &'static str, maps: kube::Api<ConfigMap>) {
        let mut seen = watcher(
            maps,
            watcher::Config::default().labels("skerry.dev/installation"),
        )
        .default_backoff()
        .applied_objects()
        .boxed();
        while let Some(map) = seen.next().await {
            let Ok(map) = map else { continue };
            let app = map.metadata.name.unwrap();
            let value = map.data.unwrap()["key"].parse().unwrap();
            self.with(
                |record| match record.held.insert((cluster, app.clone()), value) {
                    Some(former) if former > value => record.regressions.push(format!(
                        "{app} in {cluster} went from {former} back to {value}"
                    )),
                    _ => {}
                },
            );
        }
    }

    async fn watch(self) {
        let mut cursor = String::new();
        loop {
            let request = v1::WatchPlacementsRequest {
                cursor: cursor.clone(),
                ..Default::default()
            };
            let Ok(stream) = self
                .any_replica()
                .placements()
                .watch_placements(request)
                .await
            else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let mut stream = stream.into_inner();
            while let Ok(Some(batch)) = stream.message().await {
                let position = batch.position.unwrap();
                self.with(|record| {
                    if position.reset {
                        record.watched.clear();
                        record.resets += 1;
                    }
                    for name in &batch.removed {
                        record.watched.remove(name);
                    }
                    for v1::Placement {
                        name, generation, ..
                    } in batch.placements
                    {
                        if record.watched.insert(name.clone(), generation) > Some(generation) {
                            record
                                .regressions
                                .push(format!("the watch took {name} back to {generation}"));
                        }
                    }
                });
                cursor = position.cursor;
            }
        }
    }

    /// Waits until a change made from now on is in these members, in the watch and in the status,
    /// for every application.
    fn await_progress(&self, clusters: &[&'static str]) {
        let start = self.with(|record| record.acknowledged.clone());
        eventually(Vec::<String>::new(), || {
            let listed = RUNTIME.block_on(self.retrying(async |client| {
                client
                    .statuses()
                    .list_statuses(v1::ListStatusesRequest::default())
                    .await
            }));
            let mut behind = Vec::new();
            for app in (0..APPS).map(|i| format!("app-{i}")) {
                let (value, generation) = start.get(&app).copied().unwrap_or_default();
                let name = format!("namespaces/faults/applications/{app}");
                let status = listed
                    .get_ref()
                    .statuses
                    .iter()
                    .find(|status| status.name == format!("{name}/status"));
                let said = status
                    .map(|status| status.message.as_str())
                    .unwrap_or_default();
                let mut expect = |place: &str, is_past: bool| {
                    if !is_past {
                        behind.push(format!("{app} in {place} ({said})"));
                    }
                };
                expect(
                    "the status",
                    status.is_some_and(|status| status.generation > generation + 1),
                );
                self.with(|record| {
                    expect(
                        "the watch",
                        record.watched.get(&format!("{name}/placement")) > Some(&(generation + 1)),
                    );
                    for cluster in clusters {
                        expect(
                            cluster,
                            record.held.get(&(cluster, app.clone())) > Some(&(value + 1)),
                        );
                    }
                });
            }
            behind
        });
    }
}

/// Stops the writers even if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Points the clients at `replicas`, and waits until each holds its third of the shards.
fn await_balanced(skerry: &Skerry, run: &Run, replicas: &[Served]) {
    skerry.point_at(replicas);
    run.with(|record| {
        record.addresses = replicas
            .iter()
            .map(|replica| replica.public.clone())
            .collect();
    });
    eventually(true, || {
        replicas
            .iter()
            .all(|replica| (21..=22).contains(&replica.metric("skerry_shards")))
    });
}

/// For each service, the index of the replica that holds the shard of one of the clusters.
fn pick_victims(skerry: &Skerry, replicas: &[Served], round: usize) -> [usize; 4] {
    let shard = Shard::from(&CLUSTERS[round % 3].parse::<ClusterName>().unwrap());
    SERVICES
        .map(|service| skerry.holders(service))
        .map(|holders| {
            replicas
                .iter()
                .position(|replica| replica.internal == holders[&shard])
                .unwrap()
        })
}

/// Checks that every acknowledged change is in every member and in the watch, and that nothing ever
/// went back to an earlier value.
fn assert_nothing_lost(skerry: &Skerry, run: &Run, rounds: Option<usize>) {
    let acknowledged = run.with(|record| record.acknowledged.clone());
    let expected = acknowledged
        .keys()
        .map(|app| format!("configmap/{app}\n"))
        .collect::<Vec<_>>()
        .concat();
    for cluster in CLUSTERS {
        eventually(expected.clone(), || {
            skerry
                .member(cluster)
                .kubectl("get configmaps -l skerry.dev/installation -o name")
        });
        for (app, (value, _)) in &acknowledged {
            eventually(Some(*value), || {
                run.with(|record| record.held.get(&(cluster, app.clone())).copied())
            });
        }
    }
    let placements = acknowledged.iter().map(|(app, (_, generation))| {
        (
            format!("namespaces/faults/applications/{app}/placement"),
            *generation,
        )
    });
    eventually(placements.collect::<BTreeMap<_, _>>(), || {
        run.with(|record| record.watched.clone())
    });
    eventually(
        serde_json::json!([{"state": "STATE_READY", "applications": APPS}]),
        || skerry.json("status")["states"].clone(),
    );
    assert_eq!(
        run.with(|record| record.regressions.clone()),
        Vec::<String>::new()
    );
    assert_eq!(
        run.with(|record| record.resets),
        1 + rounds.unwrap_or(1),
        "only a restart of Postgres makes a watch list again"
    );
    eprintln!(
        "{} changes were acknowledged",
        acknowledged.values().map(|(value, _)| value).sum::<u64>()
    );
}

#[test]
fn nothing_is_lost_or_undone_while_replicas_die_and_stall_postgres_restarts_and_a_member_is_cut_off()
 {
    let home = scratch("faults-postgres");
    let rounds = std::env::var("SKERRY_FAULT_ROUNDS")
        .map(|text| text.parse::<usize>().unwrap())
        .ok();
    let mut postgres = RUNTIME
        .block_on(Postgres::start_for(
            &home.join("server"),
            home.join("log"),
            4,
        ))
        .unwrap();
    let skerry = Skerry::bare("faults", postgres.url.clone());
    let pooler = PgBouncer::start(&postgres.url, &home);
    let direct = postgres.url.clone();
    let serve = |service: &str| match std::env::var_os("SKERRY_FAULT_DIRECT") {
        Some(_) => skerry.serve(service),
        None => skerry.serve(&format!(
            "{service} --database-url {} --database-listen-url {}",
            pooler.url, direct
        )),
    };
    let mut replicas: Vec<_> = SERVICES
        .iter()
        .cycle()
        .take(12)
        .map(|service| serve(service))
        .collect();
    let run = Run {
        token: skerry.token(),
        record: Arc::default(),
    };
    await_balanced(&skerry, &run, &replicas);
    for cluster in ["a", "b"] {
        skerry.join(cluster, "");
    }
    let link = Link::join(&skerry, "c");
    let stop = AtomicBool::new(false);
    let mut tasks = JoinSet::new();
    for cluster in CLUSTERS {
        let maps = kube::Api::namespaced(skerry.member(cluster).cluster.client.clone(), "faults");
        tasks.spawn_on(run.clone().observe(cluster, maps), RUNTIME.handle());
    }
    tasks.spawn_on(run.clone().watch(), RUNTIME.handle());

    thread::scope(|scope| {
        let _stop = Stop(&stop);
        let writers = (0..APPS).map(|i| run.change(format!("app-{i}"), &stop));
        scope.spawn(move || {
            let limit = Duration::from_secs(600 * rounds.unwrap_or(1) as u64);
            RUNTIME.block_on(async {
                tokio::time::timeout(limit, futures::future::join_all(writers)).await
            })
        });
        run.await_progress(&CLUSTERS);
        for round in 0..rounds.unwrap_or(1) {
            let dead = pick_victims(&skerry, &replicas, round);
            let died = Instant::now();
            for i in dead {
                replicas[i].signal(Signal::KILL);
            }
            run.await_progress(&CLUSTERS);
            eprintln!(
                "round {round}: changes flowed again {:.1?} after four deaths",
                died.elapsed()
            );
            assert!(rounds.is_none() || died.elapsed() < Duration::from_secs(15));
            for (i, service) in dead.iter().zip(SERVICES) {
                replicas[*i] = serve(service);
            }
            await_balanced(&skerry, &run, &replicas);

            let stalled = pick_victims(&skerry, &replicas, round + 1);
            for i in stalled {
                replicas[i].signal(Signal::STOP);
            }
            eventually(8, || skerry.count("SELECT count(*) FROM replicas"));
            // Stop sending calls to the stalled replicas, as a load balancer would have by now.
            run.with(|record| {
                record
                    .addresses
                    .retain(|address| stalled.iter().all(|i| replicas[*i].public != *address));
            });
            run.await_progress(&CLUSTERS);
            for i in stalled {
                replicas[i].signal(Signal::CONT);
            }

            link.cut();
            RUNTIME.block_on(postgres.process.restart()).unwrap();
            run.await_progress(&["a", "b"]);
            link.mend();
            run.await_progress(&CLUSTERS);
            await_balanced(&skerry, &run, &replicas);
        }
    });

    assert_nothing_lost(&skerry, &run, rounds);
}
