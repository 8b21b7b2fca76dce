//! The planner's copy of the fleet: its clusters, what is in them, and how far that can be believed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use skerry_api::{
    convert::parse,
    internal::{GetFleetCursorRequest, WatchInventoryRequest},
};
use skerry_model::{
    AppId, ClusterName,
    cluster::{Cluster, Effect},
    controls::Controls,
    feed::Cursor,
    inventory::{Coverage, Fact, Topic, Topics},
    observation::Sight,
    text,
};
use skerry_placement::fleet::{Fleet, Knowledge, Site};
use skerry_runtime::{
    Fault, Peers, Role,
    board::{Changed, Views},
    follow::{self, Mirror},
};
use skerry_store::reservations::Versions;
use tokio::time::Instant;

/// Decisions are stable, so one made a moment before a cluster can be read would pass it over for good. They wait this
/// long for a first listing, and less for a watch that has broken.
const FIRST_LISTING: Duration = Duration::from_secs(10);
const RELISTING: Duration = Duration::from_secs(3);

/// Which decisions the news so far could alter.
#[derive(Default)]
pub(super) struct Stirred {
    pub all: bool,
    /// Those that lack room.
    pub waiting: bool,
    pub these: BTreeSet<AppId>,
    /// A drain has begun, gone on or ended. That alters no decision, but may alter who holds a budget.
    pub drains: bool,
}

pub(super) struct Outlook {
    pub fleet: Fleet,
    /// Of the reservations in `fleet`. A cluster with none has not had its ledger read.
    pub versions: Versions,
    pub stirred: Stirred,
    /// As of the last `refresh`.
    pub controls: Controls,
    /// The last thing that happened to each cluster, for the causes of decisions.
    news: BTreeMap<ClusterName, (&'static str, Instant)>,
    peers: Peers,
    clusters: Mirror<ClusterName, Cluster>,
    topics: Topics,
    /// When `topics` last changed.
    followed: Instant,
    inventories: Views<String, Fact, Coverage>,
    /// Until when each cluster is waited for.
    expected: BTreeMap<ClusterName, Instant>,
}

fn inventories(peers: &Peers, topics: &Topics) -> Views<String, Fact, Coverage> {
    let request = WatchInventoryRequest { topics: topics.iter().map(|topic| topic.name()).collect() };
    Views::new(peers, Role::ClusterWatcher, move |client| {
        let request = request.clone();
        async move { client.fleet().watch_inventory(request).await }
    })
}

impl Outlook {
    pub fn new(peers: &Peers) -> Self {
        let (fleet, versions, stirred, news, expected) = Default::default();
        let (clusters, topics) = (follow::clusters(peers), Topics::from(Topic::ALWAYS));
        let inventories = inventories(peers, &topics);
        Self {
            controls: Controls::default(),
            followed: Instant::now(),
            fleet,
            versions,
            stirred,
            news,
            peers: peers.clone(),
            clusters,
            topics,
            inventories,
            expected,
        }
    }

    /// Until the first listing is complete, an empty fleet would only mean an unknown one.
    pub fn is_known(&self) -> bool {
        self.clusters.cursor.is_some()
    }

    /// What has just happened to a cluster.
    pub fn news(&self, name: &ClusterName) -> Option<&str> {
        self.news.get(name).filter(|(_, time)| time.elapsed() < 2 * FIRST_LISTING).map(|(news, _)| *news)
    }

    pub fn topics(&self) -> &Topics {
        &self.topics
    }

    /// Follows exactly these topics from now on.
    pub fn follow(&mut self, topics: Topics) {
        if topics != self.topics {
            self.followed = Instant::now();
            let until = self.followed + FIRST_LISTING;
            self.expected = self.fleet.sites.keys().map(|name| (name.clone(), until)).collect();
            (self.inventories, self.topics) = (inventories(&self.peers, &topics), topics);
        }
    }

    /// Whether a decision that needs these topics should wait for some cluster.
    pub fn awaits(&self, topics: &Topics) -> bool {
        let now = Instant::now();
        let expected = self.expected.iter().filter(|(_, until)| **until > now);
        expected
            .filter_map(|(name, _)| self.fleet.sites.get(name))
            .any(|site| site.cluster.health.ready && !site.knows(topics))
    }

    /// Waits for news. Cancelling this loses nothing.
    pub async fn changed(&mut self) {
        let known = self.is_known();
        tokio::select! {
            changed = self.clusters.changed() => changed.into_iter().for_each(|(name, former)| self.take_cluster(name, former, known)),
            changed = self.inventories.changed(), if known => self.take_inventory(changed),
        }
    }

    fn take_cluster(&mut self, name: ClusterName, former: Option<Cluster>, is_news: bool) {
        let present = self.clusters.items.get(&name).cloned();
        let evictions = |it: &Cluster| it.spec.taints.iter().filter(|taint| taint.effect == Effect::NoExecute).count();
        let is_drained = present.as_ref().map(evictions) > former.as_ref().map(evictions);
        let news = match (former.map(|it| it.health.ready), present.as_ref().map(|it| it.health.ready)) {
            (_, None) => "was removed",
            (None, _) => "joined",
            (Some(true), Some(false)) => "stopped answering",
            (Some(false), Some(true)) => "recovered",
            _ if is_drained => "was drained",
            _ => "was changed",
        };
        self.news.extend(is_news.then(|| (name.clone(), (news, Instant::now()))));
        self.expected.insert(name.clone(), Instant::now() + FIRST_LISTING);
        self.stirred.all = true;
        match (present, self.fleet.sites.get_mut(&name)) {
            (Some(cluster), Some(site)) => Arc::make_mut(site).cluster = cluster,
            (Some(cluster), None) => {
                self.fleet.sites.insert(name.clone(), Site::new(cluster).into());
                self.take_inventory(Changed { cluster: name, former_header: None, entries: Vec::new() });
            }
            (None, _) => {
                self.fleet.sites.remove(&name);
                self.versions.remove(&name);
                self.inventories.clusters.remove(&name);
            }
        }
    }

