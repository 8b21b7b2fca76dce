//! Puts applications on a simulated fleet whose clusters are in groups of 20. Each application has
//! ten replicas on ten clusters. Most policies admit only one group, and some admit every cluster.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use skerry_api::{client::Client, v1};
use skerry_model::AppId;

use crate::{
    harness::{RUNTIME, call, manifests::*, simulated},
    plane::ControlPlane,
    report::until,
};

const GROUP_SIZE: usize = 20;
/// Of so many applications in a group, one has the policy that admits every cluster.
const APPLICATIONS_PER_FLEET_WIDE: usize = 10;
/// Applications are applied through so many clients, which 1, 2, 4 or 8 planners share evenly.
const CLIENTS: usize = 8;
/// How many clusters each application is placed on.
pub const COPIES: usize = 10;
pub const FAILOVER_AFTER: Duration = Duration::from_secs(10);

/// The applications of one control plane, which are known by their index.
pub struct Applications {
    /// How many have been applied.
    pub count: usize,
    /// How many groups of clusters there are. Each has a namespace.
    groups: usize,
}

impl Applications {
    /// Stores each group's policies, and adds the members at these URLs as clusters.
    pub fn prepare(plane: &ControlPlane, urls: &[String]) -> Self {
        let applications = Self {
            count: 0,
            groups: urls.len() / GROUP_SIZE,
        };
        applications.store_policies(plane, None);
        let labels = |i: usize| [("group".into(), (i / GROUP_SIZE).to_string())].into();
        simulated::add_clusters(&plane.skerry, urls, labels);
        applications
    }

    /// The numbers of the clusters that the policy of application `i` admits.
    pub fn admitted_clusters(&self, i: usize) -> Range<usize> {
        if self.is_fleet_wide(i) {
            return 0..self.groups * GROUP_SIZE;
        }
        let first = self.group_of(i) * GROUP_SIZE;
        first..first + GROUP_SIZE
    }

    /// Stores each group's two policies, with this `failover.reserve`.
    pub fn store_policies(&self, plane: &ControlPlane, reserve: Option<&str>) {
        let any_group = json!({"matchExpressions": [{"key": "group", "operator": "Exists"}]});
        for group in 0..self.groups {
            let own_group = json!({"matchLabels": {"group": group.to_string()}});
            store_policy(plane, group, "group", &own_group, reserve);
            store_policy(plane, group, "fleet", &any_group, reserve);
        }
    }

    /// Gives each group's namespace a quota that its applications do not reach.
    pub fn set_quotas(&self, plane: &ControlPlane) {
        for group in 0..self.groups {
            let command = format!("quota set team-{group} --hard requests.cpu=10000,pods=100000");
            plane.skerry.run(&command, "").unwrap();
        }
    }

    /// Whether application `i` may run in every cluster. The first of each group may not.
    fn is_fleet_wide(&self, i: usize) -> bool {
        let rank_in_group = i / self.groups;
        rank_in_group % APPLICATIONS_PER_FLEET_WIDE == 1
    }

    pub fn group_of(&self, i: usize) -> usize {
        i % self.groups
    }

    pub fn id(&self, i: usize) -> AppId {
        format!("team-{}/app-{i}", self.group_of(i))
            .parse()
            .unwrap()
    }

    /// The resource name of an application.
    pub fn name(&self, i: usize) -> String {
        format!("namespaces/team-{}/applications/app-{i}", self.group_of(i))
    }

    /// Creates or updates application `i`, with this image.
    pub async fn apply(
        &self,
        client: &Client,
        i: usize,
        tag: &str,
    ) -> Result<v1::Application, tonic::Status> {
        let app = format!("app-{i}");
        let namespace = format!("team-{}", self.group_of(i));
        let cpu = format!("{}m", 100 + i % 7 * 50);
        let workload = with(
            deployment(&app, COPIES as u32),
            "spec.template.spec.containers.0.resources.requests.cpu",
            cpu,
        );
        let policy_name = if self.is_fleet_wide(i) {
            "fleet"
        } else {
            "group"
        };
        let policy = format!("namespaces/{namespace}/policies/{policy_name}");
        let workload = image(workload, tag);
        simulated::apply_under(client, &format!("{namespace}/{app}"), policy, &[workload]).await
    }

    /// Adds applications until there are so many, and returns how long it took for all to be
    /// ready.
    pub fn grow(&mut self, plane: &ControlPlane, count: usize) -> Duration {
        let started = Instant::now();
        let clients: Vec<Client> = (0..CLIENTS).map(|turn| plane.planner(turn)).collect();
        let apply = async |i: usize| {
            self.apply(&clients[i % CLIENTS], i, "example:1")
                .await
                .unwrap();
        };
        RUNTIME.block_on(stream::iter(self.count..count).for_each_concurrent(24, apply));
        self.count = count;
        until(Duration::from_millis(100), || self.is_ready(plane));
        started.elapsed()
    }

    /// Whether the fleet summary shows every application and every replica as ready.
    pub fn is_ready(&self, plane: &ControlPlane) -> bool {
        let summary = call(
            plane
                .aggregator()
                .statuses()
                .get_fleet_summary(v1::GetFleetSummaryRequest::default()),
        );
        let ready = v1::StateCount {
            state: v1::State::Ready.into(),
            applications: self.count as u32,
        };
        summary.is_ok_and(|summary| {
            summary.states == [ready]
                && summary.replicas.unwrap().ready == (self.count * COPIES) as u32
        })
    }
}

/// Stores a policy in the namespace of this group.
fn store_policy(
    plane: &ControlPlane,
    group: usize,
    name: &str,
    selector: &Value,
    reserve: Option<&str>,
) {
    let mut spec = json!({
        "clusters": {"selector": selector, "count": {"max": COPIES}},
        "failover": {"after": format!("{}s", FAILOVER_AFTER.as_secs())},
    });
    if let Some(scope) = reserve {
        spec["failover"]["reserve"] = json!(scope);
    }
    let policy = with(policy(spec), "metadata.name", name);
    let command = format!("policy apply -n team-{group} -f -");
    plane.skerry.run(&command, &policy.to_string()).unwrap();
}
