//! Lends the planning loop's copy of the fleet to a call, so that a preview costs no listing of its own.

use std::{sync::Arc, time::Duration};

use skerry_model::inventory::Topics;
use skerry_placement::fleet::Fleet;
use skerry_runtime::Fault;
use tokio::sync::{Mutex, mpsc, oneshot};

pub(super) struct Glance {
    pub topics: Topics,
    pub reply: oneshot::Sender<Fleet>,
}

#[derive(Clone)]
pub(crate) struct Glances {
    sender: mpsc::Sender<Glance>,
    /// Each term's loop takes it in turn.
    pub(super) receiver: Arc<Mutex<mpsc::Receiver<Glance>>>,
}

impl Default for Glances {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(64);
        Self { sender, receiver: Arc::new(receiver.into()) }
    }
}

impl Glances {
    /// The fleet as it is now, with these topics gathered.
    pub async fn fleet(&self, topics: Topics, patience: Duration) -> Result<Fleet, Fault> {
        let ask = async {
            // A term that ends drops the questions that it holds.
            loop {
                let (reply, answer) = oneshot::channel();
                _ = self.sender.send(Glance { topics, reply }).await;
                if let Ok(fleet) = answer.await {
                    return fleet;
                }
            }
        };
        let late = |_| Fault::Unavailable("the planner cannot see the fleet at present; try again".into());
        tokio::time::timeout(patience, ask).await.map_err(late)
    }
}
