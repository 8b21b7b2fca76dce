//! Watches Skerry's objects in one member, and publishes them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{
    StreamExt,
    stream::{AbortHandle, SelectAll, abortable},
};
use jiff::Timestamp;
use serde_json::{Value, json};
use skerry_kinds::{drift, table, trim::trim};
use skerry_member::{Decoded, LiveObject, Member, Parts, WatchEvent, WatchScope};
use skerry_model::{
    ClusterName, Generation, ObjectKey,
    marker::{INSTALLATION_LABEL, Owner},
    observation::{ObservedObject, WatchSync},
};
use skerry_runtime::{ShardLease, follow::Backoff};
use skerry_store::clusters::ClusterRecord;
use tokio::{sync::watch, time::Instant};

use crate::{
    Watcher,
    health::{Contact, Prober},
    inventory,
    persist::{GroupKind, WatchedCluster, keep_watching},
    troubles::PodProblems,
    turns::ListPermit,
};

/// How long readers go on with a former watcher's view while this one is incomplete.
pub(crate) const HANDOVER: Duration = Duration::from_secs(4);

/// A status ends up in protobuf messages, which take three levels for each of its own, and whose parsers stop at 100.
const PUBLISHED_DEPTH: usize = 28;

/// `edits` wakes whenever the cluster is edited. Its watches start again only if it needs another client.
pub(crate) async fn run(
    watcher: Watcher,
    term: ShardLease,
    name: ClusterName,
    wanted: watch::Receiver<Option<BTreeSet<GroupKind>>>,
    mut edits: watch::Receiver<Generation>,
    listed: Arc<AtomicBool>,
) {
    loop {
        let turn = watcher.turns.take(&name).await;
        edits.mark_unchanged();
        let Some((member, membership)) = connect(&watcher, &name).await else {
            return;
        };
        let credential = membership.credential.clone();
        tokio::select! {
            () = observe(watcher.clone(), term.clone(), member.clone(), membership, wanted.clone(), &listed, turn) => {}
            () = watcher.keep_signed_in(&term, &name, &member, credential, &mut edits) => {}
        }
    }
}

