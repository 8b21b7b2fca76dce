//! Drives the reconciler's real `Dispatcher`. Each sync that it starts reaches its member after a
//! delay, and its report comes back after another.

use std::sync::Arc;

use skerry_model::{
    AppId, ClusterName, ObjectKey,
    names::shard::Shards,
    observed::observation::{ObservedObject, WatchSync},
    plan::placement::DesiredState,
    spec::cluster::Cluster,
};
use skerry_reconciler::dispatcher::{Action, Dispatcher, Event, SyncReport, SyncRequest};

use super::sync::sync_application;
use crate::{
    clock::Millis,
    database::PlacementRow,
    environment::Environment,
    faults::{Process, Stream},
    streams::{DeltaWatch, FeedWatch},
};

const PROCESS: Process = Process::Reconciler;

/// The longest that a sync takes to reach its member, and that its report takes to come back.
const MAX_SYNC_DELAY: Millis = 300;

/// The running reconciler, which holds every cluster's lease.
pub struct Reconciler {
    dispatcher: Dispatcher,
    /// When the dispatcher next wants `Event::DeadlinePassed`.
    deadline: Millis,
    /// A planner has said that the fleet is not frozen.
    knows_freeze: bool,
    clusters: FeedWatch<ClusterName, Cluster>,
    desired_states: FeedWatch<AppId, Arc<DesiredState>>,
    observations: DeltaWatch<ObjectKey, ObservedObject, WatchSync>,
    /// The syncs that have not reached their members. Closing a cluster cancels these.
    started: Vec<Delayed<SyncRequest>>,
    /// The reports of the syncs that have ended. They arrive even if their cluster is closed.
    finished: Vec<Delayed<SyncReport>>,
}

/// Something that is on its way.
struct Delayed<T> {
    arrival: Millis,
    value: Box<T>,
}

impl Reconciler {
    pub fn start(env: &mut Environment) -> Self {
        env.context.log(format_args!("{PROCESS:?} starts"));
        env.context.clock.step_again();
        Self {
            dispatcher: Dispatcher::new(Shards::ALL, env.context.clock.now),
            deadline: 0,
            knows_freeze: false,
            clusters: FeedWatch::new(PROCESS, Stream::Clusters),
            desired_states: FeedWatch::new(PROCESS, Stream::DesiredStates),
            observations: DeltaWatch::new(PROCESS, Stream::Observations),
            started: Vec::new(),
            finished: Vec::new(),
        }
    }

    pub fn run(&mut self, env: &mut Environment) {
        while let Some(event) = self.next_event(env) {
            for action in self.dispatcher.handle(event, env.context.clock.now) {
                self.perform(action, env);
            }
            self.deadline = env.context.clock.millis_at(self.dispatcher.next_deadline());
        }
        while let Some(request) = take_arrived(&mut self.started, env) {
            let value = Box::new(sync_application(*request, env));
            let arrival = env.context.after(1..MAX_SYNC_DELAY);
            self.finished.push(Delayed { arrival, value });
            env.context.clock.step_again();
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
        if !self.knows_freeze && context.can_call_planner() {
            self.knows_freeze = true;
            return Some(Event::FreezeChanged);
        }
        let clusters = &env.database.clusters;
        if let Some(event) = self.clusters.poll(clusters, context, Cluster::clone) {
            return Some(Event::Clusters(event));
        }
        let placements = &env.database.placements;
        let desired = |row: &PlacementRow| row.desired.clone();
        if let Some(event) = self.desired_states.poll(placements, context, desired) {
            return Some(Event::DesiredStates(event));
        }
        if let Some(delta) = self.observations.poll(&env.observations, context) {
            return Some(Event::Observations(delta));
        }
        if let Some(report) = take_arrived(&mut self.finished, env) {
            return Some(Event::SyncFinished(report));
        }
        let is_due = env.context.clock.has_reached(self.deadline);
        is_due.then_some(Event::DeadlinePassed)
    }

    fn perform(&mut self, action: Action, env: &mut Environment) {
        match action {
            Action::RestartWatches { .. } => {
                self.desired_states = FeedWatch::new(PROCESS, Stream::DesiredStates);
                self.observations.list_again();
            }
            Action::ListObservationsAgain => self.observations.list_again(),
            Action::OpenCluster(cluster) => env.sync_results.edit(&cluster).header = Some(()),
            Action::CloseCluster(cluster) => {
                self.started.retain(|sync| sync.value.cluster != cluster);
                env.sync_results.withdraw(&cluster);
            }
            Action::StartSync(value) => {
                let arrival = env.context.after(0..MAX_SYNC_DELAY);
                self.started.push(Delayed { arrival, value });
            }
            Action::PublishResult {
                cluster,
                application,
                result,
            } => {
                let results = &mut env.sync_results.edit(&cluster).entries;
                if results.get(&application).map(Arc::as_ref) != Some(&*result) {
                    results.insert(application, Arc::from(result));
                }
            }
            Action::WithdrawResult {
                cluster,
                application,
            } => env.sync_results.edit(&cluster).entries.remove(&application),
            // Credentials and marks are not simulated. Only a stale reconciler replica leaves
            // orphans, and there is no second replica.
            Action::Reconnect(_)
            | Action::Disconnect(_)
            | Action::ForgetMark(_)
            | Action::CollectOrphans(_) => {}
        }
    }
}

fn take_arrived<T>(queue: &mut Vec<Delayed<T>>, env: &mut Environment) -> Option<Box<T>> {
    let clock = &mut env.context.clock;
    let index = queue
        .iter()
        .position(|delayed| clock.has_reached(delayed.arrival))?;
    Some(queue.remove(index).value)
}
