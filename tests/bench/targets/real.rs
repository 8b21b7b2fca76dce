//! Compares Skerry, on three real API servers, with a client that applies the same objects straight
//! to them. The report calls that client the floor.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use futures::{
    StreamExt,
    future::{join, join_all},
    stream::{self, BoxStream},
};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Namespace};
use kube::{
    Api, Client, Config,
    api::{PartialObjectMeta, Patch, PatchParams, WatchEvent, WatchParams},
    config::Kubeconfig,
};
use procfs::process::Process;
use serde_json::{Value, json};
use skerry_sandbox::{Members, node};

use crate::{
    harness::{RUNTIME, agent::Agent, manifests::*, scratch, simulated::apply},
    plane::ControlPlane,
    report::{Target::AtMost, *},
};

const APPLICATIONS: usize = 1000;
/// How many requests are in flight at once.
const AT_ONCE: usize = 24;
/// How many applications are timed one by one.
const SINGLES: usize = 20;

fn workload(i: usize, replicas: u32) -> Value {
    with(
        deployment(&format!("app-{i}"), replicas),
        "spec.template.spec.containers.0.resources.requests.cpu",
        "10m",
    )
}

/// A watch on each member, which yields when a Deployment appears.
struct Arrivals(Vec<BoxStream<'static, ()>>);

async fn watch_new_deployments(client: &Client, namespace: &str) -> BoxStream<'static, ()> {
    let api = Api::<PartialObjectMeta<Deployment>>::namespaced(client.clone(), namespace);
    let list = api.list(&Default::default()).await.unwrap();
    let version = list.metadata.resource_version.unwrap();
    let events = api.watch(&WatchParams::default(), &version).await.unwrap();
    events
        .filter_map(async |event| matches!(event.unwrap(), WatchEvent::Added(_)).then_some(()))
        .boxed()
}

impl Arrivals {
    fn watch(members: &Members, namespace: &str) -> Self {
        let watches = members
            .clusters
            .iter()
            .map(|cluster| watch_new_deployments(&cluster.client, namespace));
        Self(RUNTIME.block_on(join_all(watches)))
    }

    /// Returns the time from the start of `work` until each member has shown `count` new
    /// Deployments.
    fn time(&mut self, count: usize, work: impl Future) -> Duration {
        let started = Instant::now();
        let seen = async {
            assert_eq!(
                join_all(self.0.iter_mut().map(|watch| watch.take(count).count())).await,
                [count; 3]
            );
            started.elapsed()
        };
        RUNTIME.block_on(join(seen, work)).0
    }

    /// Returns the median time for one application, in milliseconds. As many again are sent first
    /// to warm up, and are not counted.
    fn time_one_by_one(&mut self, send: impl AsyncFn(usize)) -> f64 {
        let mut times = Vec::new();
        for i in 0..2 * SINGLES {
            sleep(Duration::from_millis(200));
            times.push(self.time(1, send(APPLICATIONS + i)));
        }
        quantile(&mut times[SINGLES..], 0.5)
    }
}

/// How long it takes to apply the objects straight to the members.
struct Baseline {
    /// The median for one application.
    one_millis: f64,
    /// The time for all the applications.
    all_seconds: f64,
}

/// Applies the objects without Skerry, and leaves them in `namespace`.
fn measure_baseline(members: &Members, namespace: &str) -> Baseline {
    // This uses the same kind of connection as Skerry, since kube's own would slow the baseline.
    let apis = RUNTIME.block_on(join_all(members.clusters.iter().map(async |cluster| {
        let kubeconfig = Kubeconfig::read_from(&cluster.kubeconfig).unwrap();
        let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default())
            .await
            .unwrap();
        Api::<Deployment>::default_namespaced(Client::new(
            skerry_member::transport(&config).unwrap(),
            namespace,
        ))
    })));
    let send = async |i: usize, member: usize| {
        apis[member]
            .patch(
                &format!("app-{i}"),
                &PatchParams::apply("floor"),
                &Patch::Apply(workload(i, 3)),
            )
            .await
            .unwrap();
    };
    let mut arrivals = Arrivals::watch(members, namespace);
    let one = arrivals
        .time_one_by_one(async |i| _ = join_all((0..3).map(|member| send(i, member))).await);
    let all =
        stream::iter(0..3 * APPLICATIONS).for_each_concurrent(AT_ONCE, |n| send(n / 3, n % 3));
    Baseline {
        one_millis: one,
        all_seconds: arrivals.time(APPLICATIONS, all).as_secs_f64(),
    }
}