async fn observe(
    watcher: Watcher,
    term: ShardLease,
    member: Member,
    ClusterRecord {
        cluster, identity, ..
    }: ClusterRecord,
    mut wanted: watch::Receiver<Option<BTreeSet<GroupKind>>>,
    listed: &AtomicBool,
    turn: ListPermit,
) {
    let name = cluster.name;
    let source = WatchedCluster::new(member, name.clone());
    let page = watcher
        .observations
        .open(name.clone(), term.leases.epoch(&name));
    let installation = watcher.store.installation().to_owned();
    let (contact, facts) = (
        watch::Sender::new(Contact {
            time: Instant::now(),
            breaks: 0,
        }),
        watcher
            .inventories
            .open(name.clone(), term.leases.epoch(&name)),
    );
    let (troubles, demand, rooms) = (
        PodProblems::default(),
        watcher.demand.clone(),
        watcher.rooms.clone(),
    );
    let mut inventory = Box::pin(inventory::run(
        facts,
        source.clone(),
        demand,
        rooms,
        troubles.clone(),
        contact.subscribe(),
        turn,
    ));
    let troubled = |key: &ObjectKey, observed: ObservedObject| ObservedObject {
        pod_problem: troubles.of(key),
        ..observed
    };
    let prober = Prober {
        watcher,
        term,
        source: source.clone(),
        identity,
        stored: cluster.health,
    };
    let mut answers = Box::pin(prober.answers());
    let (mut sightings, mut watches) =
        (SelectAll::new(), BTreeMap::<GroupKind, AbortHandle>::new());
    let (mut sight, mut published, started) =
        (WatchSync::default(), None::<WatchSync>, Instant::now());
    loop {
        tokio::select! {
            () = &mut inventory => return,
            Some(answer) = answers.next() => {
                sight.time = Timestamp::now();
                contact.send_modify(|it| *it = Contact { time: Instant::now(), breaks: it.breaks + u32::from(answer.failures > 1) });
                // After a long silence a watch may be dead without knowing it.
                if answer.failures > 1 {
                    (sightings, watches, sight.kinds) = Default::default();
                }
            }
            Ok(()) = wanted.changed() => {}
            owners = troubles.changed() => {
                owners.iter().for_each(|key| page.update(key.clone(), |observed| troubled(key, observed.clone())));
                continue;
            }
            Some((kind, sighting)) = sightings.next() => {
                let kind: GroupKind = kind;
                match sighting {
                    WatchEvent::Changed::<(ObjectKey, Option<ObservedObject>)>((key, observed)) => {
                        page.set(key.clone(), observed.map(|observed| troubled(&key, observed)));
                        continue;
                    }
                    WatchEvent::Gone((key, _)) => { page.set(key, None); continue }
                    WatchEvent::Listed(objects) => {
                        let objects = objects.into_iter().filter_map(|(key, observed)| Some((key.clone(), troubled(&key, observed?))));
                        page.replace(|key| kind.of(key), objects.collect());
                    }
                    WatchEvent::Current => _ = sight.kinds.insert(kind.to_string()),
                    WatchEvent::Lost(_) => _ = sight.kinds.remove(&kind.to_string()),
                }
            }
        }

        let kinds = wanted.borrow_and_update().clone();
        let is_wanted = |kind: &GroupKind| kinds.as_ref().is_some_and(|kinds| kinds.contains(kind));
        let unwanted = Vec::from_iter(watches.extract_if(.., |kind, _| !is_wanted(kind)));
        unwanted
            .iter()
            .for_each(|(kind, _)| _ = sight.kinds.remove(&kind.to_string()));
        let answered = sight.time != Timestamp::default();
        for kind in kinds.iter().flatten().filter(|_| answered) {
            watches.entry(kind.clone()).or_insert_with(|| {
                let scope = WatchScope {
                    labels: format!("{INSTALLATION_LABEL}={installation}"),
                    parts: if table::lookup(&kind.group, &kind.kind).has_no_status {
                        Parts::Metadata
                    } else {
                        Parts::All
                    },
                    ..WatchScope::default()
                };
                let (installation, of) = (installation.clone(), kind.clone());
                let reduce = move |decoded| reduce(&installation, &of, decoded);
                let tag = kind.clone();
                let watch = keep_watching(source.clone(), kind.clone(), scope, reduce);
                let (stream, handle) =
                    abortable(watch.map(move |sighting| (tag.clone(), sighting)));
                sightings.push(stream);
                handle
            });
        }
        let complete = kinds.is_some() && sight.kinds.len() == watches.len();
        listed.fetch_or(answered && complete, Ordering::Relaxed);
        if answered
            && published.as_ref() != Some(&sight)
            && (published.is_some() || complete || started.elapsed() > HANDOVER)
        {
            let confirmed = contact.borrow().time;
            match published.replace(sight.clone()) {
                Some(former) if former.kinds == sight.kinds => {
                    page.renew_header(sight.clone(), confirmed)
                }
                _ => page.set_header_as_of(sight.clone(), confirmed),
            }
        }
        // Only now that the kind is no longer vouched for, or its objects would seem to have been deleted.
        for (kind, handle) in unwanted {
            handle.abort();
            page.replace(|key| kind.of(key), BTreeMap::new());
        }
    }
}

/// `None` if the cluster has been removed.
async fn connect(watcher: &Watcher, name: &ClusterName) -> Option<(Member, ClusterRecord)> {
    let mut backoff = Backoff::default();
    loop {
        let error = match watcher
            .store
            .cluster_record(&watcher.vault, name)
            .await
            .transpose()?
        {
            Ok(membership) => match Member::new(&membership.credential) {
                Ok(member) => return Some((member, membership)),
                Err(error) => error.to_string(),
            },
            Err(error) => error.to_string(),
        };
        tracing::warn!(cluster = %name, error, "cannot load the credential");
        tokio::time::sleep(backoff.pause_for(Duration::from_secs(10))).await;
    }
}

fn reduce(
    installation: &str,
    kind: &GroupKind,
    decoded: Decoded,
) -> (ObjectKey, Option<ObservedObject>) {
    let LiveObject {
        mut metadata,
        mut data,
        ..
    } = decoded.object;
    let [namespace, name] =
        [&metadata.namespace, &metadata.name].map(|it| it.as_deref().unwrap_or_default());
    let key = ObjectKey::new(&kind.group, &kind.kind, namespace, name);
    let Owner::Application(marker) = drift::owner(installation, &metadata) else {
        return (key, None);
    };
    let fields = drift::fingerprint(&metadata);
    metadata.managed_fields = None;
    data["metadata"] = json!(metadata);
    drop_below(&mut data, PUBLISHED_DEPTH);
    let object = (&trim(&key, &data)).into();
    let unreadable = decoded.problem.map(|flaw| flaw.to_string());
    (
        key,
        Some(ObservedObject {
            marker,
            object,
            managed_fields_hash: fields,
            pod_problem: String::new(),
            unreadable,
        }),
    )
}

/// Puts null in place of the maps and lists that start more than `levels` deep.
fn drop_below(value: &mut Value, levels: usize) {
    match value {
        Value::Object(_) | Value::Array(_) if levels == 0 => *value = Value::Null,
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| drop_below(field, levels - 1)),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| drop_below(item, levels - 1)),
        _ => {}
    }
}
