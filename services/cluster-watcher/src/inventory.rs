//! Watches what scheduling depends on in one member, and publishes it, trimmed.

use std::{collections::BTreeMap, time::Duration};

use async_stream::stream;
use futures::{
    StreamExt,
    stream::{AbortHandle, BoxStream, SelectAll, abortable},
};
use serde_json::{Value, json};
use skerry_member::{DecodeProblem, Decoded, Error, LiveObject, Parts, WatchEvent, WatchScope};
use skerry_model::{
    ClusterName,
    inventory::{
        AdmissionPlugin, EXTENDED_RESOURCE_TOLERATION, InventoryKind, InventoryKinds,
        InventoryObject, InventorySync, PackedObject, Quota, RoomCount,
    },
    text,
};
use skerry_runtime::{board::ClusterWriter, follow::Backoff};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    demand::Subscriptions,
    discovery,
    health::Contact,
    observe::HANDOVER,
    persist::{GroupKind, WatchedCluster, keep_watching},
    rooms::Rooms,
    troubles::{self, PodProblem, PodProblems},
    turns::ListPermit,
};

/// Admission plugins change only when an API server restarts.
const REPROBE: Duration = Duration::from_secs(300);

pub(crate) struct Found {
    key: String,
    /// `None` if the object cannot be read.
    fact: Option<PackedObject>,
    trouble: Option<PodProblem>,
}

impl From<InventoryObject> for Found {
    fn from(fact: InventoryObject) -> Self {
        Self {
            key: fact.key(),
            fact: Some(fact.pack()),
            trouble: None,
        }
    }
}

type Sightings = BoxStream<'static, WatchEvent<Found>>;

/// The topic under which a source's facts are kept. Images come with the nodes, in place of a plain watch on those.
fn kept_as(source: InventoryKind) -> InventoryKind {
    if source == InventoryKind::Images {
        InventoryKind::Nodes
    } else {
        source
    }
}

/// Whether a sighting of quotas has one whose scope depends on the member's default PriorityClass.
fn has_priority_scope(sighting: &WatchEvent<Found>) -> bool {
    let quotas = match sighting {
        WatchEvent::Listed(quotas) => quotas.as_slice(),
        WatchEvent::Changed(quota) => std::slice::from_ref(quota),
        _ => return false,
    };
    quotas
        .iter()
        .filter_map(|found| found.fact.as_ref())
        .any(|fact| {
            serde_json::from_slice::<Quota>(&fact.content.json)
                .is_ok_and(|quota| quota.is_scoped_by_priority_class())
        })
}

pub(crate) async fn run(
    page: ClusterWriter<String, PackedObject, InventorySync>,
    from: WatchedCluster,
    demand: Subscriptions,
    rooms: Rooms,
    troubles: PodProblems,
    mut contact: watch::Receiver<Contact>,
    turn: ListPermit,
) {
    let (mut demanded, started) = (demand.subscribe(), Instant::now());
    let (mut sightings, mut watches) = (
        SelectAll::new(),
        BTreeMap::<InventoryKind, AbortHandle>::new(),
    );
    let mut coverage = InventorySync::default();
    let mut confirmed = contact.borrow().time;
    let mut published = None::<(InventorySync, Instant)>;
    let mut breaks = 0;
    let (mut is_counted, turn_ends, mut turn) = (false, turn.ends, Some(turn));
    // The topics that this member's own objects call for, whatever the planners demand.
    let mut implied = InventoryKinds::new();
    loop {
        tokio::select! {
            Ok(()) = contact.changed() => {
                let contact = *contact.borrow();
                confirmed = contact.time;
                if std::mem::replace(&mut breaks, contact.breaks) != breaks {
                    (sightings, watches, coverage.synced_kinds) = Default::default();
                }
            }
            Ok(()) = demanded.changed(), if !watches.is_empty() => {}
            () = sleep_until(turn_ends), if turn.is_some() => {
                turn = None;
                continue;
            }
            Some((source, sighting)) = sightings.next() => {
                let source: InventoryKind = source;
                is_counted = false;
                if source == InventoryKind::Quotas && has_priority_scope(&sighting) {
                    implied |= InventoryKind::PriorityClasses;
                }
                match sighting {
                    WatchEvent::Changed(Found { key, fact: Some(fact), trouble }) => {
                        troubles.set(&key, trouble);
                        page.set(key, Some(fact));
                        if implied.iter().all(|topic| watches.contains_key(&topic)) {
                            continue;
                        }
                    }
                    // What was last read of the object stands.
                    WatchEvent::Changed(_) => continue,
                    WatchEvent::Gone(Found { key, .. }) => {
                        troubles.set(&key, None);
                        page.set(key, None);
                        continue;
                    }
                    WatchEvent::Listed(listed) => {
                        if source == InventoryKind::Pods {
                            troubles.clear();
                        }
                        let facts = listed.into_iter().filter_map(|Found { key, fact, trouble }| {
                            troubles.set(&key, trouble);
                            Some((key, fact?))
                        });
                        page.replace(|key| kept_as(source).has_key(key), facts.collect());
                    }
                    WatchEvent::Current => coverage.synced_kinds |= source | kept_as(source),
                    WatchEvent::Lost(_) => coverage.synced_kinds -= source | kept_as(source),
                }
            }
        }

        let wanted = demand.of(&from.cluster) | implied;
        let sources = if wanted.contains(InventoryKind::Images) {
            wanted - InventoryKind::Nodes
        } else {
            wanted
        };
        let unwanted = Vec::from_iter(watches.extract_if(.., |topic, _| !sources.contains(*topic)));
        for topic in sources {
            watches.entry(topic).or_insert_with(|| {
                let (stream, handle) =
                    abortable(follow(&from, topic).map(move |sighting| (topic, sighting)));
                sightings.push(stream);
                handle
            });
        }
        coverage.synced_kinds &= wanted;
        turn.take_if(|_| coverage.synced_kinds == wanted);
        let is_due =
            published.is_some() || coverage.synced_kinds == wanted || started.elapsed() > HANDOVER;
        if is_due && published != Some((coverage.clone(), confirmed)) {
            match published.replace((coverage.clone(), confirmed)) {
                Some((former, _)) if former == coverage => {
                    page.renew_header(coverage.clone(), confirmed)
                }
                _ => page.set_header_as_of(coverage.clone(), confirmed),
            }
        }
        // A change to one node or pod waits for the next probe, which bounds how often they are all added up.
        if !is_counted
            && coverage
                .synced_kinds
                .is_superset(InventoryKind::Nodes | InventoryKind::Pods)
        {
            let mut count = RoomCount::default();
            page.for_each(|fact| count.add(fact));
            rooms.set(from.cluster.clone(), count.total());
            is_counted = true;
        }
        for (topic, handle) in unwanted {
            handle.abort();
            page.replace(
                |key| !wanted.contains(topic) && topic.has_key(key),
                BTreeMap::new(),
            );
        }
    }
}

