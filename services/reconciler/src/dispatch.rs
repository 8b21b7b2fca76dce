//! Turns news from the other services into work in each cluster's lane.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use skerry_api::internal::WatchObservationsRequest;
use skerry_model::{AppId, ClusterName, shard::Shards};
use skerry_runtime::{Fault, Term, board, follow};
use tokio::{
    task::JoinSet,
    time::{Instant, interval_at, sleep_until},
};

use crate::{Reconciler, execute::Execution, lane::Lane};

/// Catches a change that no watcher was there to see, or that came while the object was being written.
const AUDIT: Duration = Duration::from_secs(15);

pub(crate) async fn run(reconciler: Reconciler, term: Term) -> Result<(), Fault> {
    let peers = &reconciler.peers;
    let (mut clusters, mut orders) = (follow::clusters(peers), follow::orders(peers, Shards::ALL, term.shards));
    let request =
        WatchObservationsRequest { application_shards: u64::MAX, cluster_shards: term.shards.0, markers_only: true };
    let mut views = board::observations(peers, request);
    let mut lanes = HashMap::<ClusterName, Lane>::new();
    let open = |name: &ClusterName| Lane::new(reconciler.outcomes.open(name.clone(), term.leases.epoch(name)));
    let (mut running, mut retries) = (JoinSet::<Execution>::new(), BTreeSet::<(Instant, ClusterName, AppId)>::new());
    let mut audit = interval_at(Instant::now() + AUDIT, AUDIT);
    loop {
        let mut touched = BTreeSet::new();
        let next_retry = retries.first().map(|(due, ..)| *due);
        tokio::select! {
            changed = clusters.changed() => for (name, _) in changed.into_iter().filter(|(name, _)| term.shards.has(name)) {
                lanes.entry(name.clone()).or_insert_with(|| open(&name)).describe(clusters.items.get(&name));
                touched.insert(name);
            },
            changed = orders.changed() => for (id, former) in changed {
                let present = orders.items.get(&id);
                for name in present.into_iter().chain(&former).flat_map(|orders| orders.assignments.clusters.keys()) {
                    let orders = present.filter(|orders| orders.assignments.clusters.contains_key(name));
                    lanes.entry(name.clone()).or_insert_with(|| open(name)).assign(name, &id, orders);
                    touched.insert(name.clone());
                }
            },
            changed = views.changed() => if let Some((lane, view)) = lanes.get_mut(&changed.cluster).zip(views.clusters.get(&changed.cluster)) {
                for (key, former) in changed.entries {
                    former.inspect(|former| lane.doubt(&former.marker.application, &key, view, true));
                }
                touched.insert(changed.cluster);
            },
            _ = audit.tick() => {
                lanes.retain(|_, lane| !lane.is_abandoned());
                views.clusters.retain(|name, _| clusters.cursor.is_none() || clusters.items.contains_key(name));
                for (name, view) in &views.clusters {
                    lanes.get_mut(name).into_iter().for_each(|lane| lane.audit(view));
                    touched.insert(name.clone());
                }
            }
            Some(finished) = running.join_next() => {
                let execution = finished.map_err(|error| Fault::Unavailable(error.to_string()))?;
                let (name, id) = (execution.cluster.clone(), execution.orders.application.clone());
                let retry = lanes.get_mut(&name).and_then(|lane| lane.finish(execution));
                retries.extend(retry.map(|due| (due, name.clone(), id)));
                touched.insert(name);
            }
            () = sleep_until(next_retry.unwrap_or_else(Instant::now)), if next_retry.is_some() => {
                if let Some((due, name, id)) = retries.pop_first() {
                    lanes.get_mut(&name).into_iter().for_each(|lane| lane.retry(&id, due));
                    touched.insert(name);
                }
            }
        }
        for name in touched {
            while let Some(execution) =
                lanes.get_mut(&name).and_then(|lane| lane.start(&name, views.clusters.get(&name)))
            {
                running.spawn(execution.run(reconciler.clone()));
            }
        }
    }
}
