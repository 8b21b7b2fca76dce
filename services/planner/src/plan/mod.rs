//! The planning loop: learns which applications need a look, and takes them in batches.

mod batch;
mod cause;
mod glance;
mod hook_runs;
mod ledger;
mod outlook;
mod queue;
mod retention;
mod stirred;

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    time::Duration,
};

use futures::{FutureExt, StreamExt};
use glance::Glance;
pub(crate) use glance::Glances;
use jiff::Timestamp;
use outlook::Outlook;
use queue::{Lane, Queue};
use skerry_api::{convert::ProgressByCluster, internal::WatchProgressRequest};
use skerry_model::{
    AppId, ClusterName,
    application::Application,
    assignment::Placement,
    inventory::{Topic, Topics},
    setting::Setting,
    shard::Shards,
};
use skerry_runtime::{Fault, Peers, Role, Term, follow::Mirror};
use skerry_store::feed::KeyRange;
use tokio::time::{Instant, MissedTickBehavior, interval};

use crate::Planner;

/// Pods come and go all the time, so applications that lack room are tried again at most this often.
const TICK: Duration = Duration::from_secs(1);
/// How long a topic is followed after the last decision or call that needed it has gone.
const TOPICS_LAST: Duration = Duration::from_secs(120);

/// What the last look at an application left behind.
#[derive(Default)]
struct Note {
    /// Nothing has happened since that could alter its decision.
    settled: bool,
    wake: Option<Timestamp>,
    waiting: bool,
    rebalances: bool,
    topics: Topics,
    awaits_progress: bool,
    /// It has a budget to lend.
    lends: bool,
}

struct Planning {
    planner: Planner,
    term: Term,
    outlook: Outlook,
    progress: Mirror<AppId, ProgressByCluster>,
    /// In order, so that a sweep takes room in the order that a forecast does.
    notes: BTreeMap<AppId, Note>,
    sweep: retention::Sweep,
    queue: Queue,
    /// These two wait for clusters to be read. A user's change waits for one that it may use, and other work for all.
    deferred: BTreeMap<(Topics, Option<ClusterName>), BTreeSet<AppId>>,
    glances: Vec<Glance>,
    topics_needed: Instant,
}

fn progress(peers: &Peers, Shards(application_shards): Shards) -> Mirror<AppId, ProgressByCluster> {
    Mirror::new(peers, Role::StatusAggregator, move |client, cursor| async move {
        client.progress().watch_progress(WatchProgressRequest { application_shards, cursor }).await
    })
}

pub(crate) async fn run(planner: Planner, term: Term) -> Result<(), Fault> {
    let (peers, store, brakes) = (&planner.peers, &planner.store, planner.brakes.meter());
    let mut edits =
        pin!(planner.applications.through(store).watch(Some(store.head::<Application>().await?), KeyRange::all()));
    let mut settings =
        pin!(planner.settings.through(store).watch(Some(store.head::<Setting>().await?), KeyRange::all()));
    let mut placements =
        pin!(planner.placements.through(store).watch(Some(store.head::<Placement>().await?), KeyRange::all()));
    let mut glances = planner.glances.receiver.clone().lock_owned().await;
    let progress = progress(peers, term.shards);
    let (outlook, topics_needed) = (Outlook::new(peers), Instant::now());
    let (notes, queue, deferred, waiting) = Default::default();
    let mut state = Planning {
        planner,
        term,
        outlook,
        progress,
        notes,
        sweep: Default::default(),
        queue,
        deferred,
        glances: waiting,
        topics_needed,
    };
    state.take_up(Shards::default()).await?;
    let (mut listed, mut ticks) = (true, interval(TICK));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let (was_live, known) = (state.progress.live, state.outlook.is_known());
        // Branches are taken at random, so that a flood of news from one cluster cannot hold up planning.
        tokio::select! {
            Some(batch) = edits.next() => {
                let batch = batch?;
                listed &= !batch.position.reset;
                for (id, _) in batch.changes.into_iter().filter(|(id, _)| state.term.shards.has(id)) {
                    state.queue.push(id, if listed { Lane::Edit } else { Lane::Sweep });
                }
                listed |= batch.position.synced;
            }
            kept = state.term.changed() => {
                state.notes.retain(|id, _| kept.has(id));
                state.progress.switch_to(self::progress(&state.planner.peers, state.term.shards));
                state.take_up(kept).await?;
            }
            Some(batch) = settings.next() => if !batch?.changes.is_empty() {
                (state.outlook.stirred.all, state.sweep.next) = (true, None);
                state.outlook.controls = state.planner.store.controls().await?;
            },
            Some(batch) = placements.next() => state.outlook.stirred.waiting |= !batch?.changes.is_empty(),
            () = state.outlook.changed() => {}
            changed = state.progress.changed() => {
                let returned = state.progress.live && !was_live;
                let ids = changed.into_iter().map(|(id, _)| id).chain(state.notes.keys().take_while(|_| returned).cloned());
                let is_strange = |id: &AppId| state.progress.items.get(id).is_some_and(|all| all.values().any(|it| it.stranger.is_some()));
                for id in ids.filter(|id| state.notes.get(id).is_some_and(|note| note.awaits_progress) || is_strange(id)) {
                    state.queue.push(id, Lane::Progress);
                }
            }
            Some(glance) = glances.recv(), if known => {
                state.outlook.catch_up().await;
                state.need(glance.topics);
                state.glances.push(glance);
            }
            _ = ticks.tick() => {
                state.tick();
                brakes.set([state.outlook.fleet.holds().count(), state.outlook.controls.frozen.into()]);
                state.sweep().boxed().await?;
            }
            () = state.queue.alarm(Timestamp::now()) => {}
            () = std::future::ready(()), if known && !state.queue.is_empty() => {
                state.outlook.absorb();
                state.plan_batch().boxed().await?;
            }
        }
        state.release().await?;
        state.term.report(state.queue.len());
    }
}

