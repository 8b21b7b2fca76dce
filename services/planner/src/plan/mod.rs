//! The planning loop: learns which applications need a look, and takes them in batches.

mod batch;
mod fleet;
mod queue;

use std::{collections::HashMap, pin::pin};

use fleet::Fleet;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use queue::Queue;
use skerry_api::{convert::ProgressByCluster, internal::WatchProgressRequest};
use skerry_model::AppId;
use skerry_runtime::{Fault, Role, Term, follow::Mirror};
use skerry_store::feed::KeyRange;

use crate::Planner;

/// What the last look at an application left behind.
struct Note {
    /// The version of the fleet against which it was placed.
    fleet: u64,
    awaits_progress: bool,
}

struct Planning {
    planner: Planner,
    term: Term,
    fleet: Fleet,
    progress: Mirror<AppId, ProgressByCluster>,
    notes: HashMap<AppId, Note>,
    queue: Queue,
}

pub(crate) async fn run(planner: Planner, term: Term) -> Result<(), Fault> {
    let (peers, application_shards) = (&planner.peers, term.shards.0);
    let mut edits = pin!(planner.applications.watch(None, KeyRange::all()));
    let progress = Mirror::new(peers, Role::StatusAggregator, move |client, cursor| async move {
        client.progress().watch_progress(WatchProgressRequest { application_shards, cursor }).await
    });
    let mut state =
        Planning { fleet: Fleet::new(peers), progress, notes: HashMap::new(), queue: Queue::default(), planner, term };
    let mut listed = false;
    loop {
        let (was_live, fleet_version) = (state.progress.live, state.fleet.version);
        let ready = state.fleet.is_known() && !state.queue.is_empty();
        // News comes first, so that a batch is as large, and as well informed, as it can be.
        tokio::select! {
            biased;
            Some(batch) = edits.next() => {
                let batch = batch?;
                listed &= !batch.position.reset;
                for (id, _) in batch.changes.into_iter().filter(|(id, _)| state.term.shards.has(id)) {
                    state.queue.push(id, listed);
                }
                listed |= batch.position.synced;
            }
            () = state.fleet.changed() => {}
            changed = state.progress.changed() => {
                let returned = state.progress.live && !was_live;
                let ids = changed.into_iter().map(|(id, _)| id).chain(state.notes.keys().take_while(|_| returned).cloned());
                for id in ids.filter(|id| state.notes.get(id).is_some_and(|note| note.awaits_progress)) {
                    state.queue.push(id, true);
                }
            }
            () = state.queue.alarm(Timestamp::now()) => {}
            () = std::future::ready(()), if ready => state.plan_batch().boxed().await?,
        }
        if state.fleet.version != fleet_version {
            state.notes.keys().for_each(|id| state.queue.push(id.clone(), false));
        }
    }
}
