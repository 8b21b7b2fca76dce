//! Goes on reading a stream of cluster deltas while its consumer is busy.
//!
//! Each cluster sends a delta every few seconds, to confirm that what is known of it is current. A
//! connection's own buffers hold only a few of a large fleet's, so a consumer that reads only
//! between long pieces of work would fall ever further behind, until every cluster looked silent.

use skerry_model::feed::ClusterDelta;
use tokio::{sync::mpsc, task::JoinSet, time::Instant};

use super::{DeltaStream, StreamHandle};

/// This is some 15 seconds of the deltas of 10,000 clusters. When it is reached, the senders wait.
const MAX_BUFFERED_DELTAS: usize = 65_536;

/// A [`DeltaStream`] that a task of its own reads into a buffer. Dropping it ends the task.
pub(super) struct ReadAhead<K, V, H> {
    buffer: mpsc::Receiver<BufferedDelta<K, V, H>>,
    _task: JoinSet<()>,
}

/// A delta that has been read from its connection, and not yet by the consumer.
struct BufferedDelta<K, V, H> {
    delta: ClusterDelta<K, V, H>,
    connection: StreamHandle,
    arrived: Instant,
}

impl<K, V, H> ReadAhead<K, V, H>
where
    ClusterDelta<K, V, H>: Send + 'static,
{
    pub fn start(mut stream: DeltaStream<K, V, H>) -> Self {
        let (sender, buffer) = mpsc::channel(MAX_BUFFERED_DELTAS);
        let mut task = JoinSet::new();
        task.spawn(async move {
            while let Ok(slot) = sender.reserve().await {
                let (delta, connection) = stream.next().await;
                slot.send(BufferedDelta {
                    delta,
                    connection,
                    arrived: Instant::now(),
                });
            }
        });
        Self {
            buffer,
            _task: task,
        }
    }

    /// How many deltas [`Self::next`] can return without waiting.
    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    /// Waits for the next delta, whose age includes its time in the buffer. Cancelling this loses
    /// nothing.
    pub async fn next(&mut self) -> (ClusterDelta<K, V, H>, StreamHandle) {
        let received = self.buffer.recv().await;
        let mut buffered = received.expect("the reading task ends only if it panics");
        buffered.delta.age += buffered.arrived.elapsed();
        (buffered.delta, buffered.connection)
    }
}
