//! Keeps one task for each of this replica's clusters, and tells it which kinds to watch.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use skerry_model::{ClusterName, assignment::Orders, cluster::Cluster, shard::Shards};
use skerry_runtime::{Fault, Term, follow};
use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
};

use crate::{Watcher, observe, persist::GroupKind};

struct Task {
    /// A cluster of another generation may have another credential.
    etag: String,
    handle: AbortHandle,
    /// `None` until the planner has said.
    kinds: watch::Sender<Option<BTreeSet<GroupKind>>>,
}

/// For each cluster, how many applications have each kind there.
#[derive(Default)]
struct Needs(HashMap<ClusterName, BTreeMap<GroupKind, i64>>);

impl Needs {
    fn count(&mut self, orders: &Orders, change: i64) {
        for (cluster, assignment) in &orders.assignments.clusters {
            let keys = orders.assignments.objects(assignment).map(|entry| &entry.object.key);
            let counts = self.0.entry(cluster.clone()).or_default();
            for (group, kind) in BTreeSet::from_iter(keys.map(|key| (key.group(), key.kind()))) {
                *counts.entry(GroupKind { group: group.into(), kind: kind.into() }).or_default() += change;
            }
            counts.retain(|_, count| *count != 0);
        }
    }

    /// The common workloads are always watched, to notice applications that a restored database has forgotten.
    fn of(&self, cluster: &ClusterName) -> BTreeSet<GroupKind> {
        let always = ["Deployment", "StatefulSet"].map(|kind| GroupKind { group: "apps".into(), kind: kind.into() });
        self.0.get(cluster).into_iter().flat_map(BTreeMap::keys).cloned().chain(always).collect()
    }
}

pub(crate) async fn run(watcher: Watcher, term: Term) -> Result<(), Fault> {
    let mut clusters = follow::clusters(&watcher.peers);
    let mut orders = follow::orders(&watcher.peers, Shards::ALL, term.shards);
    let (mut running, mut tasks, mut needs) = (JoinSet::new(), HashMap::<ClusterName, Task>::new(), Needs::default());
    loop {
        let mut touched = BTreeSet::new();
        let informed = orders.cursor.is_some();
        tokio::select! {
            changed = clusters.changed() => for (name, _) in changed.into_iter().filter(|(name, _)| term.shards.has(name)) {
                let cluster: Option<&Cluster> = clusters.items.get(&name);
                let etag = cluster.map(skerry_api::convert::cluster_etag);
                if tasks.get(&name).map(|task| &task.etag) == etag.as_ref() {
                    continue;
                }
                tasks.remove(&name).inspect(|task| task.handle.abort());
                if let Some(etag) = etag {
                    let kinds = watch::Sender::new(None);
                    let handle = running.spawn(observe::run(watcher.clone(), term.clone(), name.clone(), kinds.subscribe()));
                    tasks.insert(name.clone(), Task { etag, handle, kinds });
                    touched.insert(name);
                }
            },
            changed = orders.changed() => for (id, former) in changed {
                for (orders, change) in [(orders.items.get(&id), 1), (former.as_ref(), -1)] {
                    orders.inspect(|orders| needs.count(orders, change));
                    touched.extend(orders.into_iter().flat_map(|orders| orders.assignments.clusters.keys().cloned()));
                }
            },
            Some(ended) = running.join_next() => if let Some(error) = ended.err().filter(|error| error.is_panic()) {
                return Err(Fault::Unavailable(error.to_string()));
            },
        }
        if !informed {
            touched.extend(tasks.keys().cloned());
        }
        for name in touched.iter().filter(|_| orders.cursor.is_some()) {
            let wanted = Some(needs.of(name));
            tasks.get(name).map(|task| task.kinds.send_if_modified(|kinds| std::mem::replace(kinds, wanted) != *kinds));
        }
    }
}
