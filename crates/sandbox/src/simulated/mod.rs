//! Simulated members: one server on loopback that speaks enough of the Kubernetes API for Skerry's services.
//!
//! They are for scale, and for faults that a real API server cannot be made to show. Nothing is validated or
//! scheduled, and a workload is ready as soon as it is written.

mod discovery;
mod fixtures;
mod objects;
mod routes;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Result;
pub use fixtures::Fixtures;
use objects::Objects;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

pub struct Simulated {
    pub members: Arc<[Member]>,
    address: SocketAddr,
    _server: JoinSet<()>,
}

pub struct Member {
    pub name: String,
    fixtures: Fixtures,
    objects: Mutex<Objects>,
    mood: watch::Sender<Behavior>,
    /// Wakes the watches.
    changed: watch::Sender<()>,
    traffic: Mutex<Traffic>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Behavior {
    #[default]
    Normal,
    /// It takes requests, and answers none until its mood changes.
    Hung,
    /// It answers 429, and asks for a pause of so many seconds.
    Throttling(u32),
    /// It refuses every write with this message, but for those to Skerry's Lease.
    Refusing(String),
    /// It allows no request for a Lease, as under a narrow role.
    ForbiddingLeases,
}

/// Requests so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub requests: usize,
    pub writes: usize,
    /// Of single objects that exist.
    pub reads: usize,
    /// Of pods, from the first page.
    pub listings: usize,
    /// Those that have no answer yet, and the most that there have been.
    pub waiting: usize,
    pub most_waiting: usize,
}

impl Simulated {
    /// The members are called `sim-0`, `sim-1` and so on.
    pub async fn start(count: usize, fixtures: Fixtures) -> Result<Self> {
        let members = Arc::from_iter((0..count).map(|i| {
            let (objects, mood, changed, traffic) = Default::default();
            Member {
                name: format!("sim-{i}"),
                fixtures,
                objects,
                mood,
                changed,
                traffic,
            }
        }));
        let (socket, mut server) = (TcpListener::bind("127.0.0.1:0").await?, JoinSet::new());
        let (address, router) = (socket.local_addr()?, routes::router(Arc::clone(&members)));
        let socket =
            axum::serve::ListenerExt::tap_io(socket, |connection| _ = connection.set_nodelay(true));
        server.spawn(async { _ = axum::serve(socket, router).await });
        Ok(Self {
            members,
            address,
            _server: server,
        })
    }

    pub fn url(&self, member: usize) -> String {
        format!("http://{}/{member}", self.address)
    }
}

impl Member {
    pub fn set_behavior(&self, mood: Behavior) {
        self.mood.send_replace(mood);
    }

    pub fn traffic(&self) -> Traffic {
        *self.traffic.lock()
    }

    /// Null if there is none.
    pub fn object(&self, plural: &str, namespace: &str, name: &str) -> Value {
        self.objects
            .lock()
            .get(&[plural, namespace, name].map(Into::into))
            .map_or(json!(null), |it| (*it).clone())
    }

    /// Deletes an object, as someone might by hand.
    pub fn delete(&self, plural: &str, namespace: &str, name: &str) {
        self.objects
            .lock()
            .delete(&[plural, namespace, name].map(Into::into));
        self.changed.send_replace(());
    }

    /// Ends every watch as too old, so that everything is listed again.
    pub fn expire_watches(&self) {
        self.objects.lock().forget_history();
        self.changed.send_replace(());
    }
}
