//! Drives the cluster-watcher's real `Supervisor`, and a real `HealthProber` for each cluster. The
//! watches of a member are simulated: they copy what has changed there while it is reachable.

use std::{collections::BTreeMap, sync::Arc};

use skerry_cluster_watcher::{
    GroupKind,
    cluster::health::{self, HealthProber, ProbeResult},
    supervisor::{Action, Event, KindUsage, Supervisor},
};
use skerry_estimate::{ClusterEstimator, InventoryState};
use skerry_model::{
    AppId, ClusterName,
    inventory::{InventoryKinds, InventoryObject, InventorySync},
    names::shard::Shards,
    observed::observation::WatchSync,
    spec::cluster::{Cluster, ClusterHealth},
};

use crate::{
    clock::{Millis, NEVER},
    database::PlacementRow,
    environment::Environment,
    faults::{Process, Stream},
    streams::FeedWatch,
};

const PROCESS: Process = Process::ClusterWatcher;

/// The running cluster-watcher, which holds every cluster's lease.
pub struct ClusterWatcher {
    supervisor: Supervisor,
    /// When the supervisor next wants `Event::Timer`.
    deadline: Millis,
    clusters: FeedWatch<ClusterName, Cluster>,
    desired_states: FeedWatch<AppId, KindUsage>,
    tasks: BTreeMap<ClusterName, ClusterTask>,
}

/// The prober and the watches of one cluster.
#[derive(Default)]
struct ClusterTask {
    /// `None` until the cluster's stored health has been read.
    prober: Option<HealthProber>,
    next_probe: Millis,
    /// The kinds of Skerry's objects to watch. `None` until the supervisor has named them.
    kinds: Option<Vec<GroupKind>>,
    /// The watches work. They break when the member is cut off, and resume after a good probe.
    is_watching: bool,
    /// When the member last answered a probe.
    last_answer: Millis,
    /// The revision of the member's objects that has been published. `None` calls for a listing.
    objects_revision: Option<i64>,
    /// The same for the member's inventory.
    inventory_revision: Option<i64>,
}

impl ClusterWatcher {
    pub fn start(env: &mut Environment) -> Self {
        env.context.log(format_args!("{PROCESS:?} starts"));
        env.context.clock.step_again();
        Self {
            supervisor: Supervisor::new(Shards::ALL, env.context.clock.now),
            deadline: 0,
            clusters: FeedWatch::new(PROCESS, Stream::Clusters),
            desired_states: FeedWatch::new(PROCESS, Stream::DesiredStates),
            tasks: BTreeMap::new(),
        }
    }

    pub fn run(&mut self, env: &mut Environment) {
        while let Some(event) = self.next_event(env) {
            for action in self.supervisor.handle(event, env.context.clock.now) {
                self.perform(action, env);
            }
            self.deadline = env.context.clock.millis_at(self.supervisor.next_deadline());
        }
        for (name, task) in &mut self.tasks {
            task.run(name, env);
        }
    }

    fn next_event(&mut self, env: &mut Environment) -> Option<Event> {
        let context = &mut env.context;
        if context.take_lost_leases(PROCESS) {
            return Some(Event::ShardsChanged {
                shards: Shards::ALL,
                kept: Shards::default(),
            });
        }
        let clusters = &env.database.clusters;
        if let Some(event) = self.clusters.poll(clusters, context, Cluster::clone) {
            return Some(Event::Clusters(event));
        }
        let placements = &env.database.placements;
        let kind_usage = |row: &PlacementRow| KindUsage::of(&row.desired);
        if let Some(event) = self.desired_states.poll(placements, context, kind_usage) {
            return Some(Event::DesiredStates(event));
        }
        let is_due = context.clock.has_reached(self.deadline);
        is_due.then_some(Event::Timer)
    }

    fn perform(&mut self, action: Action, env: &mut Environment) {
        match action {
            Action::StartTask(name) => {
                env.estimators.remove(&name);
                self.tasks.insert(name, ClusterTask::default());
            }
            Action::StopTask(name) => {
                self.tasks.remove(&name);
                env.observations.withdraw(&name);
                env.inventories.withdraw(&name);
                env.estimators.remove(&name);
            }
            Action::SetKinds { cluster, kinds } => {
                let task = self.tasks.get_mut(&cluster).expect("its task has started");
                task.kinds = Some(kinds.iter().cloned().collect());
                task.objects_revision = None;
            }
            Action::WatchShards(_) => {
                self.desired_states = FeedWatch::new(PROCESS, Stream::DesiredStates);
            }
            Action::NotifyEdit(_)
            | Action::AllowListings
            | Action::ReportMetrics
            | Action::StoreRooms => {}
        }
    }
}