    fn take_inventory(&mut self, Changed { cluster, former_header, entries }: Changed<String, Fact, Coverage>) {
        let Some((site, view)) = self.fleet.sites.get_mut(&cluster).zip(self.inventories.clusters.get(&cluster)) else {
            return;
        };
        if former_header.is_none() {
            *Arc::make_mut(site).inventory_mut() = view.entries.values().map(|fact| (**fact).clone()).collect();
            self.stirred.all = true;
        }
        for (key, former) in entries.iter().filter(|_| former_header.is_some()) {
            let (former, present) = (former.as_deref(), view.entries.get(key).map(|fact| &**fact));
            self.stirred.notice(site, former, present);
            let inventory = Arc::make_mut(site).inventory_mut();
            former.inspect(|fact| inventory.remove(fact));
            present.inspect(|fact| inventory.insert((*fact).clone()));
        }
        self.assess(&cluster);
    }

    fn assess(&mut self, name: &ClusterName) {
        let Some(site) = self.fleet.sites.get_mut(name) else { return };
        let coverage = self.inventories.clusters.get(name).map(|view| &view.header);
        let fresh = coverage.filter(|coverage| is_fresh(coverage));
        let known = fresh.map(|coverage| &coverage.topics & &self.topics).unwrap_or_default();
        // What an earlier connection told stands while a new one is being made.
        let reconnecting = coverage.is_none() && self.expected.contains_key(name);
        if reconnecting || site.knowledge == Knowledge::Of(known.clone()) {
            return;
        }
        if !site.knows(&known) {
            self.stirred.all = true;
        } else if fresh.is_some() {
            self.expected.entry(name.clone()).or_insert(Instant::now() + RELISTING);
        }
        Arc::make_mut(site).knowledge = Knowledge::Of(known);
    }

    /// Stops believing what has not been confirmed for a while.
    pub fn age(&mut self) {
        let now = Instant::now();
        self.expected.retain(|_, until| *until > now);
        let names = Vec::from_iter(self.fleet.sites.keys().cloned());
        names.iter().for_each(|name| self.assess(name));
        // With no word of any cluster it is the cluster-watcher that is away, and all of them will be back together.
        if self.is_blind() {
            self.expected = names.into_iter().map(|name| (name, now + FIRST_LISTING)).collect();
        }
        // A cluster's pace is set by how many applications it has, so its ledger must have been read.
        if !self.versions.is_empty() {
            self.keep_vigil();
        }
    }

    fn is_blind(&self) -> bool {
        !self.inventories.clusters.values().any(|view| is_fresh(&view.header))
    }

    pub fn keep_vigil(&mut self) {
        // Asking for other topics starts the inventories afresh, and that is not blindness.
        let is_blind = self.is_blind() && self.followed.elapsed() > RELISTING;
        if self.fleet.keep_vigil(is_blind, &self.controls.confirmed_outages, Timestamp::now()) {
            self.stirred.all = true;
            if let Some((_, hold)) = self.fleet.holds().next() {
                let clusters = text::some_of(self.fleet.holds().map(|(cluster, _)| &cluster.name), 10);
                tracing::error!(clusters, reason = hold.reason(), "failover is stopped");
            }
        }
    }

    /// Waits for changes to clusters that have been acknowledged but have not arrived here.
    pub async fn catch_up(&mut self) {
        let caught_up = async {
            let head =
                self.peers.any(Role::ClusterWatcher).await?.fleet().get_fleet_cursor(GetFleetCursorRequest {}).await?;
            let head: Cursor = parse("cursor", &head.into_inner().cursor)?;
            while self.clusters.cursor.is_none_or(|seen| seen.epoch != head.epoch || seen.revision < head.revision) {
                self.changed().await;
            }
            Ok::<_, Fault>(())
        };
        // With no cluster-watcher there can be no change, and planning goes on with the fleet as last seen.
        _ = tokio::time::timeout(Duration::from_secs(3), caught_up).await;
    }
}

fn is_fresh(coverage: &Coverage) -> bool {
    Timestamp::now().duration_since(coverage.time) <= Sight::TRUSTED_FOR
}

impl Stirred {
    fn notice(&mut self, site: &Site, former: Option<&Fact>, present: Option<&Fact>) {
        for fact in former.into_iter().chain(present) {
            self.drains |= match fact {
                Fact::Node(node) => node.spec.unschedulable,
                Fact::Pod(pod) => site.inventory().is_cordoned(&pod.spec.node_name),
                _ => false,
            };
            match fact {
                Fact::Served(_) => self.all = true,
                Fact::Pod(pod) if pod.unschedulable_since().is_some() => {
                    let owners =
                        site.reservations().iter().filter(|(_, workloads)| workloads.iter().any(|it| it.owns(pod)));
                    self.these.extend(owners.map(|(id, _)| id.clone()));
                }
                // A pod that has not found a node changes nobody's room.
                Fact::Pod(pod) if present.is_some() && !pod.is_running() => {}
                _ => self.waiting = true,
            }
        }
    }
}
