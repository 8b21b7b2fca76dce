//! The planning loop: learns which applications need a look, and takes them in batches.
//!
//! Nothing that goes wrong in it ends it. An application that cannot be planned is set aside and tried again later, and
//! when the database fails, the work in hand goes back into the queue.

mod app_state;
mod batch;
mod cause;
mod commit;
mod decide;
mod events;
mod fleet_cache;
mod history_gc;
mod hook_runs;
mod queue;
mod snapshots;
mod waiting;

use std::{collections::BTreeMap, pin::pin, time::Duration};

use app_state::{AppState, SharedDependencies};
use events::Requeue;
use fleet_cache::FleetCache;
use futures::{FutureExt, StreamExt};
use history_gc::HistoryGc;
use jiff::Timestamp;
use queue::{Priority, Queue};
use skerry_api::{convert::ProgressByCluster, internal::WatchProgressRequest};
use skerry_model::{
    AppId,
    application::Application,
    assignment::Placement,
    setting::{Setting, SettingValue},
    shard::Shards,
};
use skerry_runtime::{
    Component, Peers, ServiceError, ShardLease,
    follow::{Backoff, Reflector},
};
use skerry_store::feed::Changes;
use snapshots::SnapshotRequest;
pub(crate) use snapshots::Snapshots;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};
use waiting::WaitingForClusters;

use crate::Planner;

/// Pods come and go all the time, so events are gathered for this long before applications are requeued for them.
const TICK: Duration = Duration::from_secs(1);
/// How long a topic is followed after the last decision or call that needed it has gone.
const TOPICS_LAST: Duration = Duration::from_secs(120);

struct Scheduler {
    planner: Planner,
    term: ShardLease,
    cache: FleetCache,
    progress: Reflector<AppId, ProgressByCluster>,
    /// In order, so that applications that are requeued together take room in the order that a forecast does.
    apps: BTreeMap<AppId, AppState>,
    dependencies: SharedDependencies,
    queue: Queue,
    /// Applications that are planned each by itself: their batch was too large, or failed and one may be at fault.
    one_by_one: Queue,
    waiting: WaitingForClusters,
    snapshot_requests: Vec<SnapshotRequest>,
    history_gc: HistoryGc,
    /// The shards whose applications have been queued.
    listed_shards: Shards,
    /// The feed of applications is listing them all, so its entries are not users' changes.
    is_relisting_applications: bool,
    controls_changed: bool,
    /// After a failure of the database, no batch starts before this.
    next_batch: Instant,
    database_backoff: Backoff,
    topics_reviewed: Instant,
}

fn follow_progress(
    peers: &Peers,
    Shards(application_shards): Shards,
) -> Reflector<AppId, ProgressByCluster> {
    Reflector::new(
        peers,
        Component::StatusAggregator,
        move |client, cursor| async move {
            client
                .progress()
                .watch_progress(WatchProgressRequest {
                    application_shards,
                    cursor,
                })
                .await
        },
    )
}