/// Starts three API servers that have these namespaces. Each call needs a `directory` of its own,
/// since the servers keep their data there.
fn start_members(directory: &str, namespaces: &[&str]) -> Members {
    RUNTIME.block_on(async {
        let members = Members::start_without_controllers(&scratch(directory), &["a", "b", "c"])
            .await
            .unwrap();
        for cluster in &members.clusters {
            for n in 0..10 {
                let node = with(
                    node(&format!("node-{n}"), "64", "256Gi"),
                    "status.allocatable.pods",
                    "1000",
                );
                cluster.add_node(node).await.unwrap();
            }
            for name in namespaces {
                let namespace =
                    serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
                Api::<Namespace>::all(cluster.client.clone())
                    .create(&Default::default(), &namespace)
                    .await
                    .unwrap();
            }
        }
        members
    })
}

/// Compares the time for all the applications through agents with that of direct connections. The
/// runs alternate, since the API servers slow down as they fill.
pub fn compare_agents() {
    let runs = ["direct-1", "agents-1", "agents-2", "direct-2"];
    let members = start_members("agents-members", &[&["warm"], runs.as_slice()].concat());
    measure_baseline(&members, "warm");
    let mut seconds = Vec::new();
    let mut agent_mib = 0.0;
    for run in runs {
        let plane = ControlPlane::start(run, 1);
        let mut agents = Vec::new();
        for cluster in &members.clusters {
            let name = &cluster.name;
            std::fs::copy(&cluster.kubeconfig, plane.skerry.home.join(name)).unwrap();
            if run.starts_with("agents") {
                let watcher = &plane.served[0][0].public;
                plane
                    .skerry
                    .make_join_token(&format!("add {name} --agent-address {watcher}"), name);
                agents.push(plane.skerry.start_agent(name, ""));
            } else {
                plane
                    .skerry
                    .ok(&format!("cluster add {name} --kubeconfig {name}"));
            }
        }
        until(Duration::from_millis(100), || {
            agents.iter().all(Agent::is_ready)
        });
        let client = plane.planner(0);
        let send = async |i: usize| {
            apply(&client, &format!("{run}/app-{i}"), &[workload(i, 9)])
                .await
                .unwrap();
        };
        let mut arrivals = Arrivals::watch(&members, run);
        arrivals.time(1, send(APPLICATIONS));
        let all = stream::iter(0..APPLICATIONS).for_each_concurrent(AT_ONCE, send);
        seconds.push(arrivals.time(APPLICATIONS, all).as_secs_f64());
        for agent in &agents {
            let status = Process::new(agent.daemon.0.id() as i32)
                .unwrap()
                .status()
                .unwrap();
            agent_mib = f64::max(agent_mib, status.vmhwm.unwrap() as f64 / 1024.0);
        }
    }
    heading("Three real API servers, each with an agent");
    let ratio = (seconds[1] + seconds[2]) / (seconds[0] + seconds[3]);
    row(
        "1,000 applications through agents",
        ratio,
        "x direct",
        AtMost(1.3),
    );
    detail(format!("seconds for {runs:?}: {seconds:.1?}"));
    row(
        "An agent's peak resident memory",
        agent_mib,
        "MiB",
        AtMost(30.0),
    );
}

pub fn run() {
    let members = start_members("real-members", &["warm", "floor", "skerry"]);
    // An API server is slower at first, which would flatter whatever is measured second.
    measure_baseline(&members, "warm");
    let Baseline {
        one_millis: baseline_one,
        all_seconds: baseline_all,
    } = measure_baseline(&members, "floor");

    let plane = ControlPlane::start("real", 1);
    for cluster in &members.clusters {
        plane.skerry.ok(&format!(
            "cluster add {} --kubeconfig {}",
            cluster.name,
            cluster.kubeconfig.display()
        ));
    }
    let client = plane.planner(0);
    let send = async |i: usize| {
        apply(&client, &format!("skerry/app-{i}"), &[workload(i, 9)])
            .await
            .unwrap();
    };
    let mut arrivals = Arrivals::watch(&members, "skerry");
    let one = arrivals.time_one_by_one(send);
    let before = plane.cpu();
    let (all, memory) = plane.watching_memory(Duration::from_millis(250), || {
        let all = stream::iter(0..APPLICATIONS).for_each_concurrent(AT_ONCE, send);
        let all = arrivals.time(APPLICATIONS, all).as_secs_f64();
        // The statuses that follow are part of the cost.
        sleep(Duration::from_secs(3));
        all
    });
    let cpu = plane.cpu().since(before);

    heading("Three real API servers, and applications of 9 replicas");
    row(
        "1,000 applications, until all 3,000 objects exist",
        all / baseline_all,
        "x floor",
        AtMost(1.4),
    );
    detail(format!("{all:.2} s; the floor takes {baseline_all:.2} s"));
    row(
        "One new application, until all 3 members hold it (median)",
        one / baseline_one,
        "x floor",
        AtMost(2.5),
    );
    detail(format!("{one:.1} ms; the floor takes {baseline_one:.1} ms"));
    row("CPU for the 1,000", cpu.total(), "s", AtMost(5.0));
    detail(format!("{cpu:.2}"));
    row("Peak memory for them", memory.total(), "MiB", AtMost(250.0));
    detail(memory);
}
