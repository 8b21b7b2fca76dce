//! Which of the costly topics some planner wants at present.

use std::{collections::BTreeMap, time::Duration};

use skerry_model::inventory::{Topic, Topics};
use tokio::sync::watch;

/// A planner asks for other topics by connecting again, and that must not restart the watches that it still needs.
const LINGER: Duration = Duration::from_secs(30);

/// How many readers want each topic.
#[derive(Clone, Default)]
pub(crate) struct Demand(watch::Sender<BTreeMap<Topic, i64>>);

/// Keeps topics wanted for as long as it lives, and a little longer.
pub(crate) struct Interest(Demand, Topics);

impl Demand {
    pub fn register(&self, topics: Topics) -> Interest {
        self.count(topics, 1);
        Interest(self.clone(), topics)
    }

    pub fn subscribe(&self) -> watch::Receiver<BTreeMap<Topic, i64>> {
        self.0.subscribe()
    }

    fn count(&self, topics: Topics, change: i64) {
        self.0.send_if_modified(|counts| {
            let before = counts.len();
            topics.iter().for_each(|topic| *counts.entry(topic).or_default() += change);
            counts.retain(|_, count| *count > 0);
            counts.len() != before
        });
    }
}

impl Interest {
    pub fn covers(&self, topic: Topic) -> bool {
        self.1.contains(topic)
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        let (demand, topics) = (self.0.clone(), self.1);
        _ = tokio::runtime::Handle::try_current().map(|runtime| {
            runtime.spawn(async move {
                tokio::time::sleep(LINGER).await;
                demand.count(topics, -1);
            })
        });
    }
}
