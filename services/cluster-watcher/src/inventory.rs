//! Watches what scheduling depends on in one member, and publishes it, trimmed.

use std::{collections::BTreeMap, time::Duration};

use async_stream::stream;
use futures::{
    StreamExt,
    stream::{AbortHandle, BoxStream, SelectAll, abortable},
};
use serde_json::{Value, json};
use skerry_member::{Error, ObjectMeta, Parts, Scope, Sighting};
use skerry_model::{
    inventory::{
        AdmissionPlugin, Coverage, EXTENDED_RESOURCE_TOLERATION, Fact, PackedFact, Quota, RoomCount, Topic, Topics,
    },
    text,
};
use skerry_runtime::{board::Page, follow::Backoff};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    demand::Demand,
    health::Contact,
    observe::HANDOVER,
    persist::{GroupKind, Source, keep_watching},
    rooms::Rooms,
    troubles::{self, Trouble, Troubles},
    turns::Turn,
};

/// An aggregated API can come or go with no change to any CRD.
const REDISCOVER: Duration = Duration::from_secs(300);
/// How soon discovery is read again while it marks some API as stale.
const REDISCOVER_STALE: Duration = Duration::from_secs(30);
/// Admission plugins change only when an API server restarts.
const REPROBE: Duration = Duration::from_secs(300);

/// A fact, with its key first.
type Found = (String, PackedFact, Option<Trouble>);
/// `None` means that the topic is unknown until its next listing.
type Sightings = BoxStream<'static, Option<Sighting<Option<Found>>>>;

/// The topic under which a source's facts are kept. Images come with the nodes, in place of a plain watch on those.
fn kept_as(source: Topic) -> Topic {
    if source == Topic::Images { Topic::Nodes } else { source }
}

/// Whether a sighting of quotas has one whose scope depends on the member's default PriorityClass.
fn has_priority_scope(sighting: &Option<Sighting<Option<Found>>>) -> bool {
    let quotas = match sighting {
        Some(Sighting::Listed(quotas)) => quotas.as_slice(),
        Some(Sighting::Changed(quota)) => std::slice::from_ref(quota),
        _ => return false,
    };
    quotas.iter().flatten().any(|(_, fact, _)| {
        serde_json::from_slice::<Quota>(&fact.content.json).is_ok_and(|quota| quota.is_scoped_by_priority_class())
    })
}

pub(crate) async fn run(
    page: Page<String, PackedFact, Coverage>,
    from: Source,
    demand: Demand,
    rooms: Rooms,
    troubles: Troubles,
    mut contact: watch::Receiver<Contact>,
    turn: Turn,
) {
    let (mut demanded, started) = (demand.subscribe(), Instant::now());
    let (mut sightings, mut watches) = (SelectAll::new(), BTreeMap::<Topic, AbortHandle>::new());
    let mut coverage = Coverage::default();
    let mut confirmed = contact.borrow().time;
    let mut published = None::<(Coverage, Instant)>;
    let mut breaks = 0;
    let (mut is_counted, turn_ends, mut turn) = (false, turn.ends, Some(turn));
    // The topics that this member's own objects call for, whatever the planners demand.
    let mut implied = Topics::new();
    loop {
        tokio::select! {
            Ok(()) = contact.changed() => {
                let contact = *contact.borrow();
                confirmed = contact.time;
                if std::mem::replace(&mut breaks, contact.breaks) != breaks {
                    (sightings, watches, coverage.topics) = Default::default();
                }
            }
            Ok(()) = demanded.changed(), if !watches.is_empty() => {}
            () = sleep_until(turn_ends), if turn.is_some() => {
                turn = None;
                continue;
            }
            Some((source, sighting)) = sightings.next() => {
                is_counted = false;
                if source == Topic::Quotas && has_priority_scope(&sighting) {
                    implied |= Topic::PriorityClasses;
                }
                match sighting {
                Some(Sighting::Changed(Some::<Found>((key, fact, trouble)))) => {
                    troubles.set(&key, trouble);
                    page.set(key, Some(fact));
                    if implied.iter().all(|topic| watches.contains_key(&topic)) {
                        continue;
                    }
                }
                Some(Sighting::Gone(Some((key, ..)))) => {
                    troubles.set(&key, None);
                    page.set(key, None);
                    continue;
                }
                Some(Sighting::Changed(None) | Sighting::Gone(None)) => continue,
                Some(Sighting::Listed(facts)) => {
                    if source == Topic::Pods {
                        troubles.clear();
                    }
                    let facts = facts.into_iter().flatten().map(|(key, fact, trouble)| {
                        troubles.set(&key, trouble);
                        (key, fact)
                    });
                    page.replace(|key| kept_as(source).has_key(key), facts.collect());
                    coverage.topics |= source | kept_as(source);
                }
                None => coverage.topics -= source | kept_as(source),
                }
            }
        }

        let wanted = demand.of(&from.cluster) | implied;
        let sources = if wanted.contains(Topic::Images) { wanted - Topic::Nodes } else { wanted };
        let unwanted = Vec::from_iter(watches.extract_if(.., |topic, _| !sources.contains(*topic)));
        for topic in sources {
            watches.entry(topic).or_insert_with(|| {
                let (stream, handle) = abortable(follow(&from, topic).map(move |sighting| (topic, sighting)));
                sightings.push(stream);
                handle
            });
        }
        coverage.topics &= wanted;
        turn.take_if(|_| coverage.topics == wanted);
        let is_due = published.is_some() || coverage.topics == wanted || started.elapsed() > HANDOVER;
        if is_due && published != Some((coverage.clone(), confirmed)) {
            match published.replace((coverage.clone(), confirmed)) {
                Some((former, _)) if former == coverage => page.renew_header(coverage.clone(), confirmed),
                _ => page.set_header_as_of(coverage.clone(), confirmed),
            }
        }
        // A change to one node or pod waits for the next probe, which bounds how often they are all added up.
        if !is_counted && coverage.topics.is_superset(Topic::Nodes | Topic::Pods) {
            let mut count = RoomCount::default();
            page.for_each(|fact| count.add(fact));
            rooms.set(from.cluster.clone(), count.total());
            is_counted = true;
        }
        for (topic, handle) in unwanted {
            handle.abort();
            page.replace(|key| !wanted.contains(topic) && topic.has_key(key), BTreeMap::new());
        }
    }
}

