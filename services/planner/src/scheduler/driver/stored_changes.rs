//! Follows the changes to stored applications, settings and placements, in a task of its own.
//!
//! A *feed* is a stream of the changes to one table, and its *head* is the latest change. A feed
//! that is read only between the scheduler's batches falls behind while those are long, and users'
//! changes then wait behind work that is less urgent.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use skerry_model::{
    plan::placement::Placement,
    spec::{application::Application, setting::Setting},
};
use skerry_runtime::ServiceError;
use skerry_store::Store;
use tokio::{sync::mpsc, task::JoinSet};

use super::SchedulerContext;
use crate::scheduler::Event;

/// The scheduler acts on other placements only once a second, so it is not told much more often.
const PLACEMENTS_INTERVAL: Duration = Duration::from_millis(500);
/// A busy feed gives a few events a second. When this many wait, the feeds are no longer read.
const MAX_BUFFERED_EVENTS: usize = 256;

/// The events that the feeds have given, and the scheduler has not taken yet. Dropping it ends the
/// task.
pub(super) struct StoredChanges {
    events: mpsc::Receiver<Event>,
    _task: JoinSet<()>,
}

impl StoredChanges {
    /// Follows the feeds from their present heads.
    pub async fn follow(context: &SchedulerContext, store: &Store) -> Result<Self, ServiceError> {
        let head = Some(store.head::<Application>().await?);
        let applications = context
            .applications
            .with_store(store)
            .watch_with_retries(head);
        let head = Some(store.head::<Setting>().await?);
        let settings = context.settings.with_store(store).watch_with_retries(head);
        let placements = store.signal_changes::<Placement>(PLACEMENTS_INTERVAL);

        let (sender, events) = mpsc::channel(MAX_BUFFERED_EVENTS);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut applications = pin!(applications);
            let mut settings = pin!(settings);
            let mut placements = pin!(placements);
            while let Ok(slot) = sender.reserve().await {
                let event = tokio::select! {
                    Some(batch) = applications.next() => Event::ApplicationsChanged {
                        position: batch.position,
                        ids: batch.changes.into_iter().map(|(id, _)| id).collect(),
                    },
                    Some(batch) = settings.next() => Event::SettingsChanged {
                        position: batch.position,
                        keys: batch.changes.into_iter().map(|(key, _)| key).collect(),
                    },
                    Some(()) = placements.next() => Event::PlacementsChanged,
                };
                slot.send(event);
            }
        });
        Ok(Self {
            events,
            _task: task,
        })
    }

    /// Waits for the next event. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Event {
        let event = self.events.recv().await;
        event.expect("the task ends only if it panics")
    }

    /// Takes all the events that have arrived.
    pub fn take_buffered(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for _ in 0..self.events.len() {
            events.extend(self.events.try_recv().ok());
        }
        events
    }
}