impl ClusterTask {
    fn run(&mut self, name: &ClusterName, env: &mut Environment) {
        let member = &env.members[name];
        self.is_watching &= member.is_reachable(env.context.clock.elapsed);
        let has_new_objects = self.objects_revision != Some(member.observed.revision);
        let has_new_inventory = self.inventory_revision != Some(member.inventory.revision);
        let has_answered = env.context.clock.has_reached(self.next_probe) && self.probe(name, env);
        if has_answered {
            self.is_watching = true;
            self.last_answer = env.context.clock.elapsed;
        }
        if self.is_watching && (has_answered || has_new_objects) {
            self.publish_objects(name, env);
        }
        if self.is_watching && (has_answered || has_new_inventory) {
            self.publish_inventory(name, env);
        }
    }

    /// Carries out the prober's actions until it pauses. Returns whether the member answered.
    fn probe(&mut self, name: &ClusterName, env: &mut Environment) -> bool {
        let now = env.context.clock.now;
        if self.prober.is_none() && !env.context.query_fails() {
            let stored = env.database.clusters.get(name);
            self.prober = stored.map(|cluster| HealthProber::new(cluster.health.clone(), now));
        }
        let Some(prober) = &mut self.prober else {
            return false;
        };
        let mut event = health::Event::Timer;
        let has_answered = loop {
            event = match prober.handle(event, now) {
                Some(health::Action::Probe { .. }) => health::Event::Probed(probe(name, env)),
                Some(health::Action::StoreHealth(health)) => store_health(name, health, env),
                Some(health::Action::ReportAnswer(_)) => break true,
                None => break false,
            };
        };
        let clock = &env.context.clock;
        let deadline = prober.next_deadline();
        self.next_probe = deadline.map_or(NEVER, |deadline| clock.millis_at(deadline));
        has_answered
    }

    fn publish_objects(&mut self, name: &ClusterName, env: &mut Environment) {
        let Some(kinds) = &self.kinds else {
            return;
        };
        let observed = &env.members[name].observed;
        let publication = env.observations.edit(name);
        // Every key that has ever been written has a revision above 0, so a listing also removes
        // the objects that have gone.
        for (key, object) in observed.changes_since(Some(self.objects_revision.unwrap_or(0))) {
            let is_watched = kinds.iter().any(|kind| kind.matches(key));
            match object {
                Some(object) if is_watched => {
                    if publication.entries.get(key) != Some(object) {
                        publication.entries.insert(key.clone(), Arc::clone(object));
                    }
                }
                _ => publication.entries.remove(key),
            }
        }
        let header = publication.header.get_or_insert_default();
        header.time = env.context.clock.now.timestamp;
        if self.objects_revision.is_none() {
            let name_of = |kind: &GroupKind| WatchSync::kind_name(&kind.group, &kind.kind);
            header.kinds = kinds.iter().map(name_of).collect();
        }
        publication.confirmed = self.last_answer;
        self.objects_revision = Some(observed.revision);
    }

    fn publish_inventory(&mut self, name: &ClusterName, env: &mut Environment) {
        let inventory = &env.members[name].inventory;
        let publication = env.inventories.edit(name);
        let estimator = env.estimators.entry(name.clone());
        let state = &mut estimator
            .or_insert_with(|| ClusterEstimator::new(name.clone()))
            .state;
        for (key, object) in inventory.changes_since(self.inventory_revision) {
            let identity = InventoryObject::identify(key).expect("the member made the key");
            state.set_object(
                identity,
                object.map(|object| InventoryObject::clone(object)),
            );
            let followed = object.filter(|object| state.inventory().is_in_summary(object));
            if followed.is_some() || publication.entries.get(key).is_some() {
                publication.entries.set(key.clone(), followed.cloned());
            }
        }
        state.set_inventory_state(InventoryState::Synced(InventoryKinds::all()));
        publication.header = Some(InventorySync {
            synced_kinds: InventoryKinds::all(),
            revision: inventory.revision.unsigned_abs(),
        });
        publication.confirmed = self.last_answer;
        self.inventory_revision = Some(inventory.revision);
    }
}

fn probe(name: &ClusterName, env: &Environment) -> ProbeResult {
    if !env.members[name].is_reachable(env.context.clock.elapsed) {
        return ProbeResult::Failed("no answer".into());
    }
    ProbeResult::Answered {
        kubernetes_version: None,
        failed_watches: BTreeMap::new(),
    }
}

fn store_health(name: &ClusterName, health: ClusterHealth, env: &mut Environment) -> health::Event {
    if env.context.query_fails() {
        return health::Event::StoreFailed;
    }
    let clusters = &mut env.database.clusters;
    let mut cluster = clusters.get(name).expect("no cluster is removed").clone();
    env.context
        .log(format_args!("{name} is stored as ready: {}", health.ready));
    cluster.health = health;
    clusters.insert(name.clone(), cluster);
    env.context.clock.step_again();
    health::Event::HealthStored
}