fn follow(source: &Source, topic: Topic) -> Sightings {
    if topic == Topic::Discovery {
        return discover(source.clone());
    }
    if topic == Topic::AdmissionPlugins {
        return probe_admission(source.clone());
    }
    let kind = GroupKind { group: topic.kind().group, kind: topic.kind().kind };
    let fields = if topic == Topic::Pods { "status.phase!=Succeeded,status.phase!=Failed" } else { "" };
    let parts = match topic {
        Topic::Namespaces => Parts::Metadata,
        Topic::Nodes | Topic::Pods => Parts::SpecAndStatus,
        _ => Parts::All,
    };
    let scope = Scope { fields: fields.into(), parts, ..Scope::default() };
    let name = source.cluster.clone();
    let reduce = move |mut metadata: ObjectMeta, mut data: Value| {
        let object = metadata.name.clone();
        metadata.managed_fields = None;
        data["metadata"] = json!(metadata);
        if let Some(status) = data.get_mut("status").and_then(Value::as_object_mut).filter(|_| topic == Topic::Nodes) {
            status.remove("images");
        }
        let trouble = (topic == Topic::Pods).then(|| troubles::read(&data)).flatten();
        let fact = Fact::of(topic, data).map(|fact| (fact.key(), fact.pack(), trouble));
        fact.inspect_err(|error| tracing::warn!(cluster = %name, ?topic, object, %error, "cannot read an object")).ok()
    };
    keep_watching(source.clone(), kind, scope, reduce).map(|(_, sighting)| sighting).boxed()
}

/// Lists the served kinds, and again whenever a CRD changes.
fn discover(source: Source) -> Sightings {
    let kind = GroupKind { group: "apiextensions.k8s.io".into(), kind: "CustomResourceDefinition".into() };
    let scope = Scope { parts: Parts::Metadata, ..Scope::default() };
    let mut definitions = keep_watching(source.clone(), kind, scope, |_, _| ()).ready_chunks(4096);
    let listings = stream! {
        let mut backoff = Backoff::default();
        loop {
            match source.member.served().await {
                Ok(served) => {
                    let pause = if served.iter().any(|it| it.stale) { REDISCOVER_STALE } else { REDISCOVER };
                    let facts = served.into_iter().map(|it| Fact::Served(it.into()));
                    yield Some(Sighting::Listed(facts.map(|fact| Some((fact.key(), fact.pack(), None))).collect()));
                    backoff = Backoff::default();
                    _ = timeout(pause, definitions.next()).await;
                    // The API server takes a moment to list a new kind.
                    sleep(Duration::from_secs(1)).await;
                }
                Err(error) => {
                    tracing::debug!(cluster = %source.cluster, error = text::foreign(&error.to_string()), "discovery failed");
                    yield None;
                    sleep(backoff.pause_for(Duration::from_secs(15))).await;
                }
            }
        }
    };
    listings.boxed()
}

/// Asks the member now and then whether it has ExtendedResourceToleration. A failure is listed too, as not knowing,
/// so that decisions go on without the plugin.
fn probe_admission(source: Source) -> Sightings {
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
                    let message = text::foreign(&error.to_string());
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
            let fact = Fact::AdmissionPlugin(AdmissionPlugin::new(EXTENDED_RESOURCE_TOLERATION, enabled).into());
            yield Some(Sighting::Listed(vec![Some((fact.key(), fact.pack(), None))]));
            sleep(pause).await;
        }
    };
    listings.boxed()
}
