//! What was last heard of each cluster. It outlasts the connection that brought it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use async_stream::stream;
use futures::{
    StreamExt,
    stream::{AbortHandle, BoxStream, SelectAll, abortable},
};
use skerry_api::{client::Client, internal};
use skerry_model::{
    ClusterName, Invalid, ObjectKey,
    feed::Bulletin,
    observation::{Observed, Sight},
};
use tonic::Streaming;

use crate::{
    Fault, Peers, Reply, Role,
    follow::{Backoff, differences, next},
};

pub struct View<K, V, H> {
    epoch: i64,
    pub header: H,
    pub entries: BTreeMap<K, Arc<V>>,
}

pub struct Changed<K, V, H> {
    pub cluster: ClusterName,
    pub former_header: Option<H>,
    /// Each key that changed, with its former value.
    pub entries: Vec<(K, Option<Arc<V>>)>,
}

pub struct Arrived<K, V, H> {
    pub cluster: ClusterName,
    pub former_header: Option<H>,
    /// The changes replace all that was known.
    pub reset: bool,
    /// `None` is a removal.
    pub changes: Vec<(K, Option<Arc<V>>)>,
}

pub struct Views<K, V, H> {
    pub clusters: HashMap<ClusterName, View<K, V, H>>,
    bulletins: BoxStream<'static, Bulletin<K, V, H>>,
}

impl<K, V, H> Views<K, V, H>
where
    K: Ord + Clone + Send + 'static,
    V: PartialEq + Send + Sync + 'static,
    H: Send + 'static,
{
    /// Follows every replica of a service, as they come and go.
    pub fn new<W, F>(peers: &Peers, role: Role, open: impl Fn(Client) -> F + Clone + Send + Sync + 'static) -> Self
    where
        W: TryInto<Bulletin<K, V, H>, Error = Invalid> + Send + 'static,
        F: Future<Output = Reply<Streaming<W>>> + Send + 'static,
    {
        let peers = peers.clone();
        let bulletins = stream! {
            let (mut directory, mut streams) = (peers.changes(), SelectAll::new());
            let mut followed = HashMap::<String, AbortHandle>::new();
            loop {
                let alive = peers.addresses(role);
                followed.extract_if(|address, _| !alive.contains(address)).for_each(|(_, handle)| handle.abort());
                for address in alive {
                    followed.entry(address.clone()).or_insert_with(|| {
                        let (stream, handle) = abortable(from_replica(peers.clone(), role, address, open.clone()));
                        streams.push(stream);
                        handle
                    });
                }
                while let Some(bulletin) = tokio::select! {
                    Some(bulletin) = streams.next() => Some(bulletin),
                    _ = directory.changed() => None,
                } {
                    yield bulletin;
                }
            }
        };
        Self { clusters: HashMap::new(), bulletins: bulletins.boxed() }
    }

    /// Follows what `other` would. The views stand until it replaces them.
    pub fn switch_to(&mut self, other: Self) {
        self.bulletins = other.bulletins;
    }

    /// Waits for news of one cluster. Cancelling this loses nothing.
    pub async fn changed(&mut self) -> Changed<K, V, H> {
        let Arrived { cluster, former_header, reset, changes } = self.arrived().await;
        let mut nothing = BTreeMap::new();
        let entries = self.clusters.get_mut(&cluster).map_or(&mut nothing, |view| &mut view.entries);
        let changed = if reset {
            let listed = changes.into_iter().filter_map(|(key, value)| Some((key, value?)));
            differences(std::mem::replace(entries, listed.collect()), entries)
        } else {
            let put = |(key, value): (K, Option<Arc<V>>)| match value {
                Some(value) => (key.clone(), entries.insert(key, value)),
                None => (key.clone(), entries.remove(&key)),
            };
            changes.into_iter().map(put).collect()
        };
        Changed { cluster, former_header, entries: changed }
    }

    /// The same, for a reader that keeps the entries in a form of its own. The views then hold only headers.
    pub async fn arrived(&mut self) -> Arrived<K, V, H> {
        while let Some(Bulletin { cluster, epoch, reset, header, changes, .. }) = self.bulletins.next().await {
            let known = self.clusters.get(&cluster).map(|view| view.epoch);
            if known > Some(epoch) || !reset && known != Some(epoch) {
                continue;
            }
            let (former_header, entries) =
                self.clusters.remove(&cluster).map(|view| (view.header, view.entries)).unzip();
            self.clusters.insert(cluster.clone(), View { epoch, header, entries: entries.unwrap_or_default() });
            return Arrived { cluster, former_header, reset, changes };
        }
        std::future::pending().await
    }
}

/// One replica's bulletins, each whole.
fn from_replica<K, V, H, W, F>(
    peers: Peers,
    role: Role,
    address: String,
    open: impl Fn(Client) -> F + Send + Sync + 'static,
) -> BoxStream<'static, Bulletin<K, V, H>>
where
    Bulletin<K, V, H>: Send + 'static,
    W: TryInto<Bulletin<K, V, H>, Error = Invalid> + Send + 'static,
    F: Future<Output = Reply<Streaming<W>>> + Send + 'static,
{
    let bulletins = stream! {
        let mut backoff = Backoff::default();
        loop {
            let mut watch: Result<Streaming<W>, Fault> = async { Ok(open(peers.at(&address)?).await?.into_inner()) }.await;
            let mut begun: Option<Bulletin<K, V, H>> = None;
            let error = loop {
                let mut bulletin: Bulletin<K, V, H> = match next(watch).await {
                    Ok((bulletin, rest)) => { watch = Ok(rest); bulletin }
                    Err(error) => break error,
                };
                backoff = Backoff::default();
                if let Some(mut earlier) = begun.take() {
                    earlier.changes.append(&mut bulletin.changes);
                    bulletin = Bulletin { more: bulletin.more, ..earlier };
                }
                if bulletin.more { begun = Some(bulletin) } else { yield bulletin }
            };
            backoff.pause(role, &error).await;
        }
    };
    bulletins.boxed()
}

pub fn observations(peers: &Peers, request: internal::WatchObservationsRequest) -> Views<ObjectKey, Observed, Sight> {
    Views::new(
        peers,
        Role::ClusterWatcher,
        move |client| async move { client.fleet().watch_observations(request).await },
    )
}
