//! Sets up a fleet of simulated members that run in this process, where a benchmark can look into
//! them and disturb them.

use std::time::Duration;

use skerry_sandbox::simulated::{Fixtures, Member, Simulated, Traffic};

use crate::{
    applications::Applications,
    churn::Churn,
    harness::{RUNTIME, simulated},
    plane::ControlPlane,
    report::until,
};

/// What each member has from the start, unless a benchmark says otherwise.
pub const FIXTURES: Fixtures = Fixtures {
    nodes: 100,
    pods: 1000,
    pod_bytes: 0,
};

/// The simulated members that have joined a control plane.
pub struct Fleet {
    pub simulated: Simulated,
    pub applications: Applications,
    pods_per_member: usize,
    /// `None` while the members are kept still.
    churn: Option<Churn>,
}

impl Fleet {
    /// Joins the clusters, stores each group's policies, and starts the churn. Returns once every
    /// cluster has been listed.
    pub fn join(plane: &ControlPlane, clusters: usize) -> Self {
        Self::join_with_pods(plane, clusters, FIXTURES.pods)
    }

    pub fn join_with_pods(plane: &ControlPlane, clusters: usize, pods_per_member: usize) -> Self {
        let fixtures = Fixtures {
            pods: pods_per_member,
            ..FIXTURES
        };
        let simulated = RUNTIME
            .block_on(Simulated::start(clusters, fixtures))
            .unwrap();
        let applications = Applications::prepare(plane, &simulated::urls(&simulated));
        let mut fleet = Self {
            simulated,
            applications,
            pods_per_member,
            churn: None,
        };
        fleet.start_churn();
        fleet.settle(plane);
        fleet
    }

    pub fn start_churn(&mut self) {
        self.churn = Some(Churn::start(&self.simulated.members, self.pods_per_member));
    }

    pub fn stop_churn(&mut self) {
        self.churn = None;
    }

    /// How many members hold an application with this image.
    pub fn holding(&self, i: usize, tag: &str) -> usize {
        self.simulated.members[self.applications.admitted_clusters(i)]
            .iter()
            .filter(|member| self.holds(member, i, tag))
            .count()
    }

    /// Whether a member holds application `i` with this image.
    pub fn holds(&self, member: &Member, i: usize, tag: &str) -> bool {
        let namespace = format!("team-{}", self.applications.group_of(i));
        let deployment = member.object("deployments", &namespace, &format!("app-{i}"));
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] == tag
    }

    /// Waits until every cluster's pods have been listed, and no service has work waiting.
    pub fn settle(&self, plane: &ControlPlane) {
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

    /// The requests that each member has had so far.
    pub fn traffic(&self) -> impl Iterator<Item = Traffic> {
        self.simulated.members.iter().map(Member::traffic)
    }

    /// All the writes to members so far, of objects and of marks.
    pub fn writes(&self) -> usize {
        self.traffic().map(|traffic| traffic.writes).sum()
    }

    pub fn object_writes(&self) -> usize {
        self.traffic().map(|traffic| traffic.object_writes()).sum()
    }

    pub fn mark_writes(&self) -> usize {
        self.traffic().map(|traffic| traffic.mark_writes).sum()
    }

    /// All the reads of single objects so far.
    pub fn reads(&self) -> usize {
        self.traffic().map(|traffic| traffic.reads).sum()
    }
}