pub(crate) async fn run(planner: Planner, term: ShardLease) -> Result<(), ServiceError> {
    let store = &planner.store;
    let mut edits = pin!(
        planner
            .applications
            .through(store)
            .watch_with_retries(Some(store.head::<Application>().await?))
    );
    let mut settings = pin!(
        planner
            .settings
            .through(store)
            .watch_with_retries(Some(store.head::<Setting>().await?))
    );
    let mut placements = pin!(
        planner
            .placements
            .through(store)
            .watch_with_retries(Some(store.head::<Placement>().await?))
    );
    let mut snapshot_requests = planner.snapshots.receiver.clone().lock_owned().await;
    let gauges = planner.gauges.guard();
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

    let mut scheduler = Scheduler::new(planner, term);
    loop {
        let progress_was_live = scheduler.progress.live;
        let knows_clusters = scheduler.cache.knows_clusters();
        let has_work = knows_clusters && scheduler.backlog() > 0;
        // Branches are taken at random, so that a flood of news from one cluster cannot hold up planning.
        tokio::select! {
            Some(batch) = edits.next() => scheduler.on_applications_changed(batch),
            Some(batch) = settings.next() => scheduler.on_settings_changed(&batch),
            Some(batch) = placements.next() => scheduler.cache.events.reservations_changed |= !batch.changes.is_empty(),
            kept = scheduler.term.changed() => scheduler.on_shards_changed(kept).await,
            () = scheduler.cache.changed() => {}
            changed = scheduler.progress.changed() => {
                scheduler.on_progress(changed.into_iter().map(|(id, _)| id).collect(), progress_was_live);
            }
            Some(request) = snapshot_requests.recv(), if knows_clusters => scheduler.on_snapshot_request(request).await,
            _ = ticks.tick() => {
                scheduler.tick().boxed().await;
                gauges.set(scheduler.gauges());
            }
            () = scheduler.queue.next_timer(Timestamp::now()) => {}
            () = not_before(scheduler.next_batch), if has_work => {
                scheduler.cache.drain_events();
                scheduler.plan_next().boxed().await;
            }
        }
        scheduler.release_waiting();
        scheduler.answer_snapshot_requests().await;
        scheduler.term.report(scheduler.backlog());
    }
}

/// Unlike a bare timer, which is rounded up to the next millisecond, this is ready at once for a time that has passed.
async fn not_before(time: Instant) {
    if time > Instant::now() {
        sleep_until(time).await;
    }
}

impl Scheduler {
    fn new(planner: Planner, term: ShardLease) -> Self {
        Self {
            cache: FleetCache::new(&planner.peers),
            progress: follow_progress(&planner.peers, term.shards),
            planner,
            term,
            apps: BTreeMap::new(),
            dependencies: SharedDependencies::default(),
            queue: Queue::default(),
            one_by_one: Queue::default(),
            waiting: WaitingForClusters::default(),
            snapshot_requests: Vec::new(),
            history_gc: HistoryGc::default(),
            listed_shards: Shards::default(),
            is_relisting_applications: false,
            controls_changed: true,
            next_batch: Instant::now(),
            database_backoff: Backoff::default(),
            topics_reviewed: Instant::now(),
        }
    }

    fn backlog(&self) -> usize {
        self.queue.len() + self.one_by_one.len()
    }

    /// In the order of `Planner::gauges`.
    fn gauges(&self) -> [usize; 3] {
        let unplannable = self.apps.values().filter(|app| app.has_failed).count();
        [
            self.cache.fleet.failover_holds().count(),
            self.cache.controls.frozen.into(),
            unplannable,
        ]
    }

    fn on_applications_changed(&mut self, batch: Changes<Application>) {
        self.is_relisting_applications |= batch.position.reset;
        let priority = if self.is_relisting_applications {
            Priority::Resync
        } else {
            Priority::User
        };
        for (id, _) in batch.changes {
            if self.term.shards.has(&id) {
                self.queue.push(id, priority);
            }
        }
        if batch.position.synced {
            self.is_relisting_applications = false;
        }
    }

    fn on_settings_changed(&mut self, batch: &Changes<Setting>) {
        // A listing does not tell what has been deleted. It also follows each start of Postgres, after which a ledger's
        // version may stand for other reservations than it did.
        if batch.position.reset {
            self.cache
                .distrust_ledgers(&Vec::from_iter(self.cache.versions.keys().cloned()));
            self.cache.events.anything_changed = true;
            self.controls_changed = true;
        }
        for (key, _) in &batch.changes {
            if key == SettingValue::CONTROLS_KEY {
                self.controls_changed = true;
                self.history_gc.start_soon();
            } else {
                self.cache.events.settings.insert(key.clone());
            }
        }
    }

    async fn on_shards_changed(&mut self, kept: Shards) {
        self.apps.retain(|id, _| kept.has(id));
        self.listed_shards = Shards(self.listed_shards.0 & kept.0);
        self.progress
            .switch_to(follow_progress(&self.planner.peers, self.term.shards));
        if let Err(fault) = self.enqueue_new_shards().await {
            self.term.report_error(&fault);
        }
    }

