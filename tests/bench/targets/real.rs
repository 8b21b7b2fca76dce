//! Skerry against the floor, on three real API servers.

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
use serde_json::{Value, json};
use skerry_sandbox::{Members, node};

use crate::{
    harness::{RUNTIME, manifests::*, scratch, simulated::apply},
    plane::Plane,
    report::{Target::AtMost, *},
};

const APPLICATIONS: usize = 1000;
const AT_ONCE: usize = 24;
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

impl Arrivals {
    fn watch(members: &Members, namespace: &str) -> Self {
        Self(
            RUNTIME.block_on(join_all(members.clusters.iter().map(async |cluster| {
                let api = Api::<PartialObjectMeta<Deployment>>::namespaced(
                    cluster.client.clone(),
                    namespace,
                );
                let version = api
                    .list(&Default::default())
                    .await
                    .unwrap()
                    .metadata
                    .resource_version
                    .unwrap();
                let events = api.watch(&WatchParams::default(), &version).await.unwrap();
                events
                    .filter_map(async |event| {
                        matches!(event.unwrap(), WatchEvent::Added(_)).then_some(())
                    })
                    .boxed()
            }))),
        )
    }

    /// From the start of `work` until each member has shown `count` new Deployments.
    fn time(&mut self, count: usize, work: impl Future) -> Duration {
        let started = Instant::now();
        let seen = async {
            assert_eq!(
                join_all(self.0.iter_mut().map(|it| it.take(count).count())).await,
                [count; 3]
            );
            started.elapsed()
        };
        RUNTIME.block_on(join(seen, work)).0
    }

    /// The median for one application at a time, in milliseconds. As many again go first, and are not counted.
    fn singly(&mut self, send: impl AsyncFn(usize)) -> f64 {
        let mut times = Vec::from_iter((0..2 * SINGLES).map(|i| {
            sleep(Duration::from_millis(200));
            self.time(1, send(APPLICATIONS + i))
        }));
        quantile(&mut times[SINGLES..], 0.5)
    }
}

/// The floor's times. Its objects are left in a namespace of their own.
fn floor(members: &Members, namespace: &str) -> (f64, f64) {
    // The same kind of connection as Skerry's, since kube's own would slow the floor.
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
    let send = async |i: usize, c: usize| {
        apis[c]
            .patch(
                &format!("app-{i}"),
                &PatchParams::apply("floor"),
                &Patch::Apply(workload(i, 3)),
            )
            .await
            .unwrap();
    };
    let mut arrivals = Arrivals::watch(members, namespace);
    let one = arrivals.singly(async |i| _ = join_all((0..3).map(|c| send(i, c))).await);
    let all =
        stream::iter(0..3 * APPLICATIONS).for_each_concurrent(AT_ONCE, |n| send(n / 3, n % 3));
    (one, arrivals.time(APPLICATIONS, all).as_secs_f64())
}

pub fn run() {
    let members = RUNTIME.block_on(async {
        let members = Members::start_without_controllers(&scratch("members"), &["a", "b", "c"])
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
            for name in ["warm", "floor", "skerry"] {
                let namespace =
                    serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
                Api::<Namespace>::all(cluster.client.clone())
                    .create(&Default::default(), &namespace)
                    .await
                    .unwrap();
            }
        }
        members
    });
    // An API server is slower at first, which would flatter whatever is measured second.
    floor(&members, "warm");
    let (floor_one, floor_all) = floor(&members, "floor");

    let plane = Plane::start("real", 1);
    for cluster in &members.clusters {
        plane.skerry.ok(&format!(
            "cluster add {} --kubeconfig {}",
            cluster.name,
            cluster.kubeconfig.display()
        ));
    }
    let client = plane.planner(0);
    let send = async |i: usize| {
        _ = apply(&client, &format!("skerry/app-{i}"), &[workload(i, 9)])
            .await
            .unwrap()
    };
    let mut arrivals = Arrivals::watch(&members, "skerry");
    let (one, before) = (arrivals.singly(send), plane.cpu());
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
        all / floor_all,
        "x floor",
        AtMost(2.0),
    );
    detail(format!("{all:.2} s; the floor takes {floor_all:.2} s"));
    row(
        "One new application, until all 3 members hold it (median)",
        one / floor_one,
        "x floor",
        AtMost(4.0),
    );
    detail(format!("{one:.1} ms; the floor takes {floor_one:.1} ms"));
    row("CPU for the 1,000", cpu.total(), "s", AtMost(10.0));
    detail(format!("{cpu:.2}"));
    row("Peak memory for them", memory.total(), "MiB", AtMost(250.0));
    detail(memory);
}
