//! A simulated list-then-watch stream of one database table.

use skerry_model::feed::{Batch, Cursor, Position};
use skerry_runtime::watch::FeedEvent;

use super::Table;
use crate::{
    clock::Millis,
    context::Context,
    faults::{Process, Stream},
};

/// One reader's watch of a table. It has at most one batch on its way.
pub struct FeedWatch<K, V> {
    reader: Process,
    stream: Stream,
    /// The revision that the reader has been given. `None` if the next batch is a listing.
    delivered: Option<i64>,
    in_flight: Option<InFlight<K, V>>,
    is_connected: bool,
}

/// A batch that has been sent and has not arrived.
struct InFlight<K, V> {
    arrival: Millis,
    batch: Batch<K, V>,
}

impl<K: Ord + Clone, V> FeedWatch<K, V> {
    /// A watch that starts with a listing.
    pub fn new(reader: Process, stream: Stream) -> Self {
        Self {
            reader,
            stream,
            delivered: None,
            in_flight: None,
            is_connected: false,
        }
    }

    /// A planner's watch of one of its own tables, which starts at the table's present revision.
    pub fn from_head<Row>(reader: Process, table: &Table<K, Row>) -> Self {
        Self {
            delivered: Some(table.revision),
            is_connected: true,
            ..Self::new(reader, Stream::OwnTables)
        }
    }

    /// Returns the event that arrives now, if any. `convert` makes what is sent of a row.
    pub fn poll<Row>(
        &mut self,
        table: &Table<K, Row>,
        context: &mut Context,
        convert: impl Fn(&Row) -> V,
    ) -> Option<FeedEvent<K, V>> {
        if !context.is_connected(self.reader, self.stream) {
            return self.disconnect(context);
        }
        if self.in_flight.is_none() {
            if self.is_connected && self.delivered == Some(table.revision) {
                return None;
            }
            self.is_connected = true;
            self.in_flight = Some(InFlight {
                arrival: context.arrival_time(self.reader, self.stream),
                batch: self.next_batch(table, convert),
            });
        }
        let clock = &mut context.clock;
        let arrived = self
            .in_flight
            .take_if(|sent| clock.has_reached(sent.arrival))?;
        clock.step_again();
        self.delivered = Some(arrived.batch.position.cursor.revision);
        Some(FeedEvent::Batch(arrived.batch))
    }

    /// Loses the batch that was on its way. The watch later either resumes or lists again.
    fn disconnect(&mut self, context: &mut Context) -> Option<FeedEvent<K, V>> {
        if !self.is_connected {
            return None;
        }
        self.is_connected = false;
        self.in_flight = None;
        if context.chance(0.5) {
            self.delivered = None;
        }
        Some(FeedEvent::Disconnected)
    }

    fn next_batch<Row>(&self, table: &Table<K, Row>, convert: impl Fn(&Row) -> V) -> Batch<K, V> {
        let changes = table.changes_since(self.delivered);
        Batch {
            position: Position {
                cursor: Cursor {
                    revision: table.revision,
                    ..Cursor::default()
                },
                reset: self.delivered.is_none(),
                synced: true,
            },
            changes: changes
                .map(|(key, row)| (key.clone(), row.map(&convert)))
                .collect(),
        }
    }
}
