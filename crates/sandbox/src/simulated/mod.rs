//! Simulates member clusters, with servers on loopback that speak enough of the Kubernetes API
//! for Skerry's services.
//!
//! They are for scale, and for failures that a real API server cannot be made to show. Nothing is
//! validated or scheduled, and a workload is ready as soon as it is written.

mod discovery;
mod fixtures;
mod objects;
mod routes;

use std::{net::SocketAddr, ops::Range, sync::Arc};

use anyhow::Result;
use axum::serve::ListenerExt;
pub use fixtures::Fixtures;
use kube::client::middleware::BaseUriLayer;
use objects::{Key, Objects};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use tower::Layer;

/// If all members shared one port, a burst of connections would overflow its accept queue. Those
/// that are dropped are tried again only after seconds, which no real fleet would cause.
const MEMBERS_PER_PORT: usize = 10;

/// A fleet of simulated members. Dropping it stops their servers.
pub struct Simulated {
    pub members: Arc<[Member]>,
    addresses: Vec<SocketAddr>,
    _servers: JoinSet<()>,
}

/// One simulated cluster: its objects, how it answers, and what it has been asked.
pub struct Member {
    pub name: String,
    fixtures: Fixtures,
    objects: Mutex<Objects>,
    behavior: watch::Sender<Behavior>,
    /// Wakes the watches.
    changed: watch::Sender<()>,
    traffic: Mutex<Traffic>,
}

/// How a simulated member answers requests.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Behavior {
    #[default]
    Normal,
    /// It takes requests, and answers none until its behavior changes.
    Hung,
    /// It answers 429, and asks for a pause of so many seconds.
    Throttling(u32),
    /// It refuses every write with this message, except writes to Skerry's Lease.
    Refusing(String),
    /// It allows no request for a Lease, as under a narrow role.
    ForbiddingLeases,
}

/// Counts of the requests that a member has had so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub requests: usize,
    /// Applies and deletions, including those of Skerry's mark.
    pub writes: usize,
    /// The part of `writes` that went to the Lease in which Skerry keeps its mark.
    pub mark_writes: usize,
    /// Reads of single objects that exist, including Skerry's mark.
    pub reads: usize,
    /// Lists of pods. A list of several pages counts once.
    pub listings: usize,
    /// Requests that have no answer yet.
    pub waiting: usize,
    /// The highest value that `waiting` has had.
    pub most_waiting: usize,
}

impl Traffic {
    /// The writes to everything but Skerry's mark.
    pub fn object_writes(&self) -> usize {
        self.writes - self.mark_writes
    }
}

impl Simulated {
    /// Starts `count` members, which are called `sim-0`, `sim-1` and so on.
    pub async fn start(count: usize, fixtures: Fixtures) -> Result<Self> {
        Self::start_numbered(0..count, fixtures).await
    }

    /// Starts a member for each of these numbers, so that several processes can each serve a part
    /// of one fleet. A member's index is still its position in `members`.
    pub async fn start_numbered(numbers: Range<usize>, fixtures: Fixtures) -> Result<Self> {
        let members: Arc<[Member]> = numbers
            .map(|i| Member::new(format!("sim-{i}"), fixtures))
            .collect();
        let mut addresses = Vec::new();
        let mut servers = JoinSet::new();
        for _ in 0..members.len().div_ceil(MEMBERS_PER_PORT) {
            let socket = TcpListener::bind("127.0.0.1:0").await?;
            addresses.push(socket.local_addr()?);
            let socket = socket.tap_io(|connection| _ = connection.set_nodelay(true));
            let router = routes::router(Arc::clone(&members));
            servers.spawn(async { _ = axum::serve(socket, router).await });
        }
        Ok(Self {
            members,
            addresses,
            _servers: servers,
        })
    }

    /// The API server URL of the member with this index.
    pub fn url(&self, member: usize) -> String {
        let address = self.addresses[member / MEMBERS_PER_PORT];
        format!("http://{address}/{member}")
    }

    /// A client that calls the member with this index in this process, and so opens no socket.
    pub fn client(&self, member: usize) -> Result<kube::Client> {
        let base_uri = BaseUriLayer::new(self.url(member).parse()?);
        let router = routes::router(Arc::clone(&self.members));
        Ok(kube::Client::new(base_uri.layer(router), "default"))
    }
}

impl Member {
    fn new(name: String, fixtures: Fixtures) -> Self {
        Self {
            name,
            fixtures,
            objects: Mutex::default(),
            behavior: watch::Sender::default(),
            changed: watch::Sender::default(),
            traffic: Mutex::default(),
        }
    }

    pub fn set_behavior(&self, behavior: Behavior) {
        self.behavior.send_replace(behavior);
    }

    pub fn traffic(&self) -> Traffic {
        *self.traffic.lock()
    }

    /// Returns a stored object, or null if there is none.
    pub fn object(&self, plural: &str, namespace: &str, name: &str) -> Value {
        let key = Key::new(plural, namespace, name);
        match self.objects.lock().get(&key) {
            Some(object) => objects::parse(&object),
            None => Value::Null,
        }
    }

    /// Deletes an object, as someone might by hand.
    pub fn delete(&self, plural: &str, namespace: &str, name: &str) {
        self.objects
            .lock()
            .delete(&Key::new(plural, namespace, name));
        self.changed.send_replace(());
    }

    /// Replaces the next of the pods that the member has from the start. It must have some.
    pub fn replace_pod(&self) {
        let mut objects = self.objects.lock();
        for event in self.fixtures.replace_pod(&self.name, objects.replaced_pods) {
            let pod = serde_json::from_str(&event.json).expect("a fixture is valid JSON");
            objects.record("pods", event.event_type, pod);
        }
        objects.replaced_pods += 1;
        self.changed.send_replace(());
    }

    /// Ends every watch as too old, so that everything is listed again.
    pub fn expire_watches(&self) {
        self.objects.lock().forget_history();
        self.changed.send_replace(());
    }
}
