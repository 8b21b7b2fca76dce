//! Three replicas of every service under steady changes, while processes die and stall, Postgres restarts and a member
//! is cut off. `SKERRY_FAULT_ROUNDS` repeats the faults, and then also holds each takeover to 15 s.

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

use crate::harness::{manifests::*, observer::CLUSTERS, served::*, *};

const APPS: usize = 8;

#[derive(Default)]
struct Record {
    /// Every replica's public address.
    addresses: Vec<String>,
    turn: usize,
    /// By application: the last value that was acknowledged, and the generation that it made.
    acknowledged: BTreeMap<String, (u64, i64)>,
    /// By cluster and application, straight from the members.
    held: BTreeMap<(&'static str, String), u64>,
    /// Each placement's generation, as a watching client has it.
    watched: BTreeMap<String, i64>,
    resets: usize,
    wrongs: Vec<String>,
}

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
        self.with(|it| {
            it.turn += 1;
            client(&it.addresses[it.turn % it.addresses.len()], &self.token)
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
        for value in (1..).take_while(|_| !stop.load(Relaxed)) {
            let objects = [config_map(&app, &value.to_string()), deployment(&app, 3)];
            let applied = self
                .retrying(async |client| {
                    simulated::apply(&client, &format!("faults/{app}"), &objects).await
                })
                .await;
            self.with(|it| {
                it.acknowledged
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
            let (app, value) = (
                map.metadata.name.unwrap(),
                map.data.unwrap()["key"].parse().unwrap(),
            );
            self.with(|it| match it.held.insert((cluster, app.clone()), value) {
                Some(former) if former > value => it.wrongs.push(format!(
                    "{app} in {cluster} went from {former} back to {value}"
                )),
                _ => {}
            });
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
                self.with(|it| {
                    if position.reset {
                        (it.watched, it.resets) = (BTreeMap::new(), it.resets + 1);
                    }
                    batch
                        .removed
                        .iter()
                        .for_each(|name| _ = it.watched.remove(name));
                    for v1::Placement {
                        name, generation, ..
                    } in batch.placements
                    {
                        if it.watched.insert(name.clone(), generation) > Some(generation) {
                            it.wrongs
                                .push(format!("the watch took {name} back to {generation}"));
                        }
                    }
                });
                cursor = position.cursor;
            }
        }
    }

    /// Waits until a change made from now on is in these members, in the watch and in the status, for every application.
    fn await_progress(&self, clusters: &[&'static str]) {
        let start = self.with(|it| it.acknowledged.clone());
        eventually(Vec::<String>::new(), || {
            let listed = RUNTIME.block_on(self.retrying(async |client| {
                client
                    .statuses()
                    .list_statuses(v1::ListStatusesRequest::default())
                    .await
            }));
            let mut behind = Vec::new();
            for app in (0..APPS).map(|i| format!("app-{i}")) {
                let ((value, generation), name) = (
                    start.get(&app).copied().unwrap_or_default(),
                    format!("namespaces/faults/applications/{app}"),
                );
                let status = listed
                    .get_ref()
                    .statuses
                    .iter()
                    .find(|it| it.name == format!("{name}/status"));
                let said = status.map(|it| it.message.as_str()).unwrap_or_default();
                let mut expect = |place: &str, is_past: bool| {
                    behind.extend((!is_past).then(|| format!("{app} in {place} ({said})")))
                };
                expect(
                    "the status",
                    status.is_some_and(|it| it.generation > generation + 1),
                );
                self.with(|it| {
                    expect(
                        "the watch",
                        it.watched.get(&format!("{name}/placement")) > Some(&(generation + 1)),
                    );
                    clusters.iter().for_each(|cluster| {
                        expect(
                            cluster,
                            it.held.get(&(cluster, app.clone())) > Some(&(value + 1)),
                        )
                    });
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

#[test]
fn nothing_is_lost_or_undone_while_replicas_die_and_stall_postgres_restarts_and_a_member_is_cut_off()
 {
    let (home, rounds) = (
        scratch("faults-postgres"),
        std::env::var("SKERRY_FAULT_ROUNDS")
            .map(|it| it.parse::<usize>().unwrap())
            .ok(),
    );
    let mut postgres = RUNTIME
        .block_on(Postgres::start_for(
            &home.join("server"),
            home.join("log"),
            4,
        ))
        .unwrap();
    let skerry = Skerry::bare("faults", postgres.url.clone());
    let mut replicas = Vec::from_iter(
        SERVICES
            .iter()
            .cycle()
            .take(12)
            .map(|service| skerry.serve(service)),
    );
    let run = Run {
        token: skerry.token(),
        record: Arc::default(),
    };
    let settle = |replicas: &[Served]| {
        skerry.point_at(replicas);
        run.with(|it| it.addresses = replicas.iter().map(|it| it.public.clone()).collect());
        eventually(true, || {
            replicas
                .iter()
                .all(|it| (21..=22).contains(&it.metric("skerry_shards")))
        });
    };
    // For each service, the replica that has one of the clusters in hand, or the same shard of applications.
    let victims = |replicas: &[Served], round: usize| {
        let shard = Shard::from(&CLUSTERS[round % 3].parse::<ClusterName>().unwrap());
        SERVICES
            .map(|service| skerry.holders(service))
            .map(|holders| {
                replicas
                    .iter()
                    .position(|it| it.internal == holders[&shard])
                    .unwrap()
            })
    };
    settle(&replicas);
    ["a", "b"]
        .iter()
        .for_each(|cluster| skerry.join(cluster, ""));
    let (link, stop, mut tasks) = (
        Link::join(&skerry, "c"),
        AtomicBool::new(false),
        JoinSet::new(),
    );
    for cluster in CLUSTERS {
        let maps = kube::Api::namespaced(skerry.member(cluster).cluster.client.clone(), "faults");
        tasks.spawn_on(run.clone().observe(cluster, maps), RUNTIME.handle());
    }
    tasks.spawn_on(run.clone().watch(), RUNTIME.handle());

    thread::scope(|scope| {
        let (_stop, writers) = (
            Stop(&stop),
            (0..APPS).map(|i| run.change(format!("app-{i}"), &stop)),
        );
        scope.spawn(move || {
            let limit = Duration::from_secs(600 * rounds.unwrap_or(1) as u64);
            RUNTIME.block_on(async {
                tokio::time::timeout(limit, futures::future::join_all(writers)).await
            })
        });
        run.await_progress(&CLUSTERS);
        for round in 0..rounds.unwrap_or(1) {
            let (dead, died) = (victims(&replicas, round), Instant::now());
            dead.iter().for_each(|i| replicas[*i].signal(Signal::KILL));
            run.await_progress(&CLUSTERS);
            eprintln!(
                "round {round}: changes flowed again {:.1?} after four deaths",
                died.elapsed()
            );
            assert!(rounds.is_none() || died.elapsed() < Duration::from_secs(15));
            dead.iter()
                .zip(SERVICES)
                .for_each(|(i, service)| replicas[*i] = skerry.serve(service));
            settle(&replicas);

            let stalled = victims(&replicas, round + 1);
            stalled
                .iter()
                .for_each(|i| replicas[*i].signal(Signal::STOP));
            eventually(8, || skerry.count("SELECT count(*) FROM replicas"));
            // As a load balancer would by now.
            run.with(|it| {
                it.addresses
                    .retain(|address| stalled.iter().all(|i| replicas[*i].public != *address))
            });
            run.await_progress(&CLUSTERS);
            stalled
                .iter()
                .for_each(|i| replicas[*i].signal(Signal::CONT));

            link.cut();
            RUNTIME.block_on(postgres.process.restart()).unwrap();
            run.await_progress(&["a", "b"]);
            link.mend();
            run.await_progress(&CLUSTERS);
            settle(&replicas);
        }
    });

    let acknowledged = run.with(|it| it.acknowledged.clone());
    let expected =
        Vec::from_iter(acknowledged.keys().map(|app| format!("configmap/{app}\n"))).concat();
    for cluster in CLUSTERS {
        eventually(expected.clone(), || {
            skerry
                .member(cluster)
                .kubectl("get configmaps -l skerry.dev/installation -o name")
        });
        for (app, (value, _)) in &acknowledged {
            eventually(Some(*value), || {
                run.with(|it| it.held.get(&(cluster, app.clone())).copied())
            });
        }
    }
    let placements = acknowledged.iter().map(|(app, (_, generation))| {
        (
            format!("namespaces/faults/applications/{app}/placement"),
            *generation,
        )
    });
    eventually(BTreeMap::from_iter(placements), || {
        run.with(|it| it.watched.clone())
    });
    eventually(
        serde_json::json!([{"state": "STATE_READY", "applications": APPS}]),
        || skerry.json("status")["states"].clone(),
    );
    assert_eq!(run.with(|it| it.wrongs.clone()), Vec::<String>::new());
    assert_eq!(
        run.with(|it| it.resets),
        1 + rounds.unwrap_or(1),
        "only a restart of Postgres makes a watch list again"
    );
    eprintln!(
        "{} changes were acknowledged",
        acknowledged.values().map(|(value, _)| value).sum::<u64>()
    );
}
