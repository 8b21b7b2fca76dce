//! The planner's copy of the fleet: its clusters, what is in them, and how far that can be believed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use jiff::Timestamp;
use skerry_api::{
    convert::parse,
    internal::{GetFleetCursorRequest, HurryClustersRequest},
};
use skerry_model::{
    ClusterName,
    cluster::{Cluster, Effect},
    controls::Controls,
    feed::Cursor,
    inventory::{Coverage, Fact, Topic, Topics},
    text,
};
use skerry_placement::fleet::{Fleet, Inventory, Knowledge, Site};
use skerry_runtime::{
    Fault, Peers, Role,
    board::{Arrived, Inventories},
    follow::{self, Mirror},
};
use skerry_store::reservations::Versions;
use tokio::{
    task::unconstrained,
    time::{Instant, timeout},
};

use super::stirred::Stirred;

/// Decisions are stable, so one made a moment before a cluster can be read would pass it over for good. They wait this
/// long for a first listing, or for the next of many, and less for a watch that has broken.
const FIRST_LISTING: Duration = Duration::from_secs(10);
const RELISTING: Duration = Duration::from_secs(3);
/// The longest that a flood of news holds up a batch.
const ABSORBING: Duration = Duration::from_millis(50);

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
    inventories: Inventories,
    /// Those that were heard of before their clusters were.
    early: BTreeMap<ClusterName, Inventory>,
    /// Until when each cluster is waited for.
    expected: BTreeMap<ClusterName, Instant>,
    /// Those that a user's change waits for.
    hurried: BTreeSet<ClusterName>,
}

