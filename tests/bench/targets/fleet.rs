//! A simulated fleet, in groups of 20 clusters. Each application has ten replicas on ten clusters of one group.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use skerry_api::{client::Client, v1};
use skerry_sandbox::simulated::{Fixtures, Simulated};

use crate::{
    harness::{RUNTIME, call, manifests::*, simulated},
    plane::Plane,
    report::until,
};

const GROUP: usize = 20;
pub const COPIES: usize = 10;
pub const FAILOVER_AFTER: Duration = Duration::from_secs(10);

pub struct Fleet {
    pub simulated: Simulated,
    pub applications: usize,
}

impl Fleet {
    /// Returns once every cluster has been listed.
    pub fn join(plane: &Plane, clusters: usize) -> Self {
        let fixtures = Fixtures {
            nodes: 100,
            pods: 1000,
            pod_bytes: 0,
        };
        let labels = |i: usize| [("group".into(), (i / GROUP).to_string())].into();
        let simulated = simulated::join_labelled(&plane.skerry, clusters, fixtures, labels);
        for group in 0..clusters / GROUP {
            let clusters = json!({"selector": {"matchLabels": {"group": group.to_string()}}, "count": {"max": COPIES}});
            let spec = json!({"clusters": clusters, "failover": {"after": format!("{}s", FAILOVER_AFTER.as_secs())}});
            plane
                .skerry
                .run(
                    &format!("policy apply -n team-{group} -f -"),
                    &policy(spec).to_string(),
                )
                .unwrap();
        }
        let fleet = Self {
            simulated,
            applications: 0,
        };
        fleet.settle(plane);
        fleet
    }

    fn group_of(&self, i: usize) -> usize {
        i % (self.simulated.members.len() / GROUP)
    }

    /// The resource name of an application.
    pub fn name(&self, i: usize) -> String {
        format!("namespaces/team-{}/applications/app-{i}", self.group_of(i))
    }

    pub async fn apply(
        &self,
        client: &Client,
        i: usize,
        tag: &str,
    ) -> Result<v1::Application, tonic::Status> {
        let (app, namespace) = (format!("app-{i}"), format!("team-{}", self.group_of(i)));
        let cpu = format!("{}m", 100 + i % 7 * 50);
        let workload = with(
            deployment(&app, COPIES as u32),
            "spec.template.spec.containers.0.resources.requests.cpu",
            cpu,
        );
        let (policy, workload) = (
            format!("namespaces/{namespace}/policies/rules"),
            image(workload, tag),
        );
        simulated::apply_under(client, &format!("{namespace}/{app}"), policy, &[workload]).await
    }

    /// How many members hold an application with this image.
    pub fn holding(&self, i: usize, tag: &str) -> usize {
        let (group, image) = (self.group_of(i), |it: Value| {
            it["spec"]["template"]["spec"]["containers"][0]["image"] == tag
        });
        let members = self.simulated.members[group * GROUP..][..GROUP].iter();
        members
            .filter(|it| {
                image(it.object("deployments", &format!("team-{group}"), &format!("app-{i}")))
            })
            .count()
    }

    /// Adds applications until there are so many, and returns how long it took for all to be ready.
    pub fn grow(&mut self, plane: &Plane, applications: usize) -> Duration {
        let (started, clients) = (
            Instant::now(),
            Vec::from_iter((0..6).map(|turn| plane.planner(turn))),
        );
        let apply = async |i: usize| _ = self.apply(&clients[i % 6], i, "example:1").await.unwrap();
        RUNTIME
            .block_on(stream::iter(self.applications..applications).for_each_concurrent(24, apply));
        self.applications = applications;
        until(Duration::from_millis(100), || self.is_ready(plane));
        started.elapsed()
    }

    pub fn is_ready(&self, plane: &Plane) -> bool {
        let summary = call(
            plane
                .aggregator()
                .statuses()
                .get_fleet_summary(v1::GetFleetSummaryRequest::default()),
        );
        let ready = v1::StateCount {
            state: v1::State::Ready.into(),
            applications: self.applications as u32,
        };
        summary.is_ok_and(|it| {
            it.states == [ready]
                && it.replicas.unwrap().ready == (self.applications * COPIES) as u32
        })
    }

    /// Waits until every cluster's pods have been listed, and no service has work waiting.
    pub fn settle(&self, plane: &Plane) {
        let are_listed = || {
            self.simulated
                .members
                .iter()
                .all(|member| member.traffic().listings > 0)
        };
        until(Duration::from_millis(250), || {
            are_listed() && plane.metric("skerry_backlog") == Some(0)
        });
    }

    pub fn writes(&self) -> usize {
        self.simulated
            .members
            .iter()
            .map(|member| member.traffic().writes)
            .sum()
    }
}
