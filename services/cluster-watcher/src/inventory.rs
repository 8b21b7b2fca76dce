//! Watches what scheduling depends on in one member, and publishes it, trimmed.

use std::{collections::BTreeMap, time::Duration};

use async_stream::stream;
use futures::{
    StreamExt,
    stream::{AbortHandle, BoxStream, SelectAll, abortable},
};
use serde_json::{Value, json};
use skerry_member::{Decoded, Error, Flaw, Live, Parts, Scope, Sighting};
use skerry_model::{
    ClusterName,
    inventory::{
        AdmissionPlugin, Coverage, EXTENDED_RESOURCE_TOLERATION, Fact, PackedFact, Quota, RoomCount, Topic, Topics,
    },
    text,
};
use skerry_runtime::{board::Page, follow::Backoff};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use crate::{
    demand::Demand,
    discovery,
    health::Contact,
    observe::HANDOVER,
    persist::{GroupKind, Source, keep_watching},
    rooms::Rooms,
    troubles::{self, Trouble, Troubles},
    turns::Turn,
};

/// Admission plugins change only when an API server restarts.
const REPROBE: Duration = Duration::from_secs(300);

pub(crate) struct Found {
    key: String,
    /// `None` if the object cannot be read.
    fact: Option<PackedFact>,
    trouble: Option<Trouble>,
}

impl From<Fact> for Found {
    fn from(fact: Fact) -> Self {
        Self { key: fact.key(), fact: Some(fact.pack()), trouble: None }
    }
}

type Sightings = BoxStream<'static, Sighting<Found>>;

/// The topic under which a source's facts are kept. Images come with the nodes, in place of a plain watch on those.
fn kept_as(source: Topic) -> Topic {
    if source == Topic::Images { Topic::Nodes } else { source }
}

/// Whether a sighting of quotas has one whose scope depends on the member's default PriorityClass.
fn has_priority_scope(sighting: &Sighting<Found>) -> bool {
    let quotas = match sighting {
        Sighting::Listed(quotas) => quotas.as_slice(),
        Sighting::Changed(quota) => std::slice::from_ref(quota),
        _ => return false,
    };
    quotas.iter().filter_map(|found| found.fact.as_ref()).any(|fact| {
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
                let source: Topic = source;
                is_counted = false;
                if source == Topic::Quotas && has_priority_scope(&sighting) {
                    implied |= Topic::PriorityClasses;
                }
                match sighting {
                    Sighting::Changed(Found { key, fact: Some(fact), trouble }) => {
                        troubles.set(&key, trouble);
                        page.set(key, Some(fact));
                        if implied.iter().all(|topic| watches.contains_key(&topic)) {
                            continue;
                        }
                    }
                    // What was last read of the object stands.
                    Sighting::Changed(_) => continue,
                    Sighting::Gone(Found { key, .. }) => {
                        troubles.set(&key, None);
                        page.set(key, None);
                        continue;
                    }
                    Sighting::Listed(listed) => {
                        if source == Topic::Pods {
                            troubles.clear();
                        }
                        let facts = listed.into_iter().filter_map(|Found { key, fact, trouble }| {
                            troubles.set(&key, trouble);
                            Some((key, fact?))
                        });
                        page.replace(|key| kept_as(source).has_key(key), facts.collect());
                    }
                    Sighting::Current => coverage.topics |= source | kept_as(source),
                    Sighting::Lost(_) => coverage.topics -= source | kept_as(source),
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
        return discovery::follow(source.clone());
    }
    if topic == Topic::AdmissionPlugins {
        return probe_admission(source.clone());
    }
    let kind = GroupKind { group: topic.kind().group, kind: topic.kind().kind };
    let fields = if topic == Topic::Pods { "status.phase!=Succeeded,status.phase!=Failed" } else { "" };
    let parts = if topic == Topic::Namespaces { Parts::Metadata } else { Parts::All };
    let scope = Scope { fields: fields.into(), parts, ..Scope::default() };
    let cluster = source.cluster.clone();
    keep_watching(source.clone(), kind, scope, move |decoded| reduce(&cluster, topic, decoded))
}

fn reduce(cluster: &ClusterName, topic: Topic, decoded: Decoded) -> Found {
    let Live { mut metadata, mut data, .. } = decoded.object;
    let [namespace, name] = [&metadata.namespace, &metadata.name].map(|it| it.as_deref().unwrap_or_default());
    let key = Fact::key_of(kept_as(topic), namespace, name);
    metadata.managed_fields = None;
    data["metadata"] = json!(metadata);
    if let Some(status) = data.get_mut("status").and_then(Value::as_object_mut).filter(|_| topic == Topic::Nodes) {
        status.remove("images");
    }
    let trouble = if topic == Topic::Pods { troubles::read(&data) } else { None };
    let fact = match decoded.flaw {
        // Scheduling depends on nothing that is so deep.
        None | Some(Flaw::TooDeep) => Fact::of(topic, data).map_err(|invalid| invalid.to_string()),
        Some(flaw) => Err(flaw.to_string()),
    };
    if let Err(error) = &fact {
        tracing::warn!(%cluster, object = key, error = text::foreign(error), "cannot read an object");
    }
    Found { key, fact: fact.ok().map(|fact| fact.pack()), trouble }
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
            yield Sighting::Listed(vec![fact.into()]);
            yield Sighting::Current;
            sleep(pause).await;
        }
    };
    listings.boxed()
}