impl Outlook {
    pub fn new(peers: &Peers) -> Self {
        let (fleet, versions, stirred, news, early, expected) = Default::default();
        let (clusters, topics) = (follow::clusters(peers), Topics::from(Topic::ALWAYS));
        let inventories = Inventories::new(peers);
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
            early,
            expected,
            hurried: BTreeSet::new(),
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

    pub fn topics(&self) -> Topics {
        self.topics
    }

    /// Follows exactly these topics from now on.
    pub fn follow(&mut self, topics: Topics) {
        if topics != self.topics {
            self.followed = Instant::now();
            let until = self.followed + FIRST_LISTING;
            self.expected = self.fleet.sites.keys().map(|name| (name.clone(), until)).collect();
            self.topics = topics;
            self.inventories.set_requests(self.fleet.sites.keys().map(|name| (name.clone(), topics)).collect());
        }
    }

    /// The clusters that a decision that needs these topics should wait for.
    pub fn awaited(&self, topics: Topics) -> impl DoubleEndedIterator<Item = &Cluster> {
        let now = Instant::now();
        let expected = self.expected.iter().filter(move |(_, until)| **until > now);
        let sites = expected.filter_map(|(name, _)| self.fleet.sites.get(name));
        sites.filter(move |site| site.cluster.health.ready && !site.knows(topics)).map(|site| &site.cluster)
    }

    /// Whether it should wait for this cluster or, with none, for any.
    pub fn awaits(&self, topics: Topics, cluster: Option<&ClusterName>) -> bool {
        let Some(name) = cluster else { return self.awaited(topics).next_back().is_some() };
        self.expected.get(name).is_some_and(|until| *until > Instant::now())
            && self.fleet.sites.get(name).is_some_and(|site| site.cluster.health.ready && !site.knows(topics))
    }

    /// Has these clusters listed first.
    pub fn hurry(&mut self, clusters: BTreeSet<ClusterName>) {
        self.hurried.extend(clusters);
        self.ask_for_hurried();
    }

    /// A request can be lost, so it is made again for as long as they are awaited.
    fn ask_for_hurried(&mut self) {
        self.hurried =
            std::mem::take(&mut self.hurried).into_iter().filter(|name| self.awaits(self.topics, Some(name))).collect();
        for watcher in self.peers.each(Role::ClusterWatcher).into_iter().take_while(|_| !self.hurried.is_empty()) {
            let request = HurryClustersRequest { clusters: self.hurried.iter().map(ToString::to_string).collect() };
            tokio::spawn(async move { _ = timeout(RELISTING, watcher.fleet().hurry_clusters(request)).await });
        }
    }

    /// Waits for news. Cancelling this loses nothing.
    pub async fn changed(&mut self) {
        let known = self.is_known();
        tokio::select! {
            changed = self.clusters.changed() => changed.into_iter().for_each(|(name, former)| self.take_cluster(name, former, known)),
            arrived = self.inventories.arrived(), if known => self.take_inventory(arrived),
        }
    }

    /// Takes the news that has already arrived. Every cluster is confirmed every few seconds, so at one message between
    /// batches a busy planner would fall behind, and take its fleet for unknown.
    pub fn absorb(&mut self) {
        let until = Instant::now() + ABSORBING;
        while Instant::now() < until && unconstrained(self.changed()).now_or_never().is_some() {}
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
        self.stirred.notice_cluster(self.fleet.sites.get(&name).map(Arc::as_ref), present.as_ref());
        match (present, self.fleet.sites.get_mut(&name)) {
            (Some(cluster), Some(site)) => Arc::make_mut(site).cluster = cluster,
            (Some(cluster), None) => {
                let mut site = Site::new(cluster);
                *site.inventory_mut() = self.early.remove(&name).unwrap_or_default();
                self.fleet.sites.insert(name.clone(), site.into());
                self.inventories.request([&name], self.topics);
                self.assess(&name);
            }
            (None, _) => {
                self.fleet.sites.remove(&name);
                self.versions.remove(&name);
                self.inventories.forget(&name);
            }
        }
    }

    fn take_inventory(&mut self, Arrived { cluster, former_header, reset, changes }: Arrived<String, Fact, Coverage>) {
        let is_first = former_header.is_none();
        let Some(site) = self.fleet.sites.get_mut(&cluster) else {
            let inventory = self.early.entry(cluster).or_default();
            news(inventory, reset, changes).into_iter().for_each(|(former, present)| put(inventory, former, present));
            return;
        };
        if is_first {
            *Arc::make_mut(site).inventory_mut() =
                changes.into_iter().filter_map(|(_, fact)| fact).map(Arc::unwrap_or_clone).collect();
            self.stirred.all = true;
            // Clusters take turns at their first listing, so the rest are still on their way.
            let unheard = self.expected.iter_mut().filter(|(name, _)| !self.inventories.has_view(name));
            let later = Instant::now() + FIRST_LISTING;
            unheard.for_each(|(_, until)| *until = later);
        } else {
            for (former, present) in news(site.inventory(), reset, changes) {
                self.stirred.notice(site, former.as_ref(), present.as_ref());
                put(Arc::make_mut(site).inventory_mut(), former, present);
            }
        }
        self.assess(&cluster);
    }

    fn assess(&mut self, name: &ClusterName) {
        let Some(site) = self.fleet.sites.get_mut(name) else { return };
        let known = self.inventories.known(name) & self.topics;
        // What an earlier connection told stands while a new one is being made.
        let reconnecting = !self.inventories.has_view(name) && self.expected.contains_key(name);
        if reconnecting || site.knowledge == Knowledge::Of(known) {
            return;
        }

        if !site.knows(known) {
            self.stirred.all = true;
        } else if self.inventories.is_fresh(name) {
            self.expected.entry(name.clone()).or_insert(Instant::now() + RELISTING);
        }
        Arc::make_mut(site).knowledge = Knowledge::Of(known);
    }

    /// Stops believing what has not been confirmed for a while.
    pub fn age(&mut self) {
        let now = Instant::now();
        self.expected.retain(|_, until| *until > now);
        self.ask_for_hurried();
        self.early.retain(|name, _| {
            let is_watched = self.inventories.is_fresh(name);
            if !is_watched {
                self.inventories.forget(name);
            }
            is_watched
        });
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
        !self.inventories.is_any_fresh()
    }

    pub fn keep_vigil(&mut self) {
        // Asking for other topics starts the inventories afresh, and that is not blindness.
        let is_blind = self.is_blind() && self.followed.elapsed() > RELISTING;
        let changed = self.fleet.keep_vigil(is_blind, &self.controls.confirmed_outages, Timestamp::now());
        changed.iter().for_each(|site| self.stirred.miss(site));
        if let Some((_, hold)) = self.fleet.holds().next().filter(|_| !changed.is_empty()) {
            let clusters = text::some_of(self.fleet.holds().map(|(cluster, _)| &cluster.name), 10);
            tracing::error!(clusters, reason = hold.reason(), "failover is stopped");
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
        _ = timeout(Duration::from_secs(3), caught_up).await;
    }
}

type Change = (Option<Fact>, Option<Fact>);

/// Each fact that a bulletin alters, as it was and as it is.
fn news(inventory: &Inventory, reset: bool, changes: Vec<(String, Option<Arc<Fact>>)>) -> Vec<Change> {
    let listed = BTreeSet::from_iter(changes.iter().filter(|_| reset).filter_map(|(key, _)| Fact::identify(key)));
    let gone = inventory.facts().take_while(|_| reset).filter(|fact| !listed.contains(&fact.identity()));
    let told = changes.iter().filter_map(|(key, present)| {
        let (topic, namespace, name) = Fact::identify(key)?;
        let (former, present) = (inventory.get(topic, namespace, name), present.as_deref());
        (former != present).then(|| (former.cloned(), present.cloned()))
    });
    gone.map(|fact| (Some(fact.clone()), None)).chain(told).collect()
}

fn put(inventory: &mut Inventory, former: Option<Fact>, present: Option<Fact>) {
    former.inspect(|fact| inventory.remove(fact.identity()));
    present.into_iter().for_each(|fact| inventory.insert(fact));
}