fn follow(source: &WatchedCluster, topic: InventoryKind) -> Sightings {
    if topic == InventoryKind::Discovery {
        return discovery::follow(source.clone());
    }
    if topic == InventoryKind::AdmissionPlugins {
        return probe_admission(source.clone());
    }
    let kind = GroupKind {
        group: topic.kind().group,
        kind: topic.kind().kind,
    };
    let fields = if topic == InventoryKind::Pods {
        "status.phase!=Succeeded,status.phase!=Failed"
    } else {
        ""
    };
    let parts = if topic == InventoryKind::Namespaces {
        Parts::Metadata
    } else {
        Parts::All
    };
    let scope = WatchScope {
        fields: fields.into(),
        parts,
        ..WatchScope::default()
    };
    let cluster = source.cluster.clone();
    keep_watching(source.clone(), kind, scope, move |decoded| {
        reduce(&cluster, topic, decoded)
    })
}

fn reduce(cluster: &ClusterName, topic: InventoryKind, decoded: Decoded) -> Found {
    let LiveObject {
        mut metadata,
        mut data,
        ..
    } = decoded.object;
    let [namespace, name] =
        [&metadata.namespace, &metadata.name].map(|it| it.as_deref().unwrap_or_default());
    let key = InventoryObject::key_of(kept_as(topic), namespace, name);
    metadata.managed_fields = None;
    data["metadata"] = json!(metadata);
    if let Some(status) = data
        .get_mut("status")
        .and_then(Value::as_object_mut)
        .filter(|_| topic == InventoryKind::Nodes)
    {
        status.remove("images");
    }
    let trouble = if topic == InventoryKind::Pods {
        troubles::read(&data)
    } else {
        None
    };
    let fact = match decoded.problem {
        // Scheduling depends on nothing that is so deep.
        None | Some(DecodeProblem::TooDeep) => {
            InventoryObject::of(topic, data).map_err(|invalid| invalid.to_string())
        }
        Some(flaw) => Err(flaw.to_string()),
    };
    if let Err(error) = &fact {
        tracing::warn!(%cluster, object = key, error = text::sanitize(error), "cannot read an object");
    }
    Found {
        key,
        fact: fact.ok().map(|fact| fact.pack()),
        trouble,
    }
}

/// Asks the member now and then whether it has ExtendedResourceToleration. A failure is listed too, as not knowing,
/// so that decisions go on without the plugin.
fn probe_admission(source: WatchedCluster) -> Sightings {
    let listings = stream! {
        let mut enabled = None;
        let mut backoff = Backoff::default();
        loop {
            let pause = match source.member.tolerates_extended_resources().await {
                Ok(answer) => {
                    enabled = Some(answer);
                    backoff = Backoff::default();
                    REPROBE
                }
                Err(error) => {
                    let message = text::sanitize(&error.to_string());
                    tracing::warn!(cluster = %source.cluster, error = message, "the dry run of a pod failed");
                    // A refusal lasts, and an earlier answer must not outlive it. Any other failure passes.
                    if matches!(error, Error::Forbidden(_) | Error::Rejected(_)) {
                        enabled = None;
                        REPROBE
                    } else {
                        backoff.pause_for(REPROBE)
                    }
                }
            };
            let fact = InventoryObject::AdmissionPlugin(AdmissionPlugin::new(EXTENDED_RESOURCE_TOLERATION, enabled).into());
            yield WatchEvent::Listed(vec![fact.into()]);
            yield WatchEvent::Current;
            sleep(pause).await;
        }
    };
    listings.boxed()
}
