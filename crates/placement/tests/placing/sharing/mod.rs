//! Tests preemption and the room that is kept for failover, with several applications in one fleet.
//! This file has the fleet that those applications share.

mod preemption;
mod random_fleets;
mod reserves;

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::Value;
use skerry_model::plan::sharing::Preemption;
use skerry_placement::{fleet::Fleet, give_way};

use crate::{random_scheduler::RandomScheduler, scenario::*};

const PREEMPTIBLE: &str = "priority: Preemptible";
const RESERVE: &str = "failover: {reserve: cluster}";

/// Applications that are placed in turn, as a planner does.
#[derive(Clone)]
struct SharedFleet {
    fleet: Fleet,
    apps: Vec<Scenario>,
    preemptions: Vec<Preemption>,
    /// It creates pods only in the members that it is told of.
    scheduler: RandomScheduler,
}

impl SharedFleet {
    fn new(clusters: &[Value]) -> Self {
        let fleet = Scenario::new(&[web(1)], clusters).fleet;
        Self {
            fleet,
            apps: Vec::new(),
            preemptions: Vec::new(),
            scheduler: RandomScheduler::default(),
        }
    }

    fn add(&mut self, name: &str, replicas: u32, cpu: u32, policy: &str) {
        self.scheduler.cpus.insert(name.into(), cpu);
        self.add_manifests(name, &[deployment(name, replicas, cpu)], policy);
    }

    fn add_manifests(&mut self, name: &str, manifests: &[Value], policy: &str) {
        self.apps
            .push(Scenario::new(manifests, &[]).named(name).policy(policy));
        self.apps
            .sort_by_key(|app| app.policy.as_ref().unwrap().priority());
        self.settle();
    }

    /// Plans every application until nothing moves any more.
    fn settle(&mut self) {
        for _ in 0..12 {
            let mut has_moved = false;
            for index in 0..self.apps.len() {
                has_moved |= self.plan(index);
            }
            has_moved |= self.scheduler.run(&mut self.fleet);
            if !has_moved {
                return;
            }
        }
        panic!("planning does not settle");
    }

    fn plan(&mut self, index: usize) -> bool {
        let app = &mut self.apps[index];
        app.now += SignedDuration::from_secs(10);
        app.fleet = self.fleet.clone();
        let plan = app.plan();
        let has_moved =
            !plan.target.has_same_placement(&app.previous) || !plan.preemptions.is_empty();
        let targets = [&app.previous, &plan.target];
        let workloads = Some(&app.contents.workloads[..]);
        self.fleet
            .update_reservations(&app.application, targets, workloads, &Default::default());
        app.previous = plan.target;

        for preemption in plan.preemptions {
            let id = &preemption.victim.application;
            let snapshot =
                Arc::make_mut(self.fleet.snapshots.get_mut(&preemption.cluster).unwrap());
            let mut reservation = snapshot.reservations()[id].clone();
            assert!(preemption.victim.take_from(&mut reservation));
            snapshot.reserve(id, Some(reservation));
            let victim = self
                .apps
                .iter_mut()
                .find(|app| app.application == *id)
                .unwrap();
            give_way(&mut victim.previous, [&preemption], victim.now);
            self.preemptions.push(preemption);
        }
        has_moved
    }

    fn lose(&mut self, cluster: &str) {
        let mut carrier = Scenario::new(&[web(1)], &[]);
        carrier.fleet = self.fleet.clone();
        self.fleet = carrier.losing(cluster, true).fleet;
    }

    fn app(&self, name: &str) -> &Scenario {
        self.apps
            .iter()
            .find(|app| app.application.name.as_str() == name)
            .unwrap()
    }

    fn replicas(&self, name: &str) -> String {
        describe_replicas(self.app(name).previous.workloads.values().next().unwrap())
    }
}