impl Planning {
    /// Queues the applications of the shards that are new here, with what users have changed ahead of the rest.
    async fn take_up(&mut self, kept: Shards) -> Result<(), Fault> {
        for (id, unplanned) in self.planner.store.application_ids().await? {
            if self.term.shards.has(&id) && !kept.has(&id) {
                self.queue.push(id, if unplanned { Lane::Edit } else { Lane::Sweep });
            }
        }
        Ok(())
    }

    fn need(&mut self, topics: Topics) {
        if !topics.is_subset(self.outlook.topics()) {
            self.outlook.follow(self.outlook.topics() | topics);
            self.topics_needed = Instant::now();
        }
    }

    fn tick(&mut self) {
        self.outlook.age();
        let stirred = std::mem::take(&mut self.outlook.stirred);
        for (id, note) in self.notes.iter_mut().filter(|_| stirred.all || stirred.waiting || !stirred.these.is_empty())
        {
            let is_open = stirred.waiting && note.waiting || stirred.rebalancing && note.rebalances;
            if stirred.all || is_open || stirred.these.contains(id) {
                note.settled = false;
                self.queue.push(id.clone(), Lane::Sweep);
            }
        }
        for (id, _) in self.notes.iter().take_while(|_| stirred.drains).filter(|(_, note)| note.lends) {
            self.queue.push(id.clone(), Lane::Due);
        }
        if self.topics_needed.elapsed() > TOPICS_LAST && self.queue.is_empty() && self.glances.is_empty() {
            let needed =
                self.notes.values().map(|note| note.topics).chain(self.deferred.keys().map(|(topics, _)| *topics));
            self.outlook.follow(needed.flatten().chain(Topic::ALWAYS).collect());
            self.topics_needed = Instant::now();
        }
    }

    /// Lets go of what no longer has to wait for a cluster.
    async fn release(&mut self) -> Result<(), Fault> {
        let ready =
            self.deferred.extract_if(.., |(topics, cluster), _| !self.outlook.awaits(*topics, cluster.as_ref()));
        for ((_, cluster), ids) in ready {
            ids.into_iter()
                .for_each(|id| self.queue.push(id, if cluster.is_some() { Lane::Edit } else { Lane::Sweep }));
        }
        self.glances.retain(|glance| !glance.reply.is_closed());
        let ready = Vec::from_iter(self.glances.extract_if(.., |glance| !self.outlook.awaits(glance.topics, None)));
        if !ready.is_empty() {
            self.outlook.refresh(&self.planner.store).await?;
        }
        ready.into_iter().for_each(|glance| _ = glance.reply.send(self.outlook.fleet.clone()));
        Ok(())
    }
}