    /// Queues the applications of the shards that are new here, with what users have changed ahead of the rest.
    async fn enqueue_new_shards(&mut self) -> Result<(), ServiceError> {
        if self.listed_shards == self.term.shards {
            return Ok(());
        }
        for (id, is_edited) in self.planner.store.application_ids().await? {
            if self.term.shards.has(&id) && !self.listed_shards.has(&id) {
                self.queue.push(
                    id,
                    if is_edited {
                        Priority::User
                    } else {
                        Priority::Resync
                    },
                );
            }
        }
        self.listed_shards = self.term.shards;
        Ok(())
    }

    fn on_progress(&mut self, mut changed: Vec<AppId>, was_live: bool) {
        // No report is believed while the stream is down, so every one is news when it is back.
        if self.progress.live && !was_live {
            changed.extend(self.apps.keys().cloned());
        }
        for id in changed {
            let awaits_progress = self.apps.get(&id).is_some_and(|app| app.awaits_progress);
            let mut reports = self
                .progress
                .items
                .get(&id)
                .into_iter()
                .flat_map(BTreeMap::values);
            if awaits_progress || reports.any(|progress| progress.unknown_serial.is_some()) {
                self.queue.push(id, Priority::Progress);
            }
        }
    }

    async fn tick(&mut self) {
        self.cache.expire_stale();
        // Whatever fails here is still to do at the next tick.
        if let Err(fault) = self.sync_with_database().await {
            self.term.report_error(&fault);
        }
        self.requeue_for_events();
        self.release_unused_topics();
        if let Err(fault) = self.history_gc.step(&self.planner.store, &self.term).await {
            self.term.report_error(&fault);
        }
    }

    async fn sync_with_database(&mut self) -> Result<(), ServiceError> {
        self.enqueue_new_shards().await?;
        if self.controls_changed {
            self.cache
                .set_controls(self.planner.store.controls().await?);
            self.controls_changed = false;
        }
        self.cache
            .advance_failover_clocks(&self.planner.store)
            .await
    }

    fn requeue_for_events(&mut self) {
        let events = std::mem::take(&mut self.cache.events);
        if events.is_empty() {
            return;
        }
        let filter = events.filter(&self.cache.fleet);
        for (id, app) in &mut self.apps {
            match filter.requeue(id, app) {
                Some(Requeue::Decide(priority)) => {
                    app.is_settled = false;
                    self.queue.push(id.clone(), priority);
                }
                Some(Requeue::Advance(priority)) => self.queue.push(id.clone(), priority),
                None => {}
            }
        }
    }

    /// Stops following the topics that only calls, or applications that have since changed, asked for.
    fn release_unused_topics(&mut self) {
        let is_idle = self.backlog() == 0 && self.snapshot_requests.is_empty();
        if is_idle && self.topics_reviewed.elapsed() > TOPICS_LAST {
            self.cache.follow_only(app_state::topics_by_cluster(
                self.apps.values(),
                &self.cache.fleet,
            ));
            self.dependencies.forget_unused();
            self.topics_reviewed = Instant::now();
        }
    }

    /// Queues the applications whose clusters have been listed, or have been waited for long enough.
    fn release_waiting(&mut self) {
        for waiter in self
            .waiting
            .take_released(|cluster, topics| self.cache.is_awaited(cluster, topics))
        {
            let Some(app) = self.apps.get_mut(&waiter.id) else {
                continue;
            };
            app.has_waited = true;
            let unavailable = self.cache.unavailable(app.dependencies.topics);
            match self.cache.awaited_by(app, &unavailable).pop() {
                Some(cluster) => self.waiting.add(waiter, cluster, app.dependencies.topics),
                None => self.queue.push(waiter.id, waiter.priority),
            }
        }
    }
}
